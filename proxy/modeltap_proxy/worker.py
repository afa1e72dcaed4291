"""One worker process: wires the relay, the scribe and the spool to a listening socket."""

import asyncio
import gc
import socket
import ssl
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from modeltap.config import Config
from modeltap.config.servers import TlsConfig
from modeltap.errors import ModeltapError
from modeltap_proxy.health import Health
from modeltap_proxy.relay import Relay
from modeltap_proxy.scribe import Scribe
from modeltap_proxy.spool import SpoolWriter, spool_folder
from modeltap_proxy.wire import MAX_HEADER_BYTES, MAX_HEADERS, READ_BUFFER

# Longer than any client's pool keeps a connection, so the client is always the one to close it.
_KEEPALIVE_SECONDS = 3630
_BACKLOG = 4096
# How long the event loop may wait for the scribe's thread to yield.
_SWITCH_SECONDS = 0.002
_FLUSH_SECONDS = 5


@asynccontextmanager
async def serving(
    config: Config,
    data_dir: Path,
    listener: socket.socket,
    *,
    worker: int,
    workers: int,
    token: str | None,
) -> AsyncIterator[None]:
    """Serves inside the block. Leaving it drains open calls and spools their records."""
    tls = _tls_context(config.proxy.tls) if config.proxy.tls else None
    folder, max_bytes = spool_folder(data_dir), int(config.proxy.spool_max_mb * 2**20)
    scribe = Scribe(config, SpoolWriter(folder, worker, max_bytes))
    relay = Relay(config, scribe, Health(folder, max_bytes, workers), token)
    server = web.Server(
        relay.handle,
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,
        keepalive_timeout=_KEEPALIVE_SECONDS,
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
        max_headers=MAX_HEADERS,
        read_bufsize=READ_BUFFER,
    )
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
    accepting = await asyncio.get_running_loop().create_server(
        server, sock=listener, backlog=_BACKLOG, ssl=tls
    )
    watcher = asyncio.create_task(relay.watch_idleness())
    try:
        yield
        accepting.close()
        await relay.drain()
        await _flush(server)
    finally:
        watcher.cancel()
        await relay.close()
        await server.shutdown(1)
        scribe.close()


def _tls_context(files: TlsConfig) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(files.cert_file, files.key_file, password="")  # never prompt
    except OSError as error:
        is_unfit = isinstance(error, ssl.SSLError)
        reason = "not a PEM certificate and its unencrypted key" if is_unfit else error.strerror
        raise ModeltapError(f"Cannot use the files of [proxy.tls]: {reason}.") from error
    return context


async def _flush(server: web.Server) -> None:
    """A slow caller's reply may be written, and yet not have left this process."""
    for _ in range(_FLUSH_SECONDS * 20):
        transports = [connection.transport for connection in server.connections]
        if not any(transport and transport.get_write_buffer_size() for transport in transports):
            return
        await asyncio.sleep(0.05)
