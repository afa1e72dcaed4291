"""One call in flight: the request up, the reply down, and a copy of both."""

import asyncio
import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter

from aiohttp import (
    ClientError,
    ClientOSError,
    ClientResponseError,
    HttpVersion11,
    StreamReader,
    TCPConnector,
    web,
)
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter

from modeltap.config import AppConfig
from modeltap.dialects import DECODE_ERRORS, error_response
from modeltap.gate import REJECTION_STATUS, Gate, Rejection, gate_for
from modeltap.recording import Exchange, reading
from modeltap_proxy import wire
from modeltap_proxy.tunnel import tunnel
from modeltap_proxy.upstreams import Upstream

MAX_HEADER_BYTES = 64 << 10
MAX_HEADERS = 512
READ_BUFFER = 256 << 10
_UPSTREAM_ERRORS = (ClientError, HttpProcessingError, OSError)
_NO_BODY = (204, 304)
_HEAVY_BYTES = 1 << 20


class UpstreamFailure(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Flight:
    __slots__ = ("_connection", "_moved_at", "_payload", "_request", "caller", "exchange")

    def __init__(self, request: web.BaseRequest, exchange: Exchange) -> None:
        self.exchange = exchange
        self.caller = wire.Caller(request)
        self._request = request
        self._connection: Connection | None = None
        self._payload: StreamReader | None = None
        self._moved_at = exchange.started

    async def fly(self, pool: TCPConnector, upstream: Upstream, rest: str, app: AppConfig) -> None:
        """Relay the call. If the caller hangs up this is cancelled, which closes the upstream."""
        upload = None
        try:
            self._connection = await _connect(pool, upstream)
            protocol = self._connection.protocol
            assert protocol is not None
            upload = self._send_request(protocol, upstream, rest)
            await self._relay_reply(protocol, app)
            if upload is None or upload.done():
                self._connection.release()
        except UpstreamFailure as failure:
            self.exchange.ending = "broken"
            self.fail(failure.status, failure.code, str(failure))
        except ConnectionError:
            self.caller.keep_alive = False
        finally:
            if upload is not None:
                upload.cancel()
            if self._connection is not None and self._connection.protocol is not None:
                # An orderly close would first wait to send the rest of an upload.
                self._connection.protocol.abort()
                self._connection.close()

    def fail(self, status: int, code: str, message: str) -> None:
        """Answer with an error of our own, or cut short a reply that has begun."""
        exchange = self.exchange
        exchange.error_type, exchange.error_message = code, message
        if self.caller.started:
            self.caller.cut_short()
            return
        exchange.own_status = status
        headers, body = error_response(exchange.target.route, status, code, message)
        wire.send_own(self.caller, status, headers, body, self._id_lines())

    def time_out_if_idle(self, seconds: float) -> None:
        moved_at = max([self._moved_at, *self.exchange.reply.times[-1:]])
        protocol = self._connection and self._connection.protocol
        if protocol and not protocol.upgraded and perf_counter() - moved_at > seconds:
            if self.caller.is_behind:
                self.caller.transport.abort()
                return
            protocol.set_exception(TimeoutError())
            if self._payload is not None:
                self._payload.set_exception(TimeoutError())

    def _send_request(
        self, protocol: ResponseHandler, upstream: Upstream, rest: str
    ) -> asyncio.Task[None] | None:
        """Write the request, leaving a task to go on with it if more is still to come."""
        request, headers = self._request, self.exchange.request_headers
        protocol.set_response_params(
            skip_payload=request.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_bufsize=READ_BUFFER,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS,
        )
        target = upstream.base_path + rest.encode(errors="surrogateescape")
        chunked = "transfer-encoding" in headers
        head = b"%b %b HTTP/1.1\r\n%b%b%b\r\n" % (
            request.method.encode(),
            target if target[:1] not in b"?" else b"/" + target,
            upstream.own_headers,
            wire.end_to_end(request.raw_headers, headers),
            wire.CHUNKED if chunked else wire.UPGRADE if wire.wants_websocket(headers) else b"",
        )
        assert protocol.transport is not None
        body = request.content
        if body.is_eof() and not chunked:
            data = body.read_nowait()
            self.exchange.request.add(data)
            protocol.transport.writelines((head, data))
            return None
        protocol.transport.write(head)
        if headers.get("expect", "").lower() == "100-continue" and request.version >= HttpVersion11:
            self.caller.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return asyncio.create_task(self._upload(protocol, chunked))

    async def _upload(self, protocol: ResponseHandler, chunked: bool) -> None:
        writer = StreamWriter(protocol, asyncio.get_running_loop())
        keep = self.exchange.target.route is not None
        try:
            while data := await self._request.content.readany():
                if keep:
                    self.exchange.request.add(data)
                self._moved_at = perf_counter()
                await writer.write(wire.as_chunk(data) if chunked else data)
            if chunked:
                await writer.write(wire.LAST_CHUNK)
        except (ConnectionError, ClientError):
            protocol.force_close()  # the upstream may have answered early, so read on
        except (web.RequestPayloadError, HttpProcessingError):
            self.caller.transport.abort()

    async def _relay_reply(self, protocol: ResponseHandler, app: AppConfig) -> None:
        exchange, caller = self.exchange, self.caller
        head, payload = await _read_head(protocol)
        self._payload, self._moved_at = payload, perf_counter()
        exchange.status = head.code
        exchange.response_headers = headers = {k.lower(): v for k, v in head.headers.items()}
        gate = gate_for(exchange, app)
        has_body = head.code > 101 and head.code not in _NO_BODY and self._request.method != "HEAD"
        # An error event added to a stream would not fit a declared length.
        reframe = has_body and (bool(head.chunked) or (gate is not None and gate.is_stream))
        drop = b"content-length" if reframe and "content-length" in headers else b""
        lines = wire.end_to_end(head.raw_headers, headers, drop) + self._id_lines()
        framed = not has_body or ("content-length" in headers and not drop)
        if head.code == 101:
            caller.keep_alive = False
            caller.set_head(101, head.reason, lines + wire.UPGRADE, framed=True)
            caller.write(b"")
            await tunnel(self._request, protocol)
            return
        caller.set_head(head.code, head.reason, lines, framed=framed)
        ends_by_closing = has_body and not head.chunked and "content-length" not in headers
        if gate is None:
            await self._pass(payload, protocol if ends_by_closing else None)
        else:
            await self._pass_gated(payload, protocol if ends_by_closing else None, gate)

    async def _pass(self, payload: StreamReader, closing: ResponseHandler | None) -> None:
        caller, keep = self.caller, self._keeper()
        data = _buffered(payload)
        while True:
            if data:
                keep(data)
            if closing is None and payload.at_eof():
                break
            caller.write(data)  # headers go at once, even before any of the body
            if caller.is_behind:
                await caller.catch_up()
            if not (data := await _read_more(payload)):
                self._confirm_end(closing)
                break
        self.exchange.ending = "whole"
        caller.write(data, last=True)

    async def _pass_gated(
        self, payload: StreamReader, closing: ResponseHandler | None, gate: Gate
    ) -> None:
        exchange, caller = self.exchange, self.caller
        try:
            while data := await _read_more(payload):
                exchange.reply.add(data)
                is_heavy = not caller.started and exchange.request.size > _HEAVY_BYTES
                if (
                    passed := await asyncio.to_thread(gate.feed, data)
                    if is_heavy
                    else gate.feed(data)
                ):
                    caller.write(passed)
                    await caller.catch_up()
            self._confirm_end(closing)
            is_heavy = exchange.request.size + exchange.reply.size > _HEAVY_BYTES
            rest = await asyncio.to_thread(gate.finish) if is_heavy else gate.finish()
        except Rejection as rejection:
            exchange.ending = "rejected"
            if caller.started and (events := gate.error_events(rejection)):
                exchange.error_type, exchange.error_message = rejection.code, rejection.message
                caller.write(events, last=True)
            else:
                self.fail(REJECTION_STATUS, rejection.code, rejection.message)
        else:
            exchange.ending = "whole"
            caller.write(rest, last=True)

    def _keeper(self) -> Callable[[bytes], None]:
        """A side request's body is not kept: it may be a file, or a token."""
        return self.exchange.reply.add if self.exchange.target.route else self._note_movement

    def _note_movement(self, data: bytes) -> None:
        self._moved_at = perf_counter()

    def _confirm_end(self, closing: ResponseHandler | None) -> None:
        """Where closing is how a body ends, only its content can tell an end from a death."""
        if closing is None:
            return
        route = self.exchange.target.route
        died = isinstance(closing.exception(), ClientOSError)
        if route and not died and self.exchange.status == 200:
            with suppress(*DECODE_ERRORS):
                body = reading.reply_body(self.exchange, route.dialect)
                died = not (body.finished or body.capped)
        if died:
            raise _broke_off(ConnectionError())

    def _id_lines(self) -> bytes:
        return wire.id_lines(self.exchange.trace_id, self.exchange.span_id)


async def _connect(pool: TCPConnector, upstream: Upstream) -> Connection:
    try:
        return await pool.connect(upstream.connection_request(), [], upstream.timeout)
    except _UPSTREAM_ERRORS as error:
        message = f"modeltap could not reach {upstream.name} ({upstream.address}): {_cause(error)}."
        status = 504 if isinstance(error, TimeoutError) else 502
        raise UpstreamFailure(status, "upstream_unreachable", message) from None


async def _read_head(protocol: ResponseHandler) -> tuple[RawResponseMessage, StreamReader]:
    try:
        while True:
            head, payload = await protocol.read()
            if not 100 <= head.code < 200 or head.code == 101:
                return head, payload
    except _UPSTREAM_ERRORS as error:
        raise _broke_off(error) from None


async def _read_more(payload: StreamReader) -> bytes:
    try:
        return await payload.readany()
    except _UPSTREAM_ERRORS as error:
        if data := _buffered(payload):
            return data
        raise _broke_off(error) from None


def _buffered(payload: StreamReader) -> bytes:
    # Once a stream has failed, its public methods withhold the bytes that came before that.
    return payload._read_nowait(-1) if payload.exception() else payload.read_nowait()


def _broke_off(error: Exception) -> UpstreamFailure:
    if isinstance(error, TimeoutError):
        message = "modeltap gave up: the upstream was silent for longer than idle_timeout_seconds."
        return UpstreamFailure(504, "upstream_timeout", message)
    message = "modeltap lost the upstream's connection before the reply was complete."
    return UpstreamFailure(502, "upstream_disconnected", message)


def _cause(error: Exception) -> str:
    """In our own words, since an exception's text can hold a URL with a key or a login."""
    inner = error.__cause__ or error
    if isinstance(inner, ssl.SSLCertVerificationError):
        return f"its TLS certificate is not trusted ({inner.verify_message.rstrip('.')})"
    if isinstance(inner, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, ClientResponseError):
        return f"the outbound proxy answered {error.status}"
    if isinstance(error, TimeoutError):
        return "connecting timed out"
    if isinstance(inner, OSError) and inner.errno:
        return os.strerror(inner.errno).lower() if inner.errno > 0 else "its name did not resolve"
    return "the connection failed"
