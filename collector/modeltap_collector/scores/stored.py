"""Stores scores, shows them with their calls, and filters and sorts calls by them."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from modeltap.call import CallFields, Record
from modeltap.scores import Score
from modeltap_collector.calls.filters import CallFilter
from modeltap_collector.calls.view import CallView
from modeltap_collector.collector import Collector
from modeltap_collector.store import KEYS_TYPE, Store, Where


class ScoreRow(Score, kw_only=True):
    started_at: datetime
    span_id: str
    trace_id: str
    app: str
    environment: str | None


_CALL_FIELDS = ("started_at", "span_id", "trace_id", "app", "environment")
_STORED_FIELDS = [name for name in Score.__struct_fields__ if name not in ("calibration", "passed")]
_OF_CALLS = f"""
SELECT {", ".join((*_STORED_FIELDS, *_CALL_FIELDS))} FROM scores
WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}} ORDER BY name
"""


def write_scores(store: Store, scores: Iterable[tuple[CallFields, Score]]) -> None:
    """A score replaces the call's earlier one of the same name."""
    rows = [
        {name: getattr(score, name) for name in _STORED_FIELDS}
        | {name: getattr(call, name) for name in _CALL_FIELDS}
        for call, score in scores
    ]
    store.insert("scores", rows)


def install(collector: Collector) -> None:
    def attach(calls: Sequence[CallView]) -> None:
        by_key = {(call.started_at, call.span_id): call for call in calls}
        for row in collector.store.rows(_OF_CALLS, {"keys": list(by_key)}, type=ScoreRow):
            score = msgspec.convert(row, Score, from_attributes=True)
            by_key[row.started_at, row.span_id].scores.append(score)

    def keep(records: Sequence[Record]) -> None:
        write_scores(collector.store, [(r.call, score) for r in records for score in r.scores])

    collector.ingest.listeners.insert(0, keep)  # before the deriver wakes
    collector.catalog.attachments.append(attach)
    collector.catalog.filters.append(_filter)
    collector.catalog.sorts["score"] = _lowest_first


def _matching(wanted: CallFilter, where: Where) -> str:
    """The rows of `scores` that the filter means."""
    conditions = ["1"]
    for column, operator, value, sql_type in (
        ("name", "=", wanted.score, "String"),
        ("app", "=", wanted.app, "String"),
        ("value", ">=", wanted.min_score, "Float64"),
        ("value", "<=", wanted.max_score, "Float64"),
        ("started_at", ">=", wanted.since, "DateTime64(6)"),
        ("started_at", "<", wanted.until, "DateTime64(6)"),
    ):
        if value is not None:
            conditions.append(f"{column} {operator} {where.bind(value, sql_type)}")
    return f"FROM scores WHERE {' AND '.join(conditions)}"


def _filter(wanted: CallFilter, where: Where) -> None:
    if (wanted.score, wanted.min_score, wanted.max_score) != (None, None, None):
        where.keyed_in(f"SELECT started_at, span_id {_matching(wanted, where)}")


def _lowest_first(wanted: CallFilter, where: Where) -> str:
    where.join = f"""
        LEFT ANY JOIN (
            SELECT span_id, min(value) AS lowest_score {_matching(wanted, where)} GROUP BY span_id
        ) AS lowest USING span_id"""
    return "ifNull(-lowest_score, -1e300)"
