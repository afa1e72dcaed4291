"""Finds calls by id or by filter, and lets other features add what they know of them."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from modeltap_collector.api import ApiError
from modeltap_collector.calls import shortlists
from modeltap_collector.calls.filters import CallFilter, own_conditions
from modeltap_collector.calls.shortlists import Shortlist
from modeltap_collector.calls.view import COLUMNS, CallView, Detail, add_content
from modeltap_collector.cursors import Place, next_cursor, read_cursor
from modeltap_collector.store import KEYS_TYPE, Store, Where
from modeltap_collector.store.limits import LimitKeepingPool

CallKey = tuple[datetime, str]  # started_at and span_id: the key of `calls`
Sort = Literal["time", "arrival", "cost", "latency", "input", "output", "score"]

MAX_LOOKUP_CALLS = 5000
# Each column's index takes time to read, so an id is first sought where its shape points.
_SHAPES = (
    (re.compile(r"[0-9a-fA-F]{32}"), "trace_id = lower({id:String})"),
    (re.compile(r"[0-9a-fA-F]{16}"), "span_id = lower({id:String})"),
    (re.compile(r"req_.+"), "request_id = {id:String}"),
    (re.compile(r"(?:msg_|resp_|chatcmpl-|gen-).+"), "response_id = {id:String}"),
)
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
        # Queries that do not need each other's answers run side by side. Counts can be slow.
        self._pool, self._counting = (LimitKeepingPool(4, name) for name in ("lookup", "count"))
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
        calls = self._stored(self.resolve(any_id))
        sources = [self._pool.submit(source, any_id, calls) for source in self.span_sources]
        self._complete(calls, detail)
        spans = [span for source in sources for span in source.result()]
        return Found(calls, sorted(spans, key=lambda span: span.started_at))

    def require(self, any_id: str, detail: Detail = "full") -> Found:
        found = self.lookup(any_id, detail)
        if not (found.calls or found.spans):
            raise ApiError(
                404,
                "No call has this id. A call appears about a second after it ends, "
                "unless the proxy's spool is behind or dropped it, "
                "or the call has been deleted since.",
            )
        return found

    def resolve(self, any_id: str) -> Sequence[CallKey]:
        """The calls behind an id of any kind, trying first the kind that it looks like."""
        any_id = normal_id(any_id)
        likely = next((where for shape, where in _SHAPES if shape.fullmatch(any_id)), None)
        if likely and (keys := self._keys(likely, any_id)):
            return keys
        for resolve in self.resolvers:
            if found := resolve(any_id):
                return found
        return self._keys("response_id = {id:String} OR request_id = {id:String}", any_id)

    def calls(self, keys: Sequence[CallKey], detail: Detail = "full") -> list[CallView]:
        """The newest `MAX_LOOKUP_CALLS` of these calls, oldest first."""
        return self._complete(self._stored(keys), detail)

    def page(
        self, wanted: CallFilter, sort: Sort, limit: int, cursor: str | None, detail: Detail
    ) -> Page:
        total = self._counting.submit(self.total, wanted)
        keys, following = self.ranked(wanted, sort, limit, cursor)
        return Page(self.listed(keys, detail), total.result(), following)

    def total(self, wanted: CallFilter) -> int:
        where = self.where(wanted)
        return int(self._store.value(f"SELECT count() FROM calls WHERE {where}", where.parameters))

    def ranked(
        self, wanted: CallFilter, sort: Sort, limit: int, cursor: str | None
    ) -> tuple[list[CallKey], str | None]:
        """The keys of one page in their order, and the cursor of the next."""
        after = read_cursor(cursor) if cursor else None
        shortlist = self._shortlist(wanted, sort, 2 * limit + 10, after)
        rows = self._places(shortlist, sort, limit + 1, after) if shortlist else []
        if len(rows) <= limit and not (shortlist and shortlist.is_whole):
            rows = self._places(Shortlist(wanted), sort, limit + 1, after)
        keys = [(row.started_at, row.span_id) for row in rows[:limit]]
        return keys, next_cursor(rows, limit)

    def listed(
        self, keys: Sequence[CallKey], detail: Detail, columns: str = COLUMNS
    ) -> list[CallView]:
        """These calls in this order. A field outside `columns` keeps its default."""
        places = {key: n for n, key in enumerate(keys)}
        calls = self._complete(self._stored(keys, columns), detail)
        for attach in self.list_attachments:
            attach(calls)
        return sorted(calls, key=lambda call: places[call.started_at, call.span_id])

    def _stored(self, keys: Sequence[CallKey], columns: str = COLUMNS) -> list[CallView]:
        query = f"""
            SELECT {columns} FROM calls PREWHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}
            ORDER BY started_at, span_id"""
        newest = sorted(keys)[-MAX_LOOKUP_CALLS:]
        return self._store.rows(query, {"keys": newest}, type=CallView) if keys else []

    def _complete(self, calls: list[CallView], detail: Detail) -> list[CallView]:
        add_content(self._store, calls[::-1], detail)
        for attach in self.attachments if calls else ():
            attach(calls)
        return calls

    def _shortlist(
        self, wanted: CallFilter, sort: Sort, size: int, after: Place | None
    ) -> Shortlist | None:
        if sort == "score":
            return shortlists.lowest_scored(self._store, wanted, size)
        own = Where()
        own_conditions(wanted, own)
        if own.conditions != self.where(wanted).conditions:
            return (
                shortlists.newest(wanted, after.started_at if after else None)
                if sort == "time"
                else None
            )
        rank = self._rank(wanted, sort, own, after)
        return shortlists.highest(self._store, wanted, own, rank, size)

    def _places(
        self, shortlist: Shortlist, sort: Sort, limit: int, after: Place | None
    ) -> list[Place]:
        if shortlist.leaders == []:
            return []
        where = self.where(shortlist.wanted)
        rank = self._rank(shortlist.wanted, sort, where, after)
        shortlist.narrow(where, rank)
        order = "" if sort == "time" else "rank DESC, "
        query = f"""
            SELECT {rank} AS rank, started_at, span_id FROM calls {where.join} WHERE {where}
            ORDER BY {order}started_at DESC, span_id DESC LIMIT {limit}"""
        return self._store.rows(query, where.parameters, type=Place)

    def _rank(self, wanted: CallFilter, sort: Sort, where: Where, after: Place | None) -> str:
        """The SQL to sort by. It narrows `where` to the calls that come `after`."""
        rank = f"toFloat64({self.sorts[sort](wanted, where)})"
        if after:
            where.add(f"({rank}, started_at, span_id) < {after.bound(where)}")
            if sort == "time":
                where.add(f"started_at <= {where.bind(after.started_at, 'DateTime64(6)')}")
        return rank

    def _keys(self, condition: str, any_id: str) -> list[CallKey]:
        # What FINAL would do, on the few rows that the indexes find. Asking them first is cheaper.
        query = f"""
            SELECT started_at, span_id FROM calls WHERE {condition}
            GROUP BY started_at, span_id HAVING NOT argMax(superseded, version)
            ORDER BY started_at DESC LIMIT {MAX_LOOKUP_CALLS}
            SETTINGS final = 0, use_skip_indexes_on_data_read = 0"""
        rows = self._store.rows(query, {"id": any_id}, type=Place)
        return [(row.started_at, row.span_id) for row in rows]


def normal_id(typed: str) -> str:
    """An id as it was meant, from one as it was pasted."""
    typed = typed.strip().strip("\"'")
    return parent[1] if (parent := _TRACEPARENT.fullmatch(typed)) else typed
