"""What can be known of replicated tables without replicas: the engine's own keeper holds their
definitions, but they stay read-only."""

import re
import uuid

import clickhouse_connect
import pytest

from modeltap.config.servers import StoreConfig
from modeltap.errors import ModeltapError
from modeltap_collector.store import StoreUnavailable, open_store, replication, schema
from tests.support.clickhouse import ClickHouseServer

KEEPER = """<zookeeper><implementation>testkeeper</implementation></zookeeper>
<macros><shard>1</shard><replica>a</replica></macros></clickhouse>"""
STATEMENTS = [
    each for script in schema.migration_scripts().values() for each in schema.statements(script)
]
TREES = [each for each in STATEMENTS if "MergeTree" in re.sub("--.*", "", each)]


@pytest.fixture(scope="module")
def keeper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keeper")
    server, config = ClickHouseServer(folder), folder / "config.xml"
    config.write_text(config.read_text().replace("</clickhouse>", KEEPER))
    client = clickhouse_connect.get_client(dsn=server.start().url)
    yield client
    client.close()
    server.stop()


def test_every_table_is_accepted_as_a_replicated_one(keeper):
    replication.use_database(keeper, "copies")
    for statement in TREES:
        # Outside a Replicated database, which this engine cannot make, the id must be given.
        named = rf"\g<0> UUID '{uuid.uuid4()}'"
        statement = schema.for_engine(statement, schema.REPLICATED)
        keeper.command(re.sub(r"CREATE TABLE IF NOT EXISTS \w+", named, statement))
    query = "SELECT name, engine_full FROM system.tables WHERE database = 'copies'"
    engines = dict(keeper.query(query).result_rows)
    assert len(engines) >= 30
    assert all(engine.startswith("Replicated") for engine in engines.values())
    dropping_repeats = {n for n, e in engines.items() if "d_deduplication_window = 0" not in e}
    assert dropping_repeats == {"leases"}
    assert "'{replica}', version, superseded)" in engines["calls"]


def test_the_cloud_picks_its_engines_and_a_plain_server_gets_the_files_as_they_are():
    assert [schema.for_engine(each, "Atomic") for each in STATEMENTS] == STATEMENTS
    in_cloud = schema.for_engine(TREES[0], schema.CLOUD)
    assert "ENGINE = Replicated" not in in_cloud
    assert in_cloud.endswith("replicated_deduplication_window = 0")


def test_the_database_and_its_settings_are_understood(keeper):
    statement = replication.creation("my `db`", "it's")
    shown = keeper.query("SELECT formatQuerySingleLine({q:String})", {"q": statement}).first_row[0]
    assert "ON CLUSTER `it's` ENGINE = Replicated('/clickhouse/databases/my `db`'" in shown
    for settings in replication.SETTINGS.values():
        query = "SELECT name FROM system.settings WHERE changed"
        assert set(settings) <= {
            row[0] for row in keeper.query(query, settings=settings).result_rows
        }


def test_a_store_without_replication_is_not_taken_for_one(make_collector, clickhouse, tmp_path):
    name = f"plain_{uuid.uuid4().hex}"
    make_collector(database=name).store.migrate()
    store = open_store(StoreConfig(url=f"{clickhouse.url}/{name}", cluster="main"), tmp_path)
    with pytest.raises(StoreUnavailable, match="was made without replication: name a new"):
        store.migrate()


def test_the_embedded_store_has_no_cluster(tmp_path):
    with pytest.raises(ModeltapError, match=r"store\.cluster needs store\.url"):
        open_store(StoreConfig(cluster="main"), tmp_path)
