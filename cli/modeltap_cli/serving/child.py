"""A worker, the collector or the judge, as a child of the supervisor.

Its orders come on standard input, which then stays open: when that closes, whether because the
supervisor says so or because it died, the child finishes its work and exits.
"""

import asyncio
import gc
import logging
import os
import pickle
import signal
import socket
import sys
from contextlib import AbstractAsyncContextManager, ExitStack

import uvloop
from aiohttp.http import HttpProcessingError

from modeltap import data_dir
from modeltap.errors import ModeltapError
from modeltap_cli.serving.orders import READY, Orders, start_logging

# Calls make many objects and few cycles, so the default of 700 would mostly find nothing.
_GC_ALLOCATIONS = 20_000


def _service(orders: Orders, stack: ExitStack) -> AbstractAsyncContextManager[None]:
    if orders.is_judge:
        from modeltap_cli.serving import judging

        return judging.serving(orders.config, orders.collector_url)
    listener = socket.socket(fileno=orders.listener)
    if orders.worker is not None:
        from modeltap_proxy import worker

        return worker.serving(
            orders.config,
            orders.data_dir,
            listener,
            worker=orders.worker,
            workers=orders.workers,
            token=orders.proxy_token,
        )
    stack.enter_context(data_dir.lock(orders.data_dir, "collector"))

    from modeltap_collector import server
    from modeltap_collector.collector import Collector

    collector = Collector(orders.config, orders.data_dir, orders.collector_url, orders.only_sender)
    return server.serving(collector, listener, orders.host)


async def _serve(orders: Orders, report: int) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_stop() -> None:
        loop.remove_reader(sys.stdin.fileno())
        stop.set()

    loop.add_reader(sys.stdin.fileno(), on_stop)
    loop.add_signal_handler(signal.SIGTERM, on_stop)
    with ExitStack() as stack:
        async with _service(orders, stack):
            os.write(report, READY)
            await stop.wait()


def _quotes_no_request(record: logging.LogRecord) -> bool:
    """aiohttp's parse errors quote the request, keys and all."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | ConnectionError)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too
    # Standard output is the line to the supervisor, and nothing else may write to it.
    report = os.dup(1)
    os.dup2(2, 1)
    orders: Orders = pickle.load(sys.stdin.buffer)
    start_logging()
    gc.set_threshold(_GC_ALLOCATIONS)
    logging.getLogger("aiohttp.server").addFilter(_quotes_no_request)
    try:
        uvloop.run(_serve(orders, report))
    except ModeltapError as error:
        os.write(report, f"{error}\n".encode())
        sys.exit(1)


if __name__ == "__main__":
    main()
