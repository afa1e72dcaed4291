"""Reads OTLP's JSON encoding. Unlike protobuf's own JSON, it writes ids in hex."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from modeltap.dialects import DECODE_ERRORS, repair_json
from modeltap_collector.otlp.span import (
    MAX_PARTS,
    MAX_SPANS,
    BadBody,
    BadSpan,
    Event,
    Link,
    Origin,
    Resource,
    Span,
    TooMany,
    Values,
)

# The specification asks for numbers, but protobuf's own printer writes these names.
_ENUMS = {
    **{
        f"SPAN_KIND_{name}": number
        for number, name in enumerate(("INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"), 1)
    },
    "STATUS_CODE_OK": 1,
    "STATUS_CODE_ERROR": 2,
}


class _Message(Struct, rename="camel", gc=False):
    """Any field may be null, which means that it is absent."""


class _Array(_Message):
    values: "list[_Value] | None" = None


class _Pairs(_Message):
    values: "list[_Pair] | None" = None


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: bytes | None = None
    array_value: _Array | None = None
    kvlist_value: _Pairs | None = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Attributed(_Message):
    attributes: list[_Pair] | None = None


class _Event(_Attributed):
    name: str | None = None
    time_unix_nano: int | None = None


class _Link(_Attributed):
    trace_id: str = ""
    span_id: str = ""


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Span(_Link):
    parent_span_id: str | None = None
    name: str | None = None
    kind: int | str | None = None
    start_time_unix_nano: int = 0
    end_time_unix_nano: int | None = None
    status: _Status | None = None
    events: list[_Event] | None = None
    links: list[_Link] | None = None


class _Scope(_Message):
    name: str | None = None
    version: str | None = None


class _ScopeSpans(_Message):
    scope: _Scope | None = None
    spans: list[Raw] | None = None


class _ResourceSpans(_Message):
    resource: _Attributed | None = None
    scope_spans: list[_ScopeSpans] | None = None
    in_snake_case: Raw = msgspec.field(default=Raw(), name="scope_spans")


class _Request(_Message):
    resource_spans: list[_ResourceSpans] | None = None
    in_snake_case: Raw = msgspec.field(default=Raw(), name="resource_spans")


# Not strict, since a 64-bit integer may be a string.
_decode_request = msgspec.json.Decoder(_Request, strict=False).decode
_decode_span = msgspec.json.Decoder(_Span, strict=False).decode
_NO_SCOPE, _NO_STATUS = _Scope(), _Status()


def read_json(body: bytes) -> list[tuple[Origin, Raw]]:
    """Each span, still encoded."""
    if body.count(b",") > MAX_PARTS // 2:
        raise TooMany
    spans: list[tuple[Origin, Raw]] = []
    room = MAX_SPANS
    try:
        request = _repairing(_decode_request, body) if body else _Request()
        groups = request.resource_spans or []
        # Unknown keys must be ignored, but with these every span would be lost unnoticed.
        if request.in_snake_case or any(group.in_snake_case for group in groups):
            raise BadBody("OTLP's JSON has keys in lowerCamelCase: resourceSpans, scopeSpans.")
        for group in groups:
            resource = Resource(_values(group.resource.attributes if group.resource else None))
            for scoped in group.scope_spans or ():
                room -= 1 + len(scoped.spans or ())
                if room < 0:
                    raise TooMany
                scope = scoped.scope or _NO_SCOPE
                origin = Origin(resource, scope.name or "", scope.version or "")
                spans += [(origin, span) for span in scoped.spans or ()]
    except RecursionError:
        raise BadBody("The body is nested too deeply.") from None
    except msgspec.DecodeError as error:
        raise BadBody(f"The body is not an ExportTraceServiceRequest in JSON: {error}.") from None
    return spans


def json_span(origin: Origin, encoded: Any) -> Span:
    try:
        span: _Span = _repairing(_decode_span, encoded)
        attributes = _values(span.attributes)
        events = [
            Event(event.name or "", event.time_unix_nano or 0, _values(event.attributes))
            for event in span.events or ()
        ]
        links = [
            Link(link.trace_id.lower(), link.span_id.lower(), _values(link.attributes))
            for link in span.links or ()
        ]
    except DECODE_ERRORS as error:
        raise BadSpan(f"a span is not valid: {str(error)[:200]}") from None
    status = span.status or _NO_STATUS
    return Span(
        origin,
        span.trace_id.lower(),
        span.span_id.lower(),
        (span.parent_span_id or "").lower(),
        span.name or "",
        _number(span.kind),
        span.start_time_unix_nano,
        span.end_time_unix_nano or 0,
        _number(status.code),
        status.message or "",
        attributes,
        events,
        links,
    )


def _repairing(decode: Any, data: Any) -> Any:
    """JavaScript cuts a long attribute between the halves of a surrogate pair."""
    try:
        return decode(data)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, UnicodeDecodeError):
        return decode(repair_json(bytes(data)))


def _number(enum: int | str | None) -> int:
    return enum if isinstance(enum, int) else _ENUMS.get(enum or "", 0)


def _values(pairs: list[_Pair] | None) -> Values:
    return {
        pair.key: (value := pair.value) and (value.string_value or value.int_value or _value(value))
        for pair in pairs or ()
    }


def _value(value: _Value) -> Any:
    if value.array_value is not None:
        return [_value(item) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        return _values(value.kvlist_value.values)
    return next((field for field in msgspec.structs.astuple(value) if field is not None), None)
