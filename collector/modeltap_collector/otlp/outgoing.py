"""What is forwarded: calls, other spans and scores, each read in the order of its arrival."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

import msgspec
from msgspec import Struct
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags
from xxhash import xxh3_64_hexdigest

from modeltap.call import CallFields
from modeltap.config.export import ExportConfig
from modeltap.otel import call_attributes, names, span_name
from modeltap.otel.content import content_attributes
from modeltap_collector.calls.contents import load_contents
from modeltap_collector.otlp import span as received
from modeltap_collector.otlp.context import text_free_name, without_text
from modeltap_collector.store import KEYS_TYPE, Store, microseconds

_ROWS, _ROWS_WITH_CONTENT = 512, 32
_OWN_SCOPE = InstrumentationScope(names.SCOPE)
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_AFTER_CURSOR = "(position, after) > ({position:UInt64}, {after:String})"
_ARRIVED_SINCE = "fromUnixTimestamp64Micro({position:Int64})"
# A row bears the time at which its insert began, so one still running may land behind the others.
_SETTLED = """(
    SELECT now64(6) - toIntervalMillisecond(toUInt64(1000 * (1 + max(elapsed))))
    FROM system.processes WHERE query_kind = 'Insert'
)"""
_COMMITTED = "(SELECT max(pass) FROM checkpoints WHERE name = 'deriver')"


class Cursor(Struct, kw_only=True):
    position: int = 0
    after: str = ""


class Source(Protocol):
    def start(self, since: datetime) -> Cursor:
        """Where to begin for an endpoint that is new: history is not forwarded."""

    def read(self, cursor: Cursor) -> tuple[list[ReadableSpan], Cursor]:
        """The next spans, and the cursor after them, which is the same where nothing is new."""


class _Claim(Cursor):
    started_at: datetime
    span_id: str


class _LinkedCall(CallFields, kw_only=True):
    task_id: str = ""
    conversation_id: str = ""


class _Placed(Cursor):
    started_at: datetime
    trace_id: str
    app: str
    environment: str | None


class _Span(_Placed, kw_only=True):
    span_id: str
    parent_span_id: str
    name: str
    duration_seconds: float
    kind: str
    status: str
    attributes: str
    status_message: str = ""
    scope_name: str = ""
    scope_version: str = ""
    resource: str = "{}"
    events: str = "[]"
    links: str = "[]"


class _Score(_Placed, kw_only=True):
    span_id: str
    name: str
    value: float | None
    status: str
    reason: str | None
    source: str


class _Stored:
    def __init__(self, store: Store, config: ExportConfig) -> None:
        self._store = store
        self._config = config

    def start(self, since: datetime) -> Cursor:
        return Cursor(position=microseconds(since))

    def _arrivals(self, table: str, arrived: str, key: str, cursor: Cursor, row: Any) -> list[Any]:
        query = f"""
            SELECT *, toUnixTimestamp64Micro({arrived}) AS position, {key} AS after FROM {table}
            WHERE {arrived} >= {_ARRIVED_SINCE} AND {arrived} < {_SETTLED} AND {_AFTER_CURSOR}
            ORDER BY position, after LIMIT {_ROWS}"""
        return self._store.rows(query, msgspec.structs.asdict(cursor), type=row)


class Calls(_Stored):
    """Once they are derived: by then each has its task, and one observation of it stands."""

    def start(self, since: datetime) -> Cursor:
        return Cursor(position=self._store.value(f"SELECT {_COMMITTED}") + 1)

    def read(self, cursor: Cursor) -> tuple[list[ReadableSpan], Cursor]:
        query = f"""
            SELECT pass AS position, concat(toString(started_at), span_id) AS after, started_at,
                span_id
            FROM derived_calls WHERE pass BETWEEN {{position:UInt64}} AND {_COMMITTED}
              AND {_AFTER_CURSOR}
            ORDER BY position, after
            LIMIT {_ROWS_WITH_CONTENT if self._config.content else _ROWS} SETTINGS final = 0"""
        claims = self._store.rows(query, msgspec.structs.asdict(cursor), type=_Claim)
        if not claims:
            return [], cursor
        keys = {"keys": [(claim.started_at, claim.span_id) for claim in claims]}
        return [*self._calls(keys), *self._tools(keys)], _after(claims, cursor)

    def _calls(self, keys: Mapping[str, Any]) -> Iterator[ReadableSpan]:
        wanted = f"(started_at, span_id) IN {{keys:{KEYS_TYPE}}}"
        query = f"""
            SELECT {", ".join(_LinkedCall.__struct_fields__)} FROM calls LEFT ANY JOIN (
                SELECT span_id, task_id, conversation_id FROM call_links WHERE {wanted}
            ) AS links USING span_id
            WHERE {wanted} {"" if self._config.received_spans else "AND source != 'otlp'"}"""
        calls = self._store.rows(query, keys, type=_LinkedCall)
        bodies = load_contents(self._store, calls) if self._config.content else {}
        for call in calls:
            attributes = {**call_attributes(call), **content_attributes(call, bodies)}
            if call.task_id:
                attributes |= {names.TASK: call.task_id, names.GROUPING: call.conversation_id}
            has_failed = call.outcome in ("error", "rejected")
            yield ReadableSpan(
                span_name(call),
                *_contexts(call.trace_id, call.span_id, call.parent_span_id),
                _resource(call.app, call.environment),
                attributes,
                kind=SpanKind.CLIENT,
                status=Status(StatusCode.ERROR if has_failed else StatusCode.UNSET),
                instrumentation_scope=_OWN_SCOPE,
                **_times(call.started_at, call.duration_seconds),
            )

    def _tools(self, keys: Mapping[str, Any]) -> list[ReadableSpan]:
        query = f"""
            SELECT *, '{names.SCOPE}' AS scope_name FROM inferred_spans
            WHERE (reported_at, parent_span_id) IN {{keys:{KEYS_TYPE}}}"""
        return [_readable(row, with_text=True) for row in self._store.rows(query, keys, type=_Span)]


class Context(_Stored):
    def read(self, cursor: Cursor) -> tuple[list[ReadableSpan], Cursor]:
        rows = self._arrivals("spans", "received_at", "concat(trace_id, span_id)", cursor, _Span)
        spans = [_readable(row, with_text=self._config.content) for row in rows]
        return spans, _after(rows, cursor)


class Scores(_Stored):
    """Each is a child of the call that it judges, since many backends take no log records."""

    def read(self, cursor: Cursor) -> tuple[list[ReadableSpan], Cursor]:
        rows = self._arrivals("scores", "written_at", "concat(span_id, name)", cursor, _Score)
        return [self._span(row) for row in rows], _after(rows, cursor)

    def _span(self, score: _Score) -> ReadableSpan:
        attributes = {
            names.EVALUATION_NAME: score.name,
            names.EVALUATION_VALUE: score.value,
            names.EVALUATION_LABEL: score.status if score.value is None else None,
            # A judge's reason quotes the call.
            names.EVALUATION_EXPLANATION: score.reason if self._config.content else None,
            names.SCORE_SOURCE: score.source,
        }
        span_id = xxh3_64_hexdigest(score.after.encode(), score.position)
        return ReadableSpan(
            names.EVALUATION_EVENT,
            *_contexts(score.trace_id, span_id, score.span_id),
            _resource(score.app, score.environment),
            {name: value for name, value in attributes.items() if value is not None},
            instrumentation_scope=_OWN_SCOPE,
            **_times(score.started_at, 0),
        )


def _after(rows: Sequence[Cursor], cursor: Cursor) -> Cursor:
    return Cursor(position=rows[-1].position, after=rows[-1].after) if rows else cursor


def _readable(row: _Span, *, with_text: bool) -> ReadableSpan:
    kept = dict if with_text else without_text
    events = [
        Event(
            each.name if with_text else text_free_name(each.name), kept(each.attributes), each.time
        )
        for each in msgspec.json.decode(row.events, type=list[received.Event])
    ]
    links = [
        Link(_context(each.trace_id, each.span_id), kept(each.attributes))
        for each in msgspec.json.decode(row.links, type=list[received.Link])
    ]
    message = row.status_message if with_text and row.status == "Error" else None
    return ReadableSpan(
        row.name,
        *_contexts(row.trace_id, row.span_id, row.parent_span_id),
        _resource(row.app, row.environment, row.resource, with_text),
        kept(msgspec.json.decode(row.attributes)),
        events,
        links,
        SpanKind.__members__.get(row.kind.upper(), SpanKind.INTERNAL),
        status=Status(StatusCode[row.status.upper()], message or None),
        instrumentation_scope=InstrumentationScope(row.scope_name, row.scope_version),
        **_times(row.started_at, row.duration_seconds),
    )


@functools.lru_cache(maxsize=64)
def _resource(
    app: str, environment: str | None, own: str = "{}", with_text: bool = False
) -> Resource:
    given = msgspec.json.decode(own)
    ours = {names.SERVICE_NAME: app} | ({names.ENVIRONMENT: environment} if environment else {})
    return Resource(ours | (given if with_text else without_text(given)))


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), False, _SAMPLED)


def _contexts(trace_id: str, span_id: str, parent: str) -> tuple[SpanContext, SpanContext | None]:
    return _context(trace_id, span_id), _context(trace_id, parent) if parent else None


def _times(started_at: datetime, seconds: float) -> dict[str, Any]:
    start = microseconds(started_at) * 1000
    return {"start_time": start, "end_time": start + round(seconds * 1e9)}
