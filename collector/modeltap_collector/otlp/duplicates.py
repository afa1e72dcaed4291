"""Lets one observation of each call into `calls`, in whatever order they arrive.

The others stay in their trace as spans. The store decides, so a restart changes nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from modeltap.call import Call, Record, content_day
from modeltap.otel import call_attributes, span_name
from modeltap.tokens import EVERYTHING, Grant
from modeltap_collector.calls.catalog import CallKey
from modeltap_collector.ingest import ContentRow, Insert
from modeltap_collector.otlp.context import SpanRow
from modeltap_collector.otlp.sameness import (
    Sighting,
    SpanKey,
    instrumentation_of,
    lacks_id,
    second_sightings,
    sighting,
)
from modeltap_collector.otlp.span import KIND_CLIENT, STATUS_ERROR
from modeltap_collector.otlp.vocabulary import USAGE
from modeltap_collector.scores.stored import ScoreRow, write_scores
from modeltap_collector.store import KEYS_TYPE, Store
from modeltap_collector.store.lease import SharedLock
from modeltap_collector.store.transfers import WriteGate

# Observations of one call start within these many seconds before and after one another's span.
_BEFORE, _AFTER = 600, 60
_CLOCK_ERROR = 15
_LONGEST_CALL = 7200
_PERIOD = 300
_LAST_PERIOD = 2**32 - _PERIOD
_LAST_VERSION = 2**64 - 1
_FILLED_IN = ("status", "request_id", "response_id", "first_token_seconds")

# A list as one text that needs no escapes, since the client quotes items and escapes slowly.
_LISTED = "splitByChar(' ', {%s:String})"
_IN_PERIODS = "toStartOfFiveMinutes(started_at) IN {periods:Array(DateTime)}"
# One trace may hold a whole night's job, of which only what ran at the same time matters.
_IN_TRACES = f"""trace_id IN {_LISTED % "traces"} AND toFloat64(started_at) <= {{last:Float64}}
    AND toFloat64(started_at) + duration_seconds >= {{first:Float64}}"""
_NEARBY = f"""
SELECT started_at, span_id FROM calls WHERE {_IN_PERIODS} AND source <= {{best:UInt8}} AND (
    {_IN_TRACES}
    OR response_id IN {_LISTED % "ids"}
    OR (outcome = 'error' OR operation = 'embeddings')
        AND toInt64(toFloat64(started_at) + duration_seconds) IN {{ends:Array(Int64)}}
)
SETTINGS final = 0, use_skip_indexes = 0"""
_CALLS = f"""
SELECT trace_id, span_id, parent_span_id, source, started_at, duration_seconds, app, environment,
    upstream, upstream_url, provider, api, operation, method, request_headers, requested_model,
    served_model, outcome, error_type, content_kept, {", ".join(_FILLED_IN + USAGE)}
FROM calls WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}"""
# A call that a tool makes is one of its own, whatever encloses the tool.
_PARENTS = f"""
SELECT trace_id, span_id, parent_span_id FROM spans
WHERE {_IN_PERIODS} AND {_IN_TRACES} AND tool = '' AND parent_span_id != ''
SETTINGS final = 0, use_skip_indexes = 0"""
_GAVE_WAY = f"""
SELECT call_span_id, span_id, scope_name FROM spans
WHERE {_IN_PERIODS} AND call_span_id IN {_LISTED % "calls"}
SETTINGS final = 0, use_skip_indexes = 0"""
_CLAIMED = f"""
SELECT started_at, span_id FROM derived_calls WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}
SETTINGS final = 0"""
_OF_OTHER_APPS = f"""
SELECT started_at, span_id FROM calls
WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}} AND app NOT IN {{apps:Array(String)}}
    AND NOT superseded
SETTINGS final = 0"""

_sender: ContextVar[Grant] = ContextVar("sender", default=EVERYTHING)


@contextmanager
def sent_by(grant: Grant) -> Iterator[None]:
    """Records that are stored in the block change no call of an app that the grant lacks."""
    earlier = _sender.set(grant)
    try:
        yield
    finally:
        _sender.reset(earlier)


class _Key(Struct, gc=False):
    started_at: datetime
    span_id: str


class _Parent(Struct, gc=False):
    trace_id: str
    span_id: str
    parent_span_id: str


class _SecondSpan(Struct, gc=False):
    call_span_id: str
    span_id: str
    scope_name: str


class Duplicates:
    def __init__(self, store: Store, claiming: SharedLock, gate: WriteGate) -> None:
        self._store = store
        self._screening = SharedLock(store, "sightings", claiming.seconds)
        self._claiming = claiming
        self._gate = gate
        self._only_proxy_after: float | None = None
        self._transferred_at: datetime | None = None  # as it was when that was read

    def store_once(self, records: Sequence[Record], insert: Insert) -> list[Record]:
        """Screen and insert, though another collector may have the same call's other sighting."""
        taken = self._keys_of_other_apps(records)
        refused = [record for record in records if _key(record.call) in taken]
        free = [record for record in records if _key(record.call) not in taken]
        return refused + (self._store_screened(free, insert) if free else [])

    def _keys_of_other_apps(self, records: Sequence[Record]) -> set[CallKey]:
        """A row with the key of another would replace it, and take over its scores."""
        if (apps := _sender.get().apps) is None:
            return set()
        parameters = {"keys": [_key(record.call) for record in records], "apps": sorted(apps)}
        rows = self._store.rows(_OF_OTHER_APPS, parameters, type=_Key)
        return {(row.started_at, row.span_id) for row in rows}

    def _store_screened(self, records: Sequence[Record], insert: Insert) -> list[Record]:
        if any(record.call.source != "proxy" for record in records):
            with self._screening:
                return insert(self.screen(records))
        # The proxy's records never give way, so they take no lock, and look again if need be.
        before = self._screening.state()
        refused = insert(self.screen(records))
        if self._screening.was_held_since(before):
            keys = {id(record): _key(record.call) for record in records}
            moved = [each for each in self.screen(records) if _key(each.call) != keys[id(each)]]
            if moved:
                insert(moved)
        return refused

    def screen(self, records: Sequence[Record]) -> Sequence[Record]:
        """The records to store. Each step may be repeated, since a failed batch is sent again."""
        new = [sighting(record.call, stored=False) for record in records]
        others = [each.end for each in new if each.call.source != "proxy"]
        if not others and min(each.start for each in new) - _BEFORE > self._last_other():
            return records
        if others and self._only_proxy_after is not None:
            self._only_proxy_after = max(self._only_proxy_after, *others)
        when = _times_around(new)
        everyone = self._stored_near(new, when, only_proxy=not others) + new
        is_own = _sender.get().covers
        losers = second_sightings(everyone, self._parents(everyone, when))
        losers = {
            loser: winner
            for loser, winner in losers.items()
            if is_own(loser.call.app) and (is_own(winner.call.app) or not loser.stored)
        }
        if not losers:
            return records
        self._settle(losers)
        pairs = list(zip(new, records, strict=True))
        # Later records of the same recorder lean on the content of these.
        contents = [
            ContentRow(
                each.call.app,
                content_day(each.call),
                c.hash,
                c.kind,
                c.body.decode(errors="replace"),
            )
            for each, record in pairs
            if each in losers and losers[each].call.content_kept
            for c in record.contents
        ]
        self._store.insert("contents", contents)
        for each, record in pairs:
            if record.scores and each in losers:  # they are stored under their record's key
                if is_own(losers[each].call.app):
                    _take_place(each.call, losers[each].call)
                else:
                    record.scores = []
        return [record for each, record in pairs if each not in losers]

    def _last_other(self) -> float:
        """When the last call that is not the proxy's began, which spares most users any query."""
        if not self._store.embedded:
            return float("inf")  # other collectors may write to it
        transferred_at = self._gate.changed_at()
        if self._only_proxy_after is None or transferred_at != self._transferred_at:
            self._only_proxy_after = self._store.value(
                "SELECT toFloat64(max(started_at)) FROM calls WHERE source != 'proxy' "
                "SETTINGS final = 0"
            )
            self._transferred_at = transferred_at
        return self._only_proxy_after or 0.0

    def _stored_near(
        self, new: Sequence[Sighting], when: dict[str, object], *, only_proxy: bool
    ) -> list[Sighting]:
        unnamed = (each for each in new if lacks_id(each.call) and 0 < each.end < 2**32)
        parameters = when | {
            "ends": {int(each.end) + seconds for each in unnamed for seconds in (-1, 0, 1)},
            "best": 2 if only_proxy else 3,
            "traces": " ".join({each.call.trace_id for each in new}),
            "ids": " ".join({each.call.response_id or "" for each in new}),
        }
        keys = {(k.started_at, k.span_id) for k in self._store.rows(_NEARBY, parameters, type=_Key)}
        if not keys:
            return []
        calls = self._store.rows(_CALLS, {"keys": keys}, type=Call)
        stands_for: defaultdict[str, dict[str, str]] = defaultdict(dict)
        parameters = when | {"calls": " ".join(call.span_id for call in calls)}
        for row in self._store.rows(_GAVE_WAY, parameters, type=_SecondSpan):
            stands_for[row.call_span_id][row.span_id] = "otlp" + row.scope_name
        stored = [sighting(call, stored=True) for call in calls]
        for each in stored:
            each.stands_for = stands_for[each.call.span_id]
        return stored

    def _parents(self, everyone: Sequence[Sighting], when: dict[str, object]) -> dict[SpanKey, str]:
        """Of the spans that may lie between two observers', as an HTTP client's does."""
        observers: defaultdict[str, set[str]] = defaultdict(set)
        for each in everyone:
            observers[each.call.trace_id].add(each.observer)
        traces = " ".join(trace for trace, names in observers.items() if len(names) > 1)
        if not traces:
            return {}
        rows = self._store.rows(_PARENTS, when | {"traces": traces}, type=_Parent)
        return {(row.trace_id, row.span_id): row.parent_span_id for row in rows}

    def _settle(self, losers: dict[Sighting, Sighting]) -> None:
        for loser, winner in losers.items():
            if winner.call.source == "otlp" and not winner.stored:
                _fill_in(winner, loser)
        stored = [loser for loser in losers if loser.stored]
        retired: list[Call] = []
        spans: dict[Sighting, Call] = {loser: loser.call for loser in losers}
        # No call may be counted between the question whether it was, and its retirement.
        with self._claiming:
            counted = self._claimed([_key(loser.call) for loser in stored])
            heirs: set[Sighting] = set()
            for loser in stored:
                winner = losers[loser]
                is_fixed = _key(loser.call) in counted or loser.key == winner.key
                if not is_fixed or winner in heirs or winner.stored:
                    retired.append(loser.call)
                    continue
                # Its key is in the counters, tasks and scores, so the better record takes that key.
                heirs.add(winner)
                spans[loser] = msgspec.structs.replace(winner.call)
                if _key(winner.call) != _key(loser.call):
                    retired.append(spans[loser])
                _take_place(winner.call, loser.call)
            rows = [
                _second_span(call, losers[loser].call, instrumentation_of(loser.call))
                for loser, call in spans.items()
                if call.span_id != losers[loser].call.span_id
            ]
            self._store.insert("spans", rows)
            self._move_scores([(each.call, losers[each].call) for each in stored])
            self._store.insert("calls", [_tombstone(call) for call in retired])

    def _move_scores(self, moves: Sequence[tuple[Call, Call]]) -> None:
        heirs = {old.span_id: new for old, new in moves if _key(old) != _key(new)}
        if heirs:
            query = f"SELECT * FROM scores WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}"
            keys = [_key(old) for old, _ in moves if old.span_id in heirs]
            rows = self._store.rows(query, {"keys": keys}, type=ScoreRow)
            write_scores(self._store, [(heirs[row.span_id], row) for row in rows])

    def _claimed(self, keys: Collection[CallKey]) -> set[CallKey]:
        rows = self._store.rows(_CLAIMED, {"keys": keys}, type=_Key) if keys else []
        return {(row.started_at, row.span_id) for row in rows}


def _key(call: Call) -> CallKey:
    return call.started_at, call.span_id


def _times_around(sightings: Sequence[Sighting]) -> dict[str, object]:
    ranges = {
        (
            int(each.start - _BEFORE) // _PERIOD,
            int(min(each.start + _LONGEST_CALL, each.end) + _AFTER) // _PERIOD,
        )
        for each in sightings
    }
    starts = {period * _PERIOD for first, last in ranges for period in range(first, last + 1)}
    return {
        "periods": [start for start in starts if 0 <= start <= _LAST_PERIOD] or [0],
        "first": min(each.start for each in sightings) - _CLOCK_ERROR,
        "last": max(each.end for each in sightings) + _CLOCK_ERROR,
    }


def _fill_in(winner: Sighting, loser: Sighting) -> None:
    """One instrumentation has the messages, and the one inside it saw the wire."""
    ours, theirs = winner.call, loser.call
    is_nearer = loser.start > winner.start and theirs.response_id == ours.response_id
    if theirs.input_tokens is not None and (ours.input_tokens is None or is_nearer):
        for field in USAGE:
            setattr(ours, field, getattr(theirs, field))
    for field in _FILLED_IN:
        if getattr(ours, field) is None:
            setattr(ours, field, getattr(theirs, field))


def _take_place(call: Call, of: Call) -> None:
    call.trace_id, call.span_id, call.parent_span_id = of.trace_id, of.span_id, of.parent_span_id
    call.started_at = of.started_at


def _tombstone(call: Call) -> dict[str, object]:
    """With each id that the row it retires can be looked up by."""
    ids = ("started_at", "span_id", "trace_id", "request_id", "response_id")
    return {name: getattr(call, name) for name in ids} | {"version": _LAST_VERSION, "superseded": 1}


def _second_span(call: Call, standing: Call, instrumentation: str) -> SpanRow:
    # Without the usage, so that no backend that the trace is sent on to adds it up twice.
    attributes = {
        name: value
        for name, value in call_attributes(call).items()
        if not name.startswith(("gen_ai.usage.", "modeltap.", "gen_ai.operation."))
    }
    return SpanRow(
        started_at=call.started_at,
        span_id=call.span_id,
        trace_id=call.trace_id,
        parent_span_id=call.parent_span_id,
        app=call.app,
        environment=call.environment,
        name=span_name(call),
        duration_seconds=call.duration_seconds,
        kind=KIND_CLIENT,
        status=STATUS_ERROR if call.outcome == "error" else 0,
        scope_name=instrumentation,
        attributes=Raw(msgspec.json.encode(attributes)),
        call_started_at=standing.started_at,
        call_span_id=standing.span_id,
    )
