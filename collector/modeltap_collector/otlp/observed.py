"""Makes the record of a call from another instrumentation's span.

The span is written out as an exchange, so the proxy's own recorder checks, masks and hashes it.
"""

import functools
import re

import msgspec

from modeltap.call import Call, Operation, Record
from modeltap.dialects import Dialect, Json, Route, dialect_named
from modeltap.dialects.decoding import decode_or_none
from modeltap.dialects.otel import OTEL
from modeltap.dialects.shapes import as_name, as_object, as_text
from modeltap.masking import mask_text
from modeltap.recording import Exchange, Recorder, Target
from modeltap.recording.headers import PREFIX, label
from modeltap_collector.otlp.span import STATUS_ERROR, Span, Values
from modeltap_collector.otlp.transcript import Transcript, transcript_of
from modeltap_collector.otlp.vocabulary import (
    LABELS,
    exception_of,
    server_of,
    text_of,
    whole_number,
)

_SETTINGS = (
    *("stream", "max_tokens", "temperature", "top_p", "top_k", "seed", "n", "reasoning_effort"),
    *("frequency_penalty", "presence_penalty", "previous_response_id"),
)
_COUNTS = tuple(
    f"{kind}_tokens" for kind in ("input", "output", "cache_read", "cache_write", "reasoning")
)
# These keep the request and the reply whole, in the provider's own JSON, by the field named here.
_NATIVE = {
    "openinference.instrumentation.anthropic": {"messages": "anthropic.messages"},
    "openinference.instrumentation.openai": {
        "messages": "openai.chat",
        "input": "openai.responses",
    },
}
_FIRST_OUTPUT_EVENTS = ("First Token Stream Event", "gen_ai.content.completion.chunk")
# The exceptions of OpenAI's and Anthropic's SDKs that stand for one status each.
_STATUSES = {
    "BadRequestError": 400,
    "AuthenticationError": 401,
    "PermissionDeniedError": 403,
    "NotFoundError": 404,
    "ConflictError": 409,
    "UnprocessableEntityError": 422,
    "RateLimitError": 429,
    "OverloadedError": 529,
}
_STATUS_IN_TEXT = re.compile(r"([45]\d\d)$|.*?Error code: ([45]\d\d)\b")
_CANCELLATIONS = ("CancelledError", "GeneratorExit", "KeyboardInterrupt", "AbortError", "cancelled")
_encode = msgspec.json.Encoder().encode


def observe(span: Span, facts: Values, operation: Operation, app: str, by: Recorder) -> Record:
    failed = span.status == STATUS_ERROR or "error_type" in facts
    transcript = None
    bodies = _native_bodies(span, failed=failed) if operation == "chat" else None
    if bodies is None:
        transcript = transcript_of(span)
        bodies = _bodies(span, facts, transcript, failed=failed)
    dialect, request, reply = bodies
    headers = {PREFIX + name: text_of(facts[name]) for name in LABELS if name in facts}
    # Tells one instrumentation's sightings from another's.
    headers["user-agent"] = span.origin.scope_name
    exchange = Exchange(
        span.trace_id,
        span.span_id,
        span.parent_span_id,
        app,
        _target(dialect, *server_of(facts)),
        headers,
        started_at=span.start / 1e9,
        started=0,
        ended=span.duration_seconds,
        source="otlp",
        status=200 if reply else None,
        ending="whole",
    )
    exchange.request.add(request)
    exchange.reply.add(reply)
    record = by.record(exchange)
    call = record.call
    call.operation = operation
    call.request_id = label(text_of(facts["request_id"])) if "request_id" in facts else None
    call.first_token_seconds = _first_output(span, facts)
    call.stream = call.stream or call.first_token_seconds is not None
    call.status = _http_status(facts.get("status"))
    if failed or (call.status or 0) >= 400:
        _note_failure(call, span, facts)
    elif operation == "embeddings":
        call.outcome = "complete"
    if transcript is not None:
        call.gaps += transcript.gaps
        if not (transcript.messages or transcript.replies):
            # What is left says nothing that the call's own fields do not.
            call.system_hash = call.tools_hash = call.options_hash = call.reply_hash = ""
            call.content_kept = False
            record.contents = [c for c in record.contents if c.kind != "reply"]
    return record


def _native_bodies(span: Span, *, failed: bool) -> tuple[Dialect, bytes, bytes] | None:
    """Better than the attributes spread out beside them, of which a span keeps only 128."""
    if (dialects := _NATIVE.get(span.origin.scope_name)) is None:
        return None
    request, reply = (as_text(span.attributes.get(f"{io}.value")) for io in ("input", "output"))
    fields = as_object(decode_or_none(request))
    if "model" not in fields or not (as_object(decode_or_none(reply)) or (failed and not reply)):
        return None
    name = next((name for field, name in dialects.items() if field in fields), None)
    return (dialect_named(name), request.encode(), reply.encode()) if name else None


def _bodies(
    span: Span, facts: Values, transcript: Transcript, *, failed: bool
) -> tuple[Dialect, bytes, bytes]:
    request: Json = {name: facts[name] for name in _SETTINGS if name in facts}
    if "settings" in facts:
        request |= as_object(decode_or_none(as_text(facts["settings"])))
    requested = facts.get("requested_model") or request.get("model") or request.get("model_name")
    served = facts.get("served_model")
    # OpenInference's one name is the reply's where there was a reply, and else the request's.
    if requested and not failed:
        served = served or facts.get("either_model")
    request["model"] = requested or facts.get("either_model")
    request["messages"] = transcript.messages
    if transcript.system:
        request["system"] = transcript.system
    if transcript.tools:
        request["tools"] = transcript.tools

    reason = facts.get("finish_reason")
    response_id = facts.get("id")
    if response_id is None and "output.value" in span.attributes:
        response_id = as_object(decode_or_none(as_text(span.attributes["output.value"]))).get("id")
    reply = {
        "id": response_id,
        "model": served,
        "finish_reason": _first_reason(reason),
        "service_tier": facts.get("service_tier"),
        "messages": transcript.replies or None,
    }
    reply = {name: value for name, value in reply.items() if value is not None}
    reply |= {name: whole_number(facts[name]) for name in _COUNTS if name in facts}
    return OTEL, _encode(request), _encode(reply) if reply else b""


def _first_reason(reasons: object) -> str | None:
    if type(reasons) is str and reasons.startswith("["):
        reasons = decode_or_none(reasons)
    return as_name(reasons[0] if type(reasons) is list and reasons else reasons)


@functools.lru_cache(maxsize=256)
def _target(dialect: Dialect, provider: str, url: str) -> Target:
    provider = label(provider)
    return Target(provider or "unknown", mask_text(url), "POST", "", Route(dialect), provider, ())


def _first_output(span: Span, facts: Values) -> float | None:
    seconds = facts.get("first_chunk")
    if not isinstance(seconds, int | float):
        times = [event.time for event in span.events if event.name in _FIRST_OUTPUT_EVENTS]
        seconds = (min(times) - span.start) / 1e9 if times else -1
    return float(seconds) if 0 <= seconds <= span.duration_seconds else None


def _http_status(value: object) -> int | None:
    status = whole_number(value)
    return status if type(status) is int and 100 <= status <= 599 else None


def _note_failure(call: Call, span: Span, facts: Values) -> None:
    exception = exception_of(span)
    kind = label(text_of(facts.get("error_type") or exception.get("exception.type")))
    message = label(as_text(exception.get("exception.message")) or span.status_message)
    class_name = kind.rpartition(".")[2]
    call.outcome = "cancelled" if class_name in _CANCELLATIONS else "error"
    call.refusal = None
    if call.status is None:
        found = _STATUS_IN_TEXT.match(kind) or _STATUS_IN_TEXT.match(message)
        call.status = int(found[1] or found[2]) if found else _STATUSES.get(class_name)
    call.error_type = kind or str(call.status or "error")
    # A provider's message can quote the request.
    call.error_message = (call.content_kept and message) or None
