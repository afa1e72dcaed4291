"""A worker, the collector or the judge, as a child of the supervisor.

Standard input is its line to the supervisor. When that closes, whether because the supervisor says
so or because it died, the child finishes its work and exits.
"""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from multiprocessing.connection import Connection

import uvloop
from aiohttp.http import HttpProcessingError

from modeltap import data_dir
from modeltap.config import Config
from modeltap.config.checks import PythonCheck
from modeltap.config.status import ConfigStatus, Prepare
from modeltap.errors import ModeltapError
from modeltap.user_code import forget_functions, load_function
from modeltap_cli.serving.orders import Orders, start_logging


def _service(orders: Orders, stack: ExitStack) -> AbstractAsyncContextManager[Prepare | None]:
    if orders.is_judge:
        from modeltap.client import Client
        from modeltap_cli.serving import judging

        return judging.serving(orders.config, Client(orders.collector_url, orders.collector_token))
    listener = socket.socket(fileno=orders.listener)
    if orders.worker is not None:
        from modeltap_proxy import worker

        _load_checks(orders.config)
        return worker.serving(
            orders.config,
            orders.data_dir,
            listener,
            worker=orders.worker,
            workers=orders.workers,
            status=orders.status,
        )
    stack.enter_context(data_dir.lock(orders.data_dir, "collector"))

    from modeltap_collector import server
    from modeltap_collector.collector import Collector

    collector = Collector(orders.config, orders.data_dir, orders.collector_url)
    collector.config_status = orders.status
    return server.serving(collector, listener, orders.host)


def _load_checks(config: Config) -> None:
    """Now, while the user's files are known to be sound, and not at the first call."""
    forget_functions()
    for app in (config.defaults, *config.apps.values()):
        for check in app.checks:
            if isinstance(check, PythonCheck):
                with suppress(ModeltapError):  # each call will say so
                    load_function(check.function)


async def _serve(orders: Orders, line: Connection) -> None:
    loop, inbox = asyncio.get_running_loop(), asyncio.Queue[Config | ConfigStatus | None]()

    def on_stop() -> None:
        loop.remove_reader(line.fileno())
        inbox.put_nowait(None)

    def on_message() -> None:
        try:
            inbox.put_nowait(line.recv())
        except (EOFError, OSError):
            on_stop()

    loop.add_reader(line.fileno(), on_message)
    loop.add_signal_handler(signal.SIGTERM, on_stop)
    with ExitStack() as stack:
        async with _service(orders, stack) as prepare:
            _answer(line, None)
            prepared: tuple[Config, Callable[[], None]] | None = None
            while (message := await inbox.get()) is not None:
                if isinstance(message, Config):
                    assert prepare is not None
                    try:
                        prepared = message, await prepare(message)
                        _answer(line, None)
                    except ModeltapError as error:
                        _answer(line, str(error))
                    continue
                if prepared and not message.is_refused:
                    config, put_in_force = prepared
                    await asyncio.to_thread(_load_checks, config)
                    put_in_force()
                prepared = None
                vars(orders.status).update(vars(message))
                _answer(line, None)


def _answer(line: Connection, trouble: str | None) -> None:
    with suppress(OSError):  # the supervisor has said to stop
        line.send(trouble)


def _quotes_no_request(record: logging.LogRecord) -> bool:
    """aiohttp's parse errors quote the request, keys and all."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | ConnectionError)


def main() -> None:
    # What a terminal sends reaches the supervisor too.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    line = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a user's check must not read from the line
    orders: Orders = line.recv()
    start_logging()
    logging.getLogger("aiohttp.server").addFilter(_quotes_no_request)
    try:
        uvloop.run(_serve(orders, line))
    except ModeltapError as error:
        _answer(line, str(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
