"""`GET /api/usage` and `/api/usage.csv`: cost and tokens by app, model, user and day."""

import csv
import io
from typing import Annotated, Any, Literal

from aiohttp import web
from msgspec import Struct
from pydantic import BeforeValidator, Field

from modeltap_collector.api import ApiError
from modeltap_collector.calls.conditions import (
    COST_UNKNOWN_SQL,
    ENVIRONMENT_SQL,
    INPUT_UNKNOWN_SQL,
    MODEL_SQL,
    OUTPUT_UNKNOWN_SQL,
)
from modeltap_collector.calls.filters import CallFilter
from modeltap_collector.collector import Collector

Dimension = Literal["day", "app", "environment", "model", "user"]

MAX_CSV_ROWS = 500_000
_DIMENSIONS = {
    "day": "toDate(started_at)",
    "app": "app",
    "environment": ENVIRONMENT_SQL,
    "model": MODEL_SQL,
    "user": "user",
}
_TOKENS = [f"{kind}_tokens" for kind in ("input", "output", "cache_read", "cache_write")]
# A sum of nothing but NULLs is NULL, so what is wholly unknown stays so.
_FIGURES = {
    "calls": "count()",
    "errors": "countIf(outcome = 'error')",
    "mismatches": "countIf(model_check = 'mismatch' AND NOT fallback)",
    **{name: f"sum({name})" for name in _TOKENS},
    "known_cost_usd": "round(sum(cost_usd), 12)",
    "unpriced_calls": f"countIf({COST_UNKNOWN_SQL})",
    "unknown_input_calls": f"countIf({INPUT_UNKNOWN_SQL})",
    "unknown_output_calls": f"countIf({OUTPUT_UNKNOWN_SQL})",
}
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def _names(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return list(dict.fromkeys(name.strip().lower() for name in value.split(",") if name.strip()))


class UsageFilter(CallFilter):
    by: Annotated[list[Dimension], BeforeValidator(_names)] = Field(
        ["app"], min_length=1, description="Separated by commas. Days are UTC's."
    )


class UsageList(UsageFilter):
    limit: int = Field(100, ge=1, le=10_000)


class Figures(Struct, kw_only=True):
    """Tokens and cost add up what is known, and are null where nothing is."""

    calls: int = 0
    errors: int = 0
    mismatches: int = 0  # served by a model that was neither asked for nor allowed
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    known_cost_usd: float | None = None
    unpriced_calls: int = 0  # that may have been billed, and whose cost is unknown
    unknown_input_calls: int = 0  # the same, of their input tokens
    unknown_output_calls: int = 0

    def __post_init__(self) -> None:
        """Where no call's figure is unknown, a sum of NULLs is one of calls that were free."""
        if not self.calls:
            return
        if not self.unpriced_calls:
            self.known_cost_usd = self.known_cost_usd or 0.0
        if not self.unknown_output_calls:
            self.output_tokens = self.output_tokens or 0
        if not self.unknown_input_calls and self.input_tokens is None:
            self.input_tokens = self.cache_read_tokens = self.cache_write_tokens = 0


class UsageRow(Figures, kw_only=True):
    key: dict[str, str | None]  # by dimension


class Usage(Struct):
    rows: list[UsageRow]  # by day where that is a dimension, then dearest first
    total: Figures  # of all groups, also those beyond the limit
    groups: int


class _Row(UsageRow, kw_only=True):
    total: Figures
    groups: int


def install(collector: Collector) -> None:
    def add_up(wanted: UsageFilter, limit: int) -> Usage:
        where = collector.catalog.where(wanted).add("operation != 'side'")
        key = (f"'{name}', CAST(by_{name} AS Nullable(String))" for name in wanted.by)
        types = ", ".join(f"{name} Nullable({_type(name)})" for name in _FIGURES)
        totals = ", ".join(f"sum(of_{name}) OVER ()" for name in _FIGURES)
        groups = ", ".join(f"by_{name}" for name in wanted.by)
        query = f"""
            SELECT map({", ".join(key)}) AS key, count() OVER () AS groups,
                {", ".join(f"of_{name} AS {name}" for name in _FIGURES)},
                CAST(({totals}) AS Tuple({types})) AS total
            FROM (
                SELECT {", ".join(f"{_DIMENSIONS[name]} AS by_{name}" for name in wanted.by)},
                    {", ".join(f"{sql} AS of_{name}" for name, sql in _FIGURES.items())}
                FROM calls WHERE {where} GROUP BY {groups}
            )
            ORDER BY {"by_day DESC, " if "day" in wanted.by else ""}
                known_cost_usd DESC NULLS LAST, calls DESC, {groups}
            LIMIT {limit}"""
        found = collector.store.rows(query, where.parameters, type=_Row)
        rows = [UsageRow(key=row.key, **{n: getattr(row, n) for n in _FIGURES}) for row in found]
        return Usage(rows, found[0].total, found[0].groups) if found else Usage([], Figures(), 0)

    @collector.api.get("/api/usage")
    def usage(wanted: UsageList) -> Usage:
        """Add up calls, tokens and cost. It takes every filter of /api/calls."""
        return add_up(wanted, wanted.limit)

    @collector.api.get("/api/usage.csv")
    def usage_csv(wanted: UsageFilter) -> web.Response:
        """The rows of /api/usage as a file for a spreadsheet. An unknown figure is empty."""
        found = add_up(wanted, MAX_CSV_ROWS)
        if found.groups > MAX_CSV_ROWS:
            raise ApiError(400, f"That is over {MAX_CSV_ROWS:,} rows: choose a shorter period.")
        return web.Response(
            body=_as_csv(wanted.by, found.rows),
            content_type="text/csv",
            charset="utf-8",
            headers={"Content-Disposition": 'attachment; filename="modeltap-usage.csv"'},
        )


def _type(figure: str) -> str:
    return "Float64" if figure.endswith("usd") else "Int64"


def _as_csv(dimensions: list[Dimension], rows: list[UsageRow]) -> bytes:
    text = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons would start a cell within it.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*dimensions, *_FIGURES])
    for row in rows:
        figures = (getattr(row, name) for name in _FIGURES)
        writer.writerow([*(_inert(row.key[name]) for name in dimensions), *figures])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8


def _inert(text: str | None) -> str | None:
    """A leading apostrophe makes a spreadsheet take a formula for text."""
    return f"'{text}" if text and text.lstrip().startswith(_FORMULA_STARTS) else text
