"""Server-sent events."""

from io import BytesIO

import msgspec

from modeltap.dialects.base import Json
from modeltap.dialects.errors import error_event

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def is_sse(content_type: str) -> bool:
    return "text/event-stream" in content_type.lower()


def encode_event(data: Json, name: str | None = None) -> bytes:
    head = b"event: %b\n" % name.encode() if name else b""
    return b"%bdata: %b\n\n" % (head, msgspec.json.encode(data))


class SseFraming:
    """Gives the data of each event. Every API repeats an event's name in its data."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._has_begun = False

    @property
    def pending(self) -> int:
        return len(self._rest)

    def feed(self, data: bytes) -> list[bytes]:
        rest = self._rest
        if not rest and data.endswith(b"\n\n"):
            return self._read(data)
        # Only new bytes are searched, so a long line costs the same however it is cut.
        start = max(len(rest) - 1, 0)
        rest += data if rest else data.lstrip(b"\r\n")
        end = rest.rfind(b"\n\n", start)
        if rest.find(b"\r", start) >= 0:
            end = max(end, rest.rfind(b"\n\r", start), rest.rfind(b"\r\r", start))
        if end < 0:
            return []
        self._rest = rest[end + 2 :].lstrip(b"\r\n")
        return self._read(bytes(memoryview(rest)[: end + 2]))

    def end(self) -> list[bytes]:
        rest, self._rest = self._rest, bytearray()
        return self._read(bytes(rest) + b"\n\n")

    def _read(self, events: bytes) -> list[bytes]:
        if not self._has_begun and (events := events.lstrip(b"\r\n")):
            events, self._has_begun = events.removeprefix(_BYTE_ORDER_MARK), True
        return _payloads(events)


def _payloads(events: bytes) -> list[bytes]:
    if b"\r" in events:
        events = events.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    payloads = []
    data: list[bytes] = []
    failed = bare = False
    for line in BytesIO(events):
        if line == b"\n":
            if data:
                payload = b"".join(data)
                payloads.append(error_event(payload) if failed else payload)
                data = []
            failed = bare = False
        elif line[:5] == b"data:":
            data.append(line[5:])
        elif line[:6] == b"event:":
            failed = line[6:].strip() == b"error"
        elif bare or (line[:1] == b"{" and not data):
            # Gemini reports a failure in mid-stream as plain JSON, outside any field.
            bare = True
            data.append(line)
    return payloads
