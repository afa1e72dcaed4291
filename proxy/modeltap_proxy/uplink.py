"""One call's use of a connection to its upstream: writes the request and reads the reply."""

import asyncio

from aiohttp import EMPTY_PAYLOAD, ClientError, ClientOSError, HttpVersion11, StreamReader, web
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter

from modeltap.recording import Exchange
from modeltap_proxy import wire
from modeltap_proxy.failures import broke_off
from modeltap_proxy.upstreams import Upstream

UPSTREAM_ERRORS = (ClientError, HttpProcessingError, OSError)


class Uplink:
    __slots__ = ("_connection", "_upload", "has_moved", "payload", "protocol")

    def __init__(self, connection: Connection) -> None:
        assert connection.protocol is not None
        self.protocol = connection.protocol
        self.payload: StreamReader = EMPTY_PAYLOAD
        self.has_moved = True  # set by any bytes, cleared by whoever watches for idleness
        self._connection = connection
        self._upload: asyncio.Task[None] | None = None

    def send(
        self, request: web.BaseRequest, exchange: Exchange, upstream: Upstream, rest: str
    ) -> None:
        """Write the request, leaving a task to go on with it if more is still to come."""
        headers, transport = exchange.request_headers, self.protocol.transport
        if transport is None or transport.is_closing():
            raise broke_off()
        self.protocol.set_response_params(
            skip_payload=request.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_bufsize=wire.READ_BUFFER,
            max_line_size=wire.MAX_HEADER_BYTES,
            max_field_size=wire.MAX_HEADER_BYTES,
            max_headers=wire.MAX_HEADERS,
        )
        target = upstream.base_path + rest.encode(errors="surrogateescape")
        chunked = "transfer-encoding" in headers
        upgrade = wire.UPGRADE if wire.wants_websocket(request.method, headers) else b""
        head = b"%b %b HTTP/1.1\r\n%b%b%b\r\n" % (
            request.method.encode(),
            target if target[:1] not in b"?" else b"/" + target,
            upstream.own_headers,
            wire.end_to_end(request.raw_headers, headers),
            wire.CHUNKED if chunked else upgrade,
        )
        if request.content.is_eof() and not chunked:
            data = request.content.read_nowait()
            exchange.request.add(data)
            transport.writelines((head, data))
            return
        transport.write(head)
        is_waiting = headers.get("expect", "").lower() == "100-continue"
        if is_waiting and request.version >= HttpVersion11 and request.transport is not None:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._upload = asyncio.create_task(self._send_rest(request, exchange, chunked))

    async def read_head(self) -> RawResponseMessage:
        try:
            while True:
                head, self.payload = await self.protocol.read()
                self.has_moved = True
                if not 100 <= head.code < 200 or head.code == 101:
                    return head
        except UPSTREAM_ERRORS as error:
            raise broke_off(error) from None

    def buffered(self) -> bytes:
        # Once a stream has failed, its public methods withhold the bytes that came before that.
        payload = self.payload
        return payload._read_nowait(-1) if payload.exception() else payload.read_nowait()

    async def read(self) -> bytes:
        """More of the body, and nothing at its end."""
        try:
            data = await self.payload.readany()
        except UPSTREAM_ERRORS as error:
            if not (data := self.buffered()):
                raise broke_off(error) from None
        self.has_moved = True
        return data

    @property
    def was_reset(self) -> bool:
        return isinstance(self.protocol.exception(), ClientOSError)

    def time_out(self) -> None:
        self.protocol.set_exception(TimeoutError())
        self.payload.set_exception(TimeoutError())

    def release(self) -> None:
        """Give the connection back for another call, unless the reply overtook the request."""
        if self._upload is None or self._upload.done():
            self._connection.release()

    def close(self) -> None:
        if self._upload is not None:
            self._upload.cancel()
        if self._connection.protocol is not None:
            # An orderly close would first wait to send the rest of an upload.
            self.protocol.abort()
            self._connection.close()

    async def _send_rest(self, request: web.BaseRequest, exchange: Exchange, chunked: bool) -> None:
        writer = StreamWriter(self.protocol, asyncio.get_running_loop())
        keep = exchange.target.route is not None
        try:
            while data := await request.content.readany():
                if keep:
                    exchange.request.add(data)
                self.has_moved = True
                await writer.write(wire.as_chunk(data) if chunked else data)
            if chunked:
                await writer.write(wire.LAST_CHUNK)
        except (ConnectionError, ClientError):
            self.protocol.force_close()  # the upstream may have answered early, so read on
        except (web.RequestPayloadError, HttpProcessingError):
            self.protocol.force_close()
            if request.transport is not None:
                request.transport.abort()
