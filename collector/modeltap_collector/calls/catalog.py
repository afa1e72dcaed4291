"""Finds calls by id or by filter, and lets other features add what they know of them."""

import base64
import binascii
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from modeltap_collector.api import ApiError
from modeltap_collector.calls.filters import CallFilter, Where, own_conditions
from modeltap_collector.calls.view import COLUMNS, CallView, Detail, add_content
from modeltap_collector.store import Store

CallKey = tuple[datetime, str]  # started_at and span_id: the key of `calls`
KEYS_TYPE = "Array(Tuple(DateTime64(6), String))"
Sort = Literal["time", "arrival", "cost", "latency", "input", "output", "score"]

MAX_LOOKUP_CALLS = 5000
_TRACE_ID = re.compile(r"[0-9a-f]{32}", re.IGNORECASE)
_SPAN_ID = re.compile(r"[0-9a-f]{16}", re.IGNORECASE)
_TRACEPARENT = re.compile(r"00-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}", re.IGNORECASE)


class SpanView(Struct):
    """A span that is not a model call, such as a tool's run or the application's own."""

    trace_id: str
    span_id: str
    parent_span_id: str
    name: str
    started_at: datetime
    duration_seconds: float | None
    status: Literal["ok", "error", "unset"] = "unset"
    attributes: dict[str, Any] = {}


class Found(Struct):
    calls: list[CallView]  # oldest first
    spans: list[SpanView]


class Page(Struct):
    calls: list[CallView]
    total: int
    next: str | None


class Catalog:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Each adds the conditions for its own fields of a filter.
        self.filters: list[Callable[[CallFilter, Where], None]] = [own_conditions]
        # Each gives an SQL number to sort by, highest first.
        self.sorts: dict[str, Callable[[CallFilter, Where], str]] = {
            "time": lambda wanted, where: "0",
            "arrival": lambda wanted, where: "toUnixTimestamp64Micro(received_at)",
            "cost": lambda wanted, where: "ifNull(cost_usd, -1)",
            "latency": lambda wanted, where: "duration_seconds",
            "input": lambda wanted, where: "ifNull(input_tokens, -1)",
            "output": lambda wanted, where: "ifNull(output_tokens, -1)",
        }
        # Each gives the calls behind an id of its own kind, such as a task's.
        self.resolvers: list[Callable[[str], Sequence[CallKey]]] = []
        # Each fills in its own fields of calls about to be shown.
        self.attachments: list[Callable[[Sequence[CallView]], None]] = []
        # The same, for calls in a list only.
        self.list_attachments: list[Callable[[Sequence[CallView]], None]] = []
        # Each gives the spans around the calls found for an id.
        self.span_sources: list[Callable[[str, Sequence[CallView]], Sequence[SpanView]]] = []

    def where(self, wanted: CallFilter) -> Where:
        where = Where()
        for add_conditions in self.filters:
            add_conditions(wanted, where)
        return where

    def lookup(self, any_id: str, detail: Detail = "full") -> Found:
        any_id = normal_id(any_id)
        calls = self.calls(self.resolve(any_id), detail)
        spans = [span for source in self.span_sources for span in source(any_id, calls)]
        return Found(calls, sorted(spans, key=lambda span: span.started_at))

    def require(self, any_id: str, detail: Detail = "full") -> Found:
        found = self.lookup(any_id, detail)
        if not (found.calls or found.spans):
            raise ApiError(
                404,
                "No call has this id. A call appears about a second after it ends, "
                "unless the proxy's spool is behind or dropped it.",
            )
        return found

    def resolve(self, any_id: str) -> Sequence[CallKey]:
        """The calls behind an id of any kind, trying first the kind that it looks like."""
        any_id = normal_id(any_id)
        own = "trace_id" if _TRACE_ID.fullmatch(any_id) else "span_id"
        looks_own = _TRACE_ID.fullmatch(any_id) or _SPAN_ID.fullmatch(any_id)
        if looks_own and (keys := self._keys(f"{own} = lower({{id:String}})", any_id)):
            return keys
        for resolve in self.resolvers:
            if found := resolve(any_id):
                return found
        return self._keys("response_id = {id:String} OR request_id = {id:String}", any_id)

    def calls(self, keys: Sequence[CallKey], detail: Detail = "full") -> list[CallView]:
        """The newest `MAX_LOOKUP_CALLS` of these calls, oldest first."""
        if not keys:
            return []
        query = f"""
            SELECT {COLUMNS} FROM calls WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}
            ORDER BY started_at, span_id"""
        newest = sorted(keys)[-MAX_LOOKUP_CALLS:]
        calls = self._store.rows(query, {"keys": newest}, type=CallView)
        add_content(self._store, calls[::-1], detail)
        for attach in self.attachments if calls else ():
            attach(calls)
        return calls

    def page(
        self, wanted: CallFilter, sort: Sort, limit: int, cursor: str | None, detail: Detail
    ) -> Page:
        where = self.where(wanted)
        total = self._store.value(f"SELECT count() FROM calls WHERE {where}", where.parameters)
        rank = f"toFloat64({self.sorts[sort](wanted, where)})"
        if cursor:
            last_rank, started_at, span_id = _read_cursor(cursor)
            moment = where.bind(started_at, "DateTime64(6)")
            last = f"({where.bind(last_rank, 'Float64')}, {moment}, {where.bind(span_id)})"
            where.add(f"({rank}, started_at, span_id) < {last}")
            if sort == "time":
                where.add(f"started_at <= {moment}")
        order = "" if sort == "time" else "rank DESC, "
        query = f"""
            SELECT {rank} AS rank, started_at, span_id FROM calls {where.join} WHERE {where}
            ORDER BY {order}started_at DESC, span_id DESC LIMIT {limit + 1}"""
        rows = self._store.rows(query, where.parameters, type=_Place) if total else []
        places = {(row.started_at, row.span_id): n for n, row in enumerate(rows[:limit])}
        calls = self.calls(list(places), detail)
        calls.sort(key=lambda call: places[call.started_at, call.span_id])
        for attach in self.list_attachments:
            attach(calls)
        return Page(calls, total, _cursor(rows[limit - 1]) if len(rows) > limit else None)

    def _keys(self, condition: str, any_id: str) -> list[CallKey]:
        # What FINAL would do, on the few rows that the indexes find.
        query = f"""
            SELECT started_at, span_id FROM calls WHERE {condition}
            GROUP BY started_at, span_id HAVING NOT argMax(superseded, version)
            ORDER BY started_at DESC LIMIT {MAX_LOOKUP_CALLS} SETTINGS final = 0"""
        rows = self._store.rows(query, {"id": any_id}, type=_Place)
        return [(row.started_at, row.span_id) for row in rows]


def normal_id(typed: str) -> str:
    """An id as it was meant, from one as it was pasted."""
    typed = typed.strip().strip("\"'")
    return parent[1] if (parent := _TRACEPARENT.fullmatch(typed)) else typed


class _Place(Struct):
    started_at: datetime
    span_id: str
    rank: float = 0


def _cursor(place: _Place) -> str:
    fields = (place.rank, place.started_at, place.span_id)
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(fields)).decode().rstrip("=")


def _read_cursor(cursor: str) -> tuple[float, datetime, str]:
    try:
        packed = base64.urlsafe_b64decode(cursor + "==")
        return msgspec.msgpack.decode(packed, type=tuple[float, datetime, str])
    except (binascii.Error, ValueError):
        raise ApiError(400, "cursor: pass the `next` of an earlier answer, unchanged.") from None
