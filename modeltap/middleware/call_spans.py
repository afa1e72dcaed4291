"""A call's two spans, with the same ids: modeltap's, and that of the application's exporters."""

from collections.abc import Sequence

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Span, SpanContext, SpanKind, StatusCode

from modeltap.call import Call, Content, Record
from modeltap.otel import call_attributes, names, record_attributes, span_name
from modeltap.otel.content import content_attributes

SCOPE = InstrumentationScope(names.SCOPE)


def record_span(record: Record, resource: Resource) -> ReadableSpan:
    """Made outside any provider, so that no other exporter sees it and no limit cuts it."""
    call = record.call
    trace_id, parent_id = int(call.trace_id, 16), int(call.parent_span_id or "0", 16)
    started, ended = _times(call)
    return ReadableSpan(
        span_name(call),
        SpanContext(trace_id, int(call.span_id, 16), False),
        SpanContext(trace_id, parent_id, False) if parent_id else None,
        resource,
        record_attributes(record),
        kind=SpanKind.CLIENT,
        start_time=started,
        end_time=ended,
        instrumentation_scope=SCOPE,
    )


def end_call_span(span: Span, call: Call, contents: Sequence[Content]) -> None:
    try:
        span.update_name(span_name(call))
        span.set_attributes(call_attributes(call))
        if call.outcome in ("error", "rejected"):
            span.set_status(StatusCode.ERROR)
        if contents:
            span.set_attributes(content_attributes(call, {c.hash: c.body for c in contents}))
    finally:
        span.end(_times(call)[1])


def _times(call: Call) -> tuple[int, int]:
    started = round(call.started_at.timestamp() * 1e6) * 1000
    return started, started + int(call.duration_seconds * 1e9)
