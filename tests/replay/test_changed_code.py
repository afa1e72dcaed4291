"""An entry point's answers are reused only while the code around it is the same."""

import subprocess
from pathlib import Path

import pytest

from modeltap.errors import ModeltapError
from modeltap_evals import Variant
from tests.replay.stage import replay

METRIC = "def brief(subject, case):\n    return True\n"


@pytest.fixture(autouse=True)
def _below_a_repositorys_top(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text("ignored\n")
    (tmp_path / "prompt.txt").write_text("Old")
    (tmp_path / "app/out").mkdir(parents=True)  # a folder that exists gets no .gitignore
    monkeypatch.chdir(tmp_path / "app")


def run(**settings):
    bot = Variant(entry=lambda history, state: "Hi")
    return replay([{"input": "Hi"}], bot, out=Path("out"), **settings)


def test_a_change_to_an_untracked_file_makes_another_run():
    run()
    Path("../prompt.txt").write_text("Newer")
    with pytest.raises(ModeltapError, match="other cases, variants or code"):
        run()


def test_what_a_run_leaves_behind_does_not():
    run()
    for name in ("ignored", "bot.log", "bot.pyc"):
        Path(name).touch()
    assert run().reused_calls == 1


@pytest.mark.parametrize("was_there", [False, True])
def test_nor_does_a_new_metric(was_there):
    if was_there:
        Path("mine.py").write_text(METRIC)
    run()
    if not was_there:
        Path("mine.py").write_text(METRIC)
    assert run(metrics=["mine.py:brief"]).reused_calls == 1
