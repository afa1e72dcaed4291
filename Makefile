PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test test-long lint

serve: .venv/.runtime
	@exec $(BIN)/modeltap serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 4 --dist loadfile -m 'not long' $(ARGS)

test-long: .venv/.dev
	$(BIN)/pytest -n 4 --dist loadfile -m long $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.runtime: EXTRAS :=
.venv/.dev: EXTRAS := [dev]
.venv/.runtime .venv/.dev: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("modeltap needs Python 3.11 or later: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	@test -d .venv || $(PYTHON) -m venv .venv
	@echo "Installing into .venv ..."
	@if command -v uv >/dev/null; then uv pip install --quiet --python .venv -e '.$(EXTRAS)'; \
	else $(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.$(EXTRAS)'; fi
	@touch $@
