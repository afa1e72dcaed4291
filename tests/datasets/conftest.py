import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from modeltap_cli.main import main


class Repository:
    """A team's checkout, and `modeltap dataset` run in it."""

    def run(self, words, *more, ok=True):
        result = CliRunner().invoke(
            main, ["dataset", *words.split(), *more], catch_exceptions=False
        )
        assert (result.exit_code == 0) == ok, result.output
        return result

    def json(self, words, *more):
        return json.loads(self.run(words, *more, "--json").stdout)

    def refusal(self, words, *more):
        return self.run(words, *more, ok=False).stderr

    def path(self, name):
        return Path("datasets", f"{name}.jsonl")

    def cases(self, name):
        return [json.loads(line) for line in self.path(name).read_bytes().splitlines() if line]

    def write(self, name, cases):
        self.path(name).parent.mkdir(exist_ok=True)
        self.path(name).write_text("".join(json.dumps(case) + "\n" for case in cases))


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MODELTAP_DATASETS", raising=False)
    return Repository()
