import pytest
from click.testing import CliRunner

from modeltap_cli.main import main


@pytest.fixture(scope="module")
def shared(make_collector):
    """One collector for a module's tests, which give their calls an app or a trace of their own."""
    return make_collector()


@pytest.fixture
def modeltap(shared, tmp_path, monkeypatch):
    """Runs a command in this process, as into a pipe."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=None, **variables):
        environment = {"MODELTAP_URL": shared.console_url, "MODELTAP_DATA_DIR": str(tmp_path)}
        return CliRunner().invoke(
            main, arguments, input=stdin, env=environment | variables, catch_exceptions=False
        )

    return run
