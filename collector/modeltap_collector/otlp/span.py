"""A span as received, whichever encoding it came in."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from modeltap.recording.headers import label

Values = dict[str, Any]

KIND_CLIENT = 3
STATUS_ERROR = 2
# Past these a request is refused, since each part costs far more memory than its bytes.
MAX_SPANS = 200_000
MAX_PARTS = 8_000_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST = 946_684_800 * 10**9  # 2000; an earlier time was given in the wrong unit
_LATEST = 4_102_444_800 * 10**9  # 2100
_IDS = re.compile(r"(?!0{32})[0-9a-f]{32} (?!0{16})[0-9a-f]{16} (?:[0-9a-f]{16})?")


class BadBody(ValueError):
    """The request is not OTLP. The message is a sentence for its sender."""


class TooMany(ValueError):
    """The request has more spans or parts than are taken at once."""


class BadSpan(ValueError):
    """One span cannot be kept. The message says why, and never quotes the span."""


class Resource(Struct, eq=False, gc=False):
    """Hashed by identity, so that what is made of it is made once for all its spans."""

    attributes: Values


class Origin(Struct, gc=False):
    """What the spans of one instrumentation in one process share."""

    resource: Resource
    scope_name: str
    scope_version: str

    def __post_init__(self) -> None:
        self.scope_name, self.scope_version = label(self.scope_name), label(self.scope_version)


class Event(Struct, gc=False):
    name: str
    time: int  # Unix nanoseconds, as are a span's times
    attributes: Values


class Link(Struct, gc=False):
    trace_id: str
    span_id: str
    attributes: Values


class Span(Struct, gc=False):
    origin: Origin
    trace_id: str
    span_id: str
    parent_span_id: str
    name: str
    kind: int
    start: int
    end: int
    status: int
    status_message: str
    attributes: Values
    events: list[Event]
    links: list[Link]

    def __post_init__(self) -> None:
        check_place(self.trace_id, self.span_id, self.parent_span_id, self.start, self.end)
        if self.parent_span_id in ("0000000000000000", self.span_id):
            self.parent_span_id = ""

    @property
    def started_at(self) -> datetime:
        return _EPOCH + timedelta(0, 0, self.start // 1000)

    @property
    def duration_seconds(self) -> float:
        return max(self.end - self.start, 0) / 1e9


def are_ids(trace_id: str, span_id: str, parent_span_id: str = "") -> bool:
    return _IDS.fullmatch(f"{trace_id} {span_id} {parent_span_id}") is not None


def check_place(trace_id: str, span_id: str, parent_span_id: str, start: float, end: float) -> None:
    if not are_ids(trace_id, span_id, parent_span_id):
        raise BadSpan("a trace id must be 16 bytes and a span id 8, not all zero (hex in JSON)")
    if not (_EARLIEST <= start < _LATEST and _EARLIEST <= end < _LATEST):
        raise BadSpan(
            "a start and an end time must be given, in Unix nanoseconds, from 2000 to 2099"
        )
