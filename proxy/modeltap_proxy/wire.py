"""HTTP/1.1 heads and framing, made from the raw bytes of the other side's."""

import socket
import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus

from aiohttp import HttpVersion11, web
from aiohttp.abc import AbstractStreamWriter

RawHeaders = Iterable[tuple[bytes, bytes]]

MAX_HEADER_BYTES = 64 << 10
MAX_HEADERS = 512
READ_BUFFER = 256 << 10

LAST_CHUNK = b"0\r\n\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade host expect".split()
)
_OWN_PREFIX = b"x-modeltap-"


def end_to_end(raw: RawHeaders, headers: Mapping[str, str], also_drop: bytes = b"") -> bytes:
    """The header lines that travel on, in their own order and letter case."""
    dropped = _HOP_BY_HOP
    named = headers.get("connection", "keep-alive")
    if also_drop or named != "keep-alive":
        listed = named.lower().encode(errors="replace").replace(b" ", b"").split(b",")
        # Dropping the length on a caller's word would let its body pose as another request.
        dropped = dropped.union(listed).difference([b"content-length"]).union([also_drop])
    return b"".join(
        [
            b"%b: %b\r\n" % header
            for header in raw
            if (name := header[0].lower()) not in dropped and not name.startswith(_OWN_PREFIX)
        ]
    )


def as_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


class _AlreadySent(web.StreamResponse):
    """What the handler returns to aiohttp after writing the reply itself."""

    def __init__(self, *, keep_alive: bool) -> None:
        super().__init__()
        self._stays_open = keep_alive

    @property
    def keep_alive(self) -> bool:
        return self._stays_open

    async def prepare(self, request: web.BaseRequest) -> AbstractStreamWriter | None:
        return None

    async def write_eof(self, data: bytes = b"") -> None:
        return None


_KEEP, _CLOSE = _AlreadySent(keep_alive=True), _AlreadySent(keep_alive=False)


class Caller:
    """Writes one reply. aiohttp's own responses would add headers that the upstream never sent."""

    __slots__ = ("_chunked", "_head", "_request", "keep_alive", "started", "transport")

    def __init__(self, request: web.BaseRequest) -> None:
        if request.transport is None:
            raise ConnectionResetError
        self.transport = request.transport
        self.keep_alive = request.keep_alive
        self.started = False
        self._request = request
        self._head = b""
        self._chunked = False

    def set_head(self, status: int, reason: str, lines: bytes, *, framed: bool) -> None:
        """It goes out with the first write. `framed`: the lines tell where the body ends."""
        is_modern = self._request.version >= HttpVersion11
        self._chunked = is_modern and not framed
        # A caller that is answered early may drop the rest of its body, and its next request
        # would be read as that.
        self.keep_alive = self.keep_alive and is_modern and self._request.content.is_eof()
        self._head = b"HTTP/1.1 %d %b\r\n%b%b%b\r\n" % (
            status,
            reason.encode(errors="surrogateescape"),
            lines,
            CHUNKED if self._chunked else b"",
            b"" if self.keep_alive or status == 101 else b"Connection: close\r\n",
        )

    def write(self, data: bytes, *, last: bool = False) -> None:
        if self._chunked:
            data = (as_chunk(data) if data else b"") + (LAST_CHUNK if last else b"")
        if not self.started:
            data, self.started = self._head + data, True
        if self.transport.is_closing():
            raise ConnectionResetError
        self.transport.write(data)

    @property
    def method(self) -> str:
        return self._request.method

    @property
    def is_behind(self) -> bool:
        return self._request.protocol.writing_paused

    async def catch_up(self) -> None:
        await self._request.writer.drain()

    def cut_short(self) -> None:
        """Close so that the caller cannot take what it has for the whole reply."""
        self.keep_alive = False
        if self._request.version < HttpVersion11:
            self.abort()

    def abort(self) -> None:
        """Reset the connection, since an orderly close is how an HTTP/1.0 body ends."""
        if not self.transport.is_closing():
            connection = self.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    @property
    def response(self) -> web.StreamResponse:
        return _KEEP if self.keep_alive else _CLOSE


def wants_websocket(method: str, headers: Mapping[str, str]) -> bool:
    return method == "GET" and headers.get("upgrade", "").lower() == "websocket"


def id_lines(trace_id: str, span_id: str) -> bytes:
    return f"x-modeltap-trace-id: {trace_id}\r\nx-modeltap-span-id: {span_id}\r\n".encode()


def send_own(
    caller: Caller, status: int, headers: Mapping[str, str], body: bytes, more_lines: bytes = b""
) -> None:
    """A reply of the proxy's own making."""
    headers = {**headers, "content-length": str(len(body))}
    if 400 <= status < 500:
        headers["x-should-retry"] = "false"
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()
    caller.set_head(status, HTTPStatus(status).phrase, lines + more_lines, framed=True)
    with suppress(ConnectionError):
        caller.write(b"" if caller.method == "HEAD" else body, last=True)
