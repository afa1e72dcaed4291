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
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`", re.DOTALL)
_READING = re.compile(r"\(*(?:SELECT|WITH|SHOW|DESCRIBE|EXPLAIN|EXISTS)\b")
# APPLY names a function that the syntax tree does not show.
_CLAUSE = re.compile(r"\b(?:INTO OUTFILE|FORMAT(?= \w)|SETTINGS(?= \w+ =)|APPLY)\b")
# `readonly` still lets these reach files and servers. A bare name can be given to arrayMap.
_OUTSIDE_FUNCTION = re.compile(
    r"^ *(?:Function|Identifier) (file|hasColumnInTable|(?-i:(?:ai|AI)[A-Z]\w+))(?: \(|$)",
    re.MULTILINE | re.IGNORECASE,
)
_TABLE_FUNCTION = re.compile(r"^ *TableExpression .*\n *Function (\S+)", re.MULTILINE)
_PURE_TABLE_FUNCTIONS = ("numbers", "values", "generate_series", "generateseries")
_PATH_AS_TABLE = re.compile(r"^ *TableIdentifier (?![\w-]+(?:\.\w+)?(?: \(|$))(\S+)", re.MULTILINE)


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
    bare = _QUOTED.sub("''", normal)
    if not _READING.match(bare):
        raise ApiError(400, "Queries are read-only: use SELECT, SHOW, DESCRIBE or EXPLAIN.")
    if refused := _CLAUSE.findall(bare) or _reaches_outside(store, normal):
        raise ApiError(400, f"A read-only query cannot use {refused[0]}.")
    output = store.read_only(normal, "JSONCompactEachRowWithNamesAndTypes", _LIMITS)
    names, types, *rows = msgspec.json.Decoder().decode_lines(output) or ([], [])
    return Table(list(map(Column, names, types)), rows)


def _reaches_outside(store: Store, query: str) -> list[str]:
    """The names in a query that could lead anywhere but the store's tables."""
    tree = store.raw(f"EXPLAIN AST {query}", None, "TSVRaw").decode(errors="replace")
    sources = _TABLE_FUNCTION.findall(tree)
    return [
        *(name for name in sources if name.lower() not in _PURE_TABLE_FUNCTIONS),
        *_OUTSIDE_FUNCTION.findall(tree),
        *_PATH_AS_TABLE.findall(tree),
    ]
