"""`POST /api/sql`: one read-only query of the store."""

import re
from typing import Any

import msgspec
from msgspec import Struct
from pydantic import Field

from modeltap_collector.api import ApiError, Arguments
from modeltap_collector.collector import Collector
from modeltap_collector.store import QueryFailed, Store

MAX_ROWS = 100_000
_LIMITS = {
    "max_result_rows": MAX_ROWS,
    "max_result_bytes": 128 << 20,
    "max_execution_time": 30,
    "max_memory_usage": 1 << 30,
    "max_threads": 2,
    "output_format_json_validate_utf8": 1,
}
_STRING = re.compile(r"'(?:[^'\\]|\\.)*'", re.DOTALL)
_QUOTED_NAME = re.compile(r"`(?:[^`\\]|\\.)*`", re.DOTALL)
_QUOTED = re.compile(f"{_STRING.pattern}|{_QUOTED_NAME.pattern}", re.DOTALL)
_READING = re.compile(r"\(*(?:SELECT|WITH|SHOW|DESCRIBE|EXPLAIN|EXISTS)\b")
# `readonly` still lets these reach the collector's files and memory, or change the reply's shape.
_OUTSIDE = re.compile(r"\bINTO OUTFILE\b|\bFORMAT \w+|\bSETTINGS |(?i:\b(?:file|python)\b`?\()")
_APPLY = re.compile(r"\bAPPLY\b")


class Query(Arguments):
    query: str = Field(min_length=1, max_length=100_000)


class Column(Struct):
    name: str
    type: str


class Table(Struct):
    columns: list[Column]
    rows: list[list[Any]]


def install(collector: Collector) -> None:
    @collector.api.post("/api/sql")
    def sql(arguments: Query) -> Table:
        """Run one read-only SQL query."""
        try:
            return _run(collector.store, arguments.query)
        except QueryFailed as error:
            cause = str(error).partition("DB::Exception: ")[2] or str(error)
            raise ApiError(400, cause.partition(": In scope SELECT formatQuery")[0]) from None


def _run(store: Store, query: str) -> Table:
    # ClickHouse's own parser spells the query one way, with no comments and a single statement.
    normal = store.value("SELECT formatQuerySingleLine({query:String})", {"query": query})
    bare = _QUOTED.sub(lambda quoted: "''" if quoted[0][0] == "'" else quoted[0], normal)
    if not _READING.match(bare):
        raise ApiError(400, "Queries are read-only: use SELECT, SHOW, DESCRIBE or EXPLAIN.")
    if found := _OUTSIDE.search(bare) or _APPLY.search(bare):
        raise ApiError(400, f"A read-only query cannot use {found[0].strip('`( ')}.")
    output = store.read_only(normal, "JSONCompactEachRowWithNamesAndTypes", _LIMITS)
    names, types, *rows = msgspec.json.Decoder().decode_lines(output) or ([], [])
    return Table(list(map(Column, names, types)), rows)
