"""Brings a database up to date with the numbered files in `migrations/`."""

import re
from collections.abc import Iterable
from importlib import resources

from clickhouse_connect.driver.client import Client

from modeltap.errors import ModeltapError

_LEDGER = """
CREATE TABLE IF NOT EXISTS migrations (name String, applied_at DateTime('UTC') DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY name
"""
_RECORD = "INSERT INTO migrations (name) SELECT arrayJoin({names:Array(String)})"
REPLICATED, CLOUD = "Replicated", "Shared"  # engines of a database
_TREE = re.compile(r"\bENGINE = (\w*MergeTree)\b")
_OWN_WINDOW = "non_replicated_deduplication_window"


def migrate(client: Client, *, is_alone: bool = False) -> None:
    """Apply the migrations that the database lacks. Each is safe to run again, or twice at once."""
    engine = database_engine(client, str(client.database))
    client.command(for_engine(_LEDGER, engine))
    scripts = migration_scripts()
    while True:
        # Asked each time, since another collector may be ahead.
        applied = {row[0] for row in client.query("SELECT name FROM migrations").result_rows}
        if newer := applied - scripts.keys():
            raise ModeltapError(
                f"The store was written by a newer modeltap (migration {max(newer)}): upgrade."
            )
        if not (lacking := sorted(scripts.keys() - applied)):
            return
        # A new store that nobody else can reach needs no record of each step.
        names = lacking if is_alone and not applied else lacking[:1]
        run_scripts(client, [scripts[name] for name in names], engine)
        client.command(_RECORD, {"names": names})


def run_scripts(client: Client, scripts: Iterable[str], engine: str) -> None:
    for script in scripts:
        for statement in statements(script):
            client.command(for_engine(statement, engine))


def statements(script: str) -> list[str]:
    pieces = re.split(r";[ \t]*$", script, flags=re.MULTILINE)
    return [piece for piece in pieces if re.sub(r"--.*", "", piece).strip()]


def database_engine(client: Client, name: str) -> str:
    """Empty where there is no such database."""
    query = "SELECT any(engine) FROM system.databases WHERE name = {name:String}"
    return client.raw_query(query, {"name": name}, fmt="TabSeparated").decode().strip()


def for_engine(statement: str, engine: str) -> str:
    """A table's definition as a database with replicas needs it. ClickHouse Cloud picks the
    table's engine by itself."""
    found = _TREE.search(statement)
    if engine not in (REPLICATED, CLOUD) or not found:
        return statement
    head, tail = statement[: found.start(1)], statement[found.start(1) :]
    if engine == REPLICATED:
        head += "Replicated"
    if _OWN_WINDOW not in tail:
        # Replicas drop a block that they have seen before, even if its rows were deleted since.
        tail += "\n, " if "SETTINGS" in tail else "\nSETTINGS "
        tail += "replicated_deduplication_window = 0"
    return head + tail


def migration_scripts() -> dict[str, str]:
    files = (resources.files(__package__) / "migrations").iterdir()
    return {file.name.removesuffix(".sql"): file.read_text("utf-8") for file in files}
