"""Reads OTLP's protobuf encoding, one span at a time so that memory stays near the body's size."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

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

# Every nested message opens with one of these bytes, so their count bounds what parsing allocates.
_MESSAGE_TAGS = bytes(
    field << 3 | 2 | more for field in (1, 2, 4, 5, 6, 9, 11, 13) for more in (0, 0x80)
)
_FIXED_SIZES = {1: 8, 5: 4}


def read_protobuf(body: bytes) -> list[tuple[Origin, memoryview]]:
    """Each span, still encoded."""
    if len(body) > MAX_PARTS and len(body) - len(body.translate(None, _MESSAGE_TAGS)) > MAX_PARTS:
        raise TooMany
    spans: list[tuple[Origin, memoryview]] = []
    fields = _Fields()
    try:
        for resource_spans in fields.of(memoryview(body), 1)[0]:
            resources, scopes = fields.of(resource_spans, 1, 2)
            described = resource_pb2.Resource.FromString(b"".join(resources))
            resource = Resource(_values(described.attributes))
            for scope_spans in scopes:
                heads, encoded = fields.of(scope_spans, 1, 2)
                scope = InstrumentationScope.FromString(b"".join(heads))
                origin = Origin(resource, scope.name, scope.version)
                spans += [(origin, span) for span in encoded]
    except (DecodeError, IndexError):
        raise BadBody("The body is not an ExportTraceServiceRequest in protobuf.") from None
    return spans


def protobuf_span(origin: Origin, encoded: Any) -> Span:
    try:
        span = trace_pb2.Span.FromString(encoded)
    except DecodeError:
        raise BadSpan("a span is damaged, nested too deeply, or not UTF-8") from None
    status, events, links = span.status, span.events, span.links
    return Span(
        origin,
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.name,
        span.kind,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        status.code,
        status.message,
        _values(span.attributes),
        [Event(e.name, e.time_unix_nano, _values(e.attributes)) for e in events] if events else [],
        [Link(k.trace_id.hex(), k.span_id.hex(), _values(k.attributes)) for k in links]
        if links
        else [],
    )


class _Fields:
    """Cuts messages into their fields without parsing those, up to a number of fields in all."""

    def __init__(self) -> None:
        self._room = MAX_SPANS

    def of(self, data: memoryview, *numbers: int) -> list[list[memoryview]]:
        found: dict[int, list[memoryview]] = {number: [] for number in numbers}
        position = 0
        while position < len(data):
            self._room -= 1
            if self._room < 0:
                raise TooMany
            tag, position = _varint(data, position)
            if tag < 8 or tag & 7 not in (0, 1, 2, 5):
                raise DecodeError
            if tag & 7 == 0:
                position = _varint(data, position)[1]
            elif tag & 7 == 2:
                size, start = _varint(data, position)
                position = start + size
                if tag >> 3 in found:
                    found[tag >> 3].append(data[start:position])
            else:
                position += _FIXED_SIZES[tag & 7]
        if position > len(data):
            raise DecodeError
        return list(found.values())


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[position]) >= 0x80:
        value |= (byte & 0x7F) << shift
        position += 1
        shift += 7
        if shift > 63:
            raise DecodeError
    return value | byte << shift, position + 1


def _values(pairs: Iterable[KeyValue]) -> Values:
    return {pair.key: (v := pair.value).string_value or v.int_value or _value(v) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _values(value.kvlist_value.values)
    return kind and getattr(value, kind)
