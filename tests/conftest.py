import gc
import signal
import uuid
from contextlib import ExitStack, suppress

import pytest
from hypothesis import HealthCheck, settings

from modeltap_collector.store import StoreError
from modeltap_collector.store.engines import PROMPT_MUTATIONS, RESTING
from tests.support.clickhouse import ClickHouseServer
from tests.support.collector import LocalCollector
from tests.support.product import Product
from tests.support.upstream import Upstream

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell ignores SIGINT for what it runs in the background, and nohup SIGHUP. Our children would
# inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
# The SDKs' types are millions of objects, which every full collection would visit.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def _upstream():
    server = Upstream()
    yield server
    server.close()


@pytest.fixture
def upstream(_upstream):
    """The scripted provider behind every product that these fixtures start."""
    _upstream.reset()
    return _upstream


@pytest.fixture(scope="session")
def product(_upstream, tmp_path_factory):
    """`modeltap serve` with default settings, shared: give your calls an app of their own."""
    running = Product(tmp_path_factory.mktemp("product"), _upstream.url)
    yield running.start()
    running.kill()


@pytest.fixture(scope="module")
def make_product(_upstream, tmp_path_factory):
    """Makes a `Product` that is not started yet, and is killed when the module's tests end."""
    with ExitStack() as stack:

        def make(config="", **options):
            made = Product(tmp_path_factory.mktemp("product"), _upstream.url, config, **options)
            stack.callback(made.kill)
            return made

        yield make


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    # It comes to hold thousands of tables, whose idle jobs would take a core.
    server = ClickHouseServer(tmp_path_factory.mktemp("clickhouse"), RESTING | PROMPT_MUTATIONS)
    yield server.start()
    server.stop()


@pytest.fixture(scope="module")
def make_collector(clickhouse, tmp_path_factory):
    """Makes a `LocalCollector` on a new database, or on a named one to stand for a restart.

    A process can embed one data directory at a time, so these use the HTTP interface.
    """
    with ExitStack() as stack:

        def make(config="", database=None, **options):
            url = f"{clickhouse.url}/{database or f'test_{uuid.uuid4().hex}'}"
            made = LocalCollector(tmp_path_factory.mktemp("collector"), url, config, **options)
            stack.callback(made.close)
            return made

        yield make


@pytest.fixture(scope="session")
def _emptied_databases():
    return {}  # each with its schema, as the first test found it


@pytest.fixture
def collector(make_collector, _emptied_databases):
    """On an empty store. A used database is emptied, which costs less than migrating a new one."""
    name, schema = _emptied_databases.popitem() if _emptied_databases else (None, None)
    made = make_collector(database=name)
    store, tables = made.store, "FROM system.tables WHERE database = currentDatabase()"
    describe = f"SELECT groupBitXor(cityHash64(create_table_query)) {tables}"
    schema = schema or store.value(describe)
    yield made
    made.close()
    with suppress(StoreError):
        if store.value(describe) == schema:
            for row in store.rows(f"SELECT name {tables} AND total_rows AND name != 'migrations'"):
                store.execute(f"TRUNCATE TABLE {row['name']}")
            _emptied_databases[store.value("SELECT currentDatabase()")] = schema
    store.close()
