"""Connects a `Store` to the embedded engine or to a server."""

import shutil
import tempfile
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver.client import Client

from modeltap.config.servers import StoreConfig
from modeltap.data_dir import private_folder
from modeltap.errors import ModeltapError
from modeltap_collector.store.database import SETTINGS, Store, StoreUnavailable
from modeltap_collector.store.replication import use_database

DATABASE = "modeltap"

# Its background threads would wake 200 times a second at rest. Inserts and mutations still wake
# them at once.
RESTING = {
    "memory_worker_period_ms": 500,
    "background_processing_pool_task_sleep_seconds_when_no_work_multiplier": 2,
    "background_processing_pool_task_sleep_seconds_when_no_work_max": 60,
    "background_streaming_processing_pool_thread_sleep_seconds_if_nothing_to_do": 600,
}
# A mutation visits every part of its table, four at a time, and by default sleeps for up to 1.1 s
# between each four.
PROMPT_MUTATIONS = {
    "background_processing_pool_thread_sleep_seconds_if_nothing_to_do": 0.02,
    "background_processing_pool_task_sleep_seconds_when_no_work_random_part": 0,
}


def open_store(config: StoreConfig, data_dir: Path) -> Store:
    """Nothing connects until the first query, so the collector starts without its database."""
    # Not checked with the settings: a file that proxies share may leave the URL to a variable.
    if config.cluster and not config.url:
        raise ModeltapError("store.cluster needs store.url: the embedded store has no replicas.")
    return _server(config.url, config.cluster) if config.url else _embedded(config, data_dir)


def _embedded(config: StoreConfig, data_dir: Path) -> Store:
    path, settings_file = data_dir.resolve() / "clickhouse", data_dir.resolve() / "clickhouse.xml"
    # Each insert passes through a temporary file, and a kill would leave its rows in /tmp.
    scratch = data_dir.resolve() / "tmp"
    shutil.rmtree(scratch, ignore_errors=True)
    preparing = threading.Lock()

    def connect() -> Client:
        try:
            with preparing:
                private_folder(path)
                tempfile.tempdir = str(private_folder(scratch))
                _keep_written(settings_file, _engine_xml(config))
        except (OSError, ModeltapError) as error:  # a full disk must not stop the proxy's start
            raise StoreUnavailable(f"The store cannot be opened: {error}") from error
        client = clickhouse_connect.get_client(
            interface="chdb",
            path=str(path),
            chdb_options={"config-file": str(settings_file)},
            settings=SETTINGS,
        )
        return use_database(client, DATABASE)

    return Store(connect, embedded=True)


def _engine_xml(config: StoreConfig) -> str:
    """ClickHouse's own defaults assume a machine to itself."""
    memory = config.max_memory_mb << 20
    settings = {
        "max_server_memory_usage": memory,
        "mark_cache_size": memory // 16,
        "index_mark_cache_size": memory // 16,
        "max_thread_pool_free_size": 16,  # each idle thread keeps files open, and a heap cache
        "merge_tree": "<old_parts_lifetime>30</old_parts_lifetime>",
        **RESTING,
        **PROMPT_MUTATIONS,
    }
    lines = "".join(f"  <{name}>{value}</{name}>\n" for name, value in settings.items())
    return f"<clickhouse>\n{lines}</clickhouse>\n"


def _keep_written(file: Path, text: str) -> None:
    """A file that is already right needs no room on the disk."""
    if not file.exists() or file.read_text() != text:
        file.write_text(text)


def _server(url: str, cluster: str | None) -> Store:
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
        return use_database(client, unquote(parts.path.strip("/")) or DATABASE, cluster)

    return Store(connect, embedded=False)
