"""Callers' connections: aiohttp reads their requests, and each goes straight to the relay."""

import asyncio
import fcntl
import logging
import termios
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError, RawRequestMessage

from modeltap_proxy import wire
from modeltap_proxy.caller import Caller

log = logging.getLogger(__name__)

Handler = Callable[[Caller], Awaitable[None]]

# Longer than any client's pool keeps a connection, so the client is always the one to close it.
KEEPALIVE_SECONDS = 3630
HEAD_SECONDS = 60
_LINGER_SECONDS = 10
_CLOSING_SECONDS = 1  # an idle TLS client does not answer a close until its next call
_UNREADABLE = b"modeltap could not read this as an HTTP request."
_BAD_REQUEST = b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (
    len(_UNREADABLE),
    _UNREADABLE,
)


class Line(wire.Unpaused, web.RequestHandler):
    """One connection. aiohttp's own loop makes a task, a request and a writer for every call."""

    def __init__(self, server: "Server", handle: Handler) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
            keepalive_timeout=0,  # `close_if_stale` needs no timers
            max_line_size=wire.MAX_HEADER_BYTES,
            max_field_size=wire.MAX_HEADER_BYTES,
            max_headers=wire.MAX_HEADERS,
            read_bufsize=wire.READ_BUFFER,
        )
        self._handle = handle
        self._body: StreamReader | None = None  # of the request in hand
        self._wire: asyncio.Transport | None = None  # `transport`, but also while it closes
        self._idle_since = self._loop.time()
        self._head_since: float | None = None

    @property
    def is_idle(self) -> bool:
        return self._body is None and not self._messages

    @property
    def is_sending(self) -> bool:
        """Whether the caller has yet to receive bytes. TLS hides those that wait beneath it."""
        if self._wire is None:
            return False
        queued = bytearray(4)
        with suppress(OSError, TypeError, ValueError):  # not Linux, or the socket has just gone
            fcntl.ioctl(self._wire.get_extra_info("socket"), termios.TIOCOUTQ, queued)
        return any(queued) or self._wire.get_write_buffer_size() > 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._wire = self.transport

    def data_received(self, data: bytes) -> None:
        web.RequestHandler.data_received(self, data)
        if not self._messages:
            if self._body is None and self._head_since is None:
                self._head_since = self._loop.time()
        elif not isinstance(self._messages[-1][0], RawRequestMessage):
            # aiohttp would leave the reader of a body with broken chunking waiting.
            for body in (self._body, *(body for _, body in self._messages)):
                if body is not None and not body.is_eof():
                    body.set_exception(HttpProcessingError())

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self._messages.clear()
        self._wire = None

    def close_if_stale(self) -> None:
        now = self._loop.time()
        is_stalled = self._head_since is not None and now - self._head_since > HEAD_SECONDS
        if self.is_idle and (is_stalled or now - self._idle_since > KEEPALIVE_SECONDS):
            self.force_close()

    async def start(self) -> None:
        try:
            while self.transport is not None:
                if not self._messages:
                    self._waiter = self._loop.create_future()
                    await self._waiter
                    continue
                message, body = self._next()
                if not isinstance(message, RawRequestMessage):
                    self.transport.write(_BAD_REQUEST)
                    break
                caller = Caller(self, self.transport, message, body)
                self._body, self._head_since = body, None
                await self._handle(caller)
                if not caller.keep_alive:
                    await _linger(body)
                    break
                self._body, self._idle_since = None, self._loop.time()
                if self._upgraded and not self._messages:
                    self._decline_upgrade()
        except Exception as error:
            log.error("A call failed in the proxy: %s.", type(error).__name__, exc_info=True)
        finally:
            self.force_close()

    def _next(self) -> tuple[object, StreamReader]:
        assert self._parser is not None
        message = self._messages.popleft()
        self._parser.message_consumed()
        if self._buffer_paused and len(self._messages) <= self._msg_queue_resume_size:
            self._resume_reading_if_drained()
        return message

    def _decline_upgrade(self) -> None:
        """The parser stopped at a request for a WebSocket, and HTTP goes on after all."""
        assert self._parser is not None
        self._parser.set_upgraded(False)
        tail, self._message_tail, self._upgraded = self._message_tail, b"", False
        if tail:
            self.data_received(tail)
        if self._buffer_paused:
            self._resume_reading_if_drained()


async def _linger(body: StreamReader) -> None:
    """Closing on an unread upload would reset the connection, and lose the caller its answer."""
    await asyncio.sleep(0)  # the cancelled upload is still the body's reader until it has run
    with suppress(TimeoutError, HttpProcessingError, web.RequestPayloadError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while not body.is_eof():
                await body.readany()


class Server(web.Server):
    def __init__(self, handle: Handler) -> None:
        super().__init__(handle, handler_cancellation=True)  # type: ignore[arg-type]
        self._handle = handle

    def __call__(self) -> Line:
        return Line(self, self._handle)

    @property
    def lines(self) -> list[Line]:
        return [line for line in self.connections if isinstance(line, Line)]

    async def close_lines(self) -> None:
        """No call begins from now on."""
        deadline = time.monotonic() + _CLOSING_SECONDS
        while self.connections and time.monotonic() < deadline:
            for line in self.lines:  # again and again, as a TLS handshake may yet end
                line.force_close()
            await asyncio.sleep(0.01)
