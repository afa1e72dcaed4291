"""One worker process: wires the relay, the scribe and the spool to a listening socket."""

import asyncio
import gc
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from modeltap.config import Config
from modeltap.config.status import ConfigStatus, Prepare
from modeltap_proxy.health import Health
from modeltap_proxy.inbound import KEEPALIVE_SECONDS, Server
from modeltap_proxy.porter import Porter
from modeltap_proxy.relay import Relay
from modeltap_proxy.scribe import Recorders, Scribe
from modeltap_proxy.settings import Settings
from modeltap_proxy.spool import SpoolWriter, spool_folder

_BACKLOG = 4096
# How long the event loop may wait for the scribe's thread to yield.
_SWITCH_SECONDS = 0.0003


@asynccontextmanager
async def serving(
    config: Config,
    data_dir: Path,
    listener: socket.socket,
    *,
    worker: int,
    workers: int,
    status: ConfigStatus,
) -> AsyncIterator[Prepare]:
    """Serves inside the block. Leaving it drains open calls and spools their records."""
    settings, folder = Settings(config), spool_folder(data_dir)
    spools = [SpoolWriter(folder, worker, settings.spool_max_bytes) for _ in range(2)]
    scribe = Scribe(spools[0], Recorders(), large=Scribe(spools[1], Porter()))
    relay = Relay(settings, scribe, Health(folder, workers, status))
    server = Server(relay.handle)

    async def prepare(config: Config) -> Callable[[], None]:
        settings = await asyncio.to_thread(Settings, config)

        def put_in_force() -> None:
            relay.settings = settings
            for spool in spools:
                spool.max_bytes = settings.spool_max_bytes

        return put_in_force

    def use_newest_certificate(connection: Any, *_: object) -> None:
        connection.context = relay.settings.tls

    if settings.tls:
        settings.tls.sni_callback = use_newest_certificate
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
    accepting = await asyncio.get_running_loop().create_server(
        server,
        sock=listener,
        backlog=_BACKLOG,
        ssl=settings.tls,
        # By default, a slow caller has 30 s to read the last of a connection that we close.
        ssl_shutdown_timeout=KEEPALIVE_SECONDS if settings.tls else None,
    )
    watcher = asyncio.create_task(relay.watch_idleness(server))
    try:
        yield prepare
        accepting.close()
        await relay.drain(server)
    finally:
        watcher.cancel()
        await relay.close(server)
        scribe.close()
