"""Connects a `Store` to the embedded engine or to a server."""

import shutil
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.client import Client

from modeltap.config.servers import StoreConfig
from modeltap.data_dir import private_folder
from modeltap_collector.store.database import SETTINGS, Store

DATABASE = "modeltap"

# ClickHouse's own defaults assume a machine to itself.
_ENGINE_XML = """<clickhouse>
  <max_server_memory_usage>{memory}</max_server_memory_usage>
  <mark_cache_size>{cache}</mark_cache_size>
  <index_mark_cache_size>{cache}</index_mark_cache_size>
  <merge_tree><old_parts_lifetime>30</old_parts_lifetime></merge_tree>
</clickhouse>
"""


def open_store(config: StoreConfig, data_dir: Path) -> Store:
    """Nothing connects until the first query, so the collector starts without its database."""
    return _server(config.url) if config.url else _embedded(config, data_dir)


def _embedded(config: StoreConfig, data_dir: Path) -> Store:
    # Each insert passes through a temporary file, and a kill would leave its rows in /tmp.
    scratch = data_dir / "tmp"
    shutil.rmtree(scratch, ignore_errors=True)
    tempfile.tempdir = str(private_folder(scratch).resolve())
    settings_file = scratch / "clickhouse.xml"
    memory = config.max_memory_mb << 20
    settings_file.write_text(_ENGINE_XML.format(memory=memory, cache=memory // 16))
    path = private_folder(data_dir / "clickhouse").resolve()

    def connect() -> Client:
        client = clickhouse_connect.get_client(
            interface="chdb",
            path=str(path),
            chdb_options={"config-file": str(settings_file.resolve())},
            settings=SETTINGS,
        )
        return _using(client, DATABASE)

    return Store(connect, embedded=True)


def _server(url: str) -> Store:
    parts = urlsplit(url)

    def connect() -> Client:
        client = clickhouse_connect.get_client(
            interface=parts.scheme,
            host=parts.hostname,
            port=parts.port or 0,
            username=unquote(parts.username or "default"),
            password=unquote(parts.password or ""),
            settings=SETTINGS,
            autogenerate_session_id=False,
            query_retries=0,
        )
        return _using(client, unquote(parts.path.strip("/")) or DATABASE)

    return Store(connect, embedded=False)


def _using(client: Client, database: str) -> Client:
    # Ask first: an account may own its database without the right to create one.
    if not int(str(client.command(f"EXISTS DATABASE {quote_identifier(database)}"))):
        client.command(f"CREATE DATABASE IF NOT EXISTS {quote_identifier(database)}")
    client.database = database
    return client
