"""What a run was made of, so that it can be made again, and an interrupted one recognised."""

import hashlib
import inspect
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from modeltap_evals.datasets import Dataset
from modeltap_evals.replay.entry_point import function_name, function_of, is_url
from modeltap_evals.replay.plan import Plan
from modeltap_evals.replay.settings import Function, Variant
from modeltap_evals.replay.spending import JUDGE

_LOCK_FILES = (
    *("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock", "requirements.txt"),
    *("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "go.sum", "Cargo.lock", "Gemfile.lock"),
)
_RECORDED = "as recorded"


def fingerprint(dataset: Dataset, plan: Plan) -> dict[str, Any]:
    settings = plan.settings
    commit, uncommitted = _git("rev-parse", "HEAD"), _git("diff", "HEAD")
    chosen = ("turn", "repetitions", "against", "split", "limit")
    compared = {
        "dataset": {"name": dataset.name, "version": dataset.version},
        "variants": {
            name: _variant(variant) | {"models": sorted(plan.models[name])}
            for name, variant in plan.variants.items()
        },
        "settings": {name: getattr(settings, name) for name in chosen},
    }
    # A provider's answer depends on the request alone; an entry point's on the code around it.
    has_entry = any(variant.entry for variant in plan.variants.values())
    code = (commit, uncommitted) if has_entry else None
    return {
        "identity": _digest((compared, code)),
        "started_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": commit,
        "uncommitted_changes": None if commit is None else bool(uncommitted),
        "lock_files": _lock_files(),
        "modeltap": version("modeltap"),
        **compared,
        "judge": next(iter(plan.models.get(JUDGE, ())), None),
        "functions": {function_name(each): _source(each) for each in settings.metrics},
    }


def _variant(variant: Variant) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "system": _RECORDED if variant.system is None else _digest(variant.system),
        "tools": _RECORDED if variant.tools is None else _digest(variant.tools),
        "parameters": dict(variant.parameters),
        "upstream": variant.upstream or _RECORDED,
    }
    if entry := variant.entry:
        del facts["upstream"]
        facts["entry"] = function_name(entry).partition("?")[0]  # a query may hold a key
        facts["entry_source"] = _digest(entry) if is_url(entry) else _source(entry)
    return facts


def _source(function: Function) -> str | None:
    with suppress(OSError, TypeError):
        return _digest(Path(inspect.getfile(inspect.unwrap(function_of(function)))).read_bytes())
    return None


def _lock_files() -> dict[str, str]:
    """Those nearest above the working directory, within its repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        files = [folder / name for name in _LOCK_FILES if (folder / name).is_file()]
        if files or (folder / ".git").exists():
            return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    return {}


def _git(*arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]
