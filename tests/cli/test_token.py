"""Which token a command sends."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from modeltap_cli.connection import connect
from modeltap_cli.main import main
from tests.support.upstream import Answer


@pytest.fixture(autouse=True)
def _a_file_with_a_token(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MODELTAP_TOKEN", "MODELTAP_URL", "MODELTAP_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    Path("modeltap.toml").write_text('token = "usual"\npublic_url = "https://ours.example/"')
    Path("other.toml").write_text('token = "other"')


@pytest.mark.parametrize(
    ("words", "variables", "token"),
    [
        ("calls", {}, "usual"),
        ("doctor", {}, "usual"),
        ("alerts", {"MODELTAP_CONFIG": "other.toml"}, "other"),
        ("judge rules --config other.toml", {}, "other"),
        ("calls", {"MODELTAP_TOKEN": "given"}, "given"),
    ],
)
def test_the_variable_and_else_the_files(upstream, tmp_path, words, variables, token):
    upstream.respond = lambda received: Answer({"error": "Enough."}, 403)
    variables = variables | {"MODELTAP_DATA_DIR": str(tmp_path)}
    CliRunner().invoke(main, [*words.split(), "--url", upstream.url], env=variables)
    assert [each.headers["authorization"] for each in upstream.received] == [f"Bearer {token}"]


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [(None, True), ("https://ours.example", True), ("theirs.example", False), ("http://[", False)],
)
def test_the_files_goes_to_no_stranger(url, gets_it, monkeypatch):
    monkeypatch.setenv("MODELTAP_URL", "https://team.example")
    assert bool(connect(url, None).with_timeout(1)._headers) == gets_it
