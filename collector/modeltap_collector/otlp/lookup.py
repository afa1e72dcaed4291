"""Adds a trace's other spans to a lookup."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from modeltap_collector.calls.catalog import CallKey, SpanView
from modeltap_collector.calls.view import CallView
from modeltap_collector.store import Store

MAX_SPANS = 2000
_MAX_ATTRIBUTE_BYTES = 16 << 20
_MAX_TRACES = 200
_MAX_SUCCESSORS = 4
_ID = re.compile("[0-9a-f]{16}|[0-9a-f]{32}", re.IGNORECASE)
_STATUSES: dict[str, Literal["ok", "error", "unset"]] = {"Ok": "ok", "Error": "error"}


class _StoredSpan(Struct):
    trace_id: str
    span_id: str
    parent_span_id: str
    name: str
    started_at: datetime
    duration_seconds: float
    status: str
    status_message: str
    app: str
    attributes: str
    events: str
    call_span_id: str


class _SecondSpan(Struct):
    span_id: str
    call_started_at: datetime
    call_span_id: str


# The spans that calls hang from come first, then the earliest.
_OF_TRACES = f"""
SELECT * REPLACE (if(fits, attributes, '{{}}') AS attributes, if(fits, events, '[]') AS events)
FROM (
    SELECT *, sum(length(attributes) + length(events))
        OVER (ORDER BY duration_seconds DESC, span_id) <= {_MAX_ATTRIBUTE_BYTES} AS fits
    FROM (
        SELECT {", ".join(_StoredSpan.__struct_fields__)} FROM spans
        WHERE trace_id IN {{traces:Array(String)}}
        ORDER BY span_id IN {{wanted:Array(String)}} DESC, parent_span_id = '' DESC, started_at
        LIMIT {MAX_SPANS}
    )
)"""


class SpanLookup:
    def __init__(self, store: Store) -> None:
        self._store = store

    def resolve(self, any_id: str) -> list[CallKey]:
        """The calls that stand for second observations with this trace or span id."""
        if not _ID.fullmatch(any_id):
            return []
        keys: dict[str, CallKey] = {}
        column, ids = _column(any_id), {any_id.lower()}
        # The call that stood for a span may itself have given way since.
        for _ in range(_MAX_SUCCESSORS):
            query = f"""
                SELECT span_id, call_started_at, call_span_id FROM spans
                WHERE {column} IN {{ids:Array(String)}} AND call_span_id != ''
                LIMIT {MAX_SPANS} SETTINGS final = 0"""
            rows = self._store.rows(query, {"ids": ids}, type=_SecondSpan)
            if not rows:
                break
            for row in rows:
                keys.pop(row.span_id, None)
            keys |= {row.call_span_id: (row.call_started_at, row.call_span_id) for row in rows}
            column, ids = "span_id", {row.call_span_id for row in rows}
        return list(keys.values())

    def spans(self, any_id: str, calls: Sequence[CallView]) -> list[SpanView]:
        traces = list(dict.fromkeys(call.trace_id for call in reversed(calls)))[:_MAX_TRACES]
        if _ID.fullmatch(any_id) and _column(any_id) == "trace_id":
            traces.append(any_id.lower())
        elif _ID.fullmatch(any_id) and not any(call.span_id == any_id for call in calls):
            query = "SELECT trace_id FROM spans WHERE span_id = lower({id:String}) LIMIT 1"
            traces += filter(None, [self._store.value(query, {"id": any_id})])
        if not traces:
            return []
        wanted = {any_id.lower(), *(call.parent_span_id for call in calls)}
        rows = self._store.rows(_OF_TRACES, {"traces": traces, "wanted": wanted}, type=_StoredSpan)
        shown = {call.span_id for call in calls}
        return [_view(row) for row in rows if row.span_id not in shown]


def _column(any_id: str) -> str:
    return "trace_id" if len(any_id) == 32 else "span_id"


def _view(row: _StoredSpan) -> SpanView:
    own = {
        "modeltap.app": row.app,
        "modeltap.same_call_as": row.call_span_id,
        "modeltap.events": msgspec.json.decode(row.events),
        "otel.status_description": row.status_message,
    }
    return SpanView(
        row.trace_id,
        row.span_id,
        row.parent_span_id,
        row.name,
        row.started_at,
        row.duration_seconds,
        _STATUSES.get(row.status, "unset"),
        msgspec.json.decode(row.attributes) | {name: value for name, value in own.items() if value},
    )
