import pytest

from tests.support.collector import LocalCollector


@pytest.fixture(scope="module", params=["embedded", "http"])
def start(request, tmp_path_factory):
    """Starts a collector on this module's store, once embedded and once on a server.

    Starting again is a restart.
    """
    folder, running = tmp_path_factory.mktemp("store"), []
    is_embedded = request.param == "embedded"
    url = None if is_embedded else f"{request.getfixturevalue('clickhouse').url}/{folder.name}"

    def restart():
        while running:
            running.pop().close()
        running.append(LocalCollector(folder, url))
        return running[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tempfile.tempdir", None)  # the embedded store moves it
        yield restart
        while running:
            running.pop().close()


@pytest.fixture(scope="module")
def console(start):
    return start()
