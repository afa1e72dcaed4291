"""Runs the demo: the real servers in this thread, and the made-up shop in another."""

import asyncio
import io
import os
import re
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click
from aiohttp import web

from modeltap import frames
from modeltap.client import Client, CollectorError
from modeltap.config import Config
from modeltap.config.servers import BUILT_IN_UPSTREAMS
from modeltap.errors import ModeltapError
from modeltap.network import local_url
from modeltap_cli.demo import history
from modeltap_cli.demo.apps import APPS
from modeltap_cli.demo.live import LiveTraffic
from modeltap_cli.demo.upstream import Upstream
from modeltap_cli.serving.launch import Plan, launch
from modeltap_cli.terminal import table

_HOST = "127.0.0.1"


def demo_config(upstream_url: str) -> Config:
    """Owes nothing to the user's file or environment, so it reaches no real store or provider."""
    return Config.model_validate(
        {
            "upstreams": {name: {"url": upstream_url} for name in BUILT_IN_UPSTREAMS},
            "apps": {app.name: {"checks": app.checks} for app in APPS},
        }
    )


def run_demo(parent: Path | None, port: int, console_port: int) -> None:
    with _own_folder(parent) as folder, socket.create_server((_HOST, 0)) as listener:
        config = demo_config(local_url(_HOST, listener.getsockname()[1]))
        shop = _Shop(config, listener, folder)
        click.echo(f"Making up {history.DAYS} days of traffic. This takes a few seconds.", err=True)
        # Closing the terminal must leave no folder behind either.
        signal.signal(signal.SIGHUP, lambda number, frame: signal.raise_signal(signal.SIGTERM))
        threading.Thread(target=shop.run, daemon=True).start()
        with redirect_stdout(_Banner(shop.open)):
            launch(Plan(config, Path(folder), _HOST, False, port, console_port))
        if shop.failure:
            raise shop.failure


class _Banner(io.StringIO):
    """Takes what `launch` prints once both ports serve, and passes on their URLs."""

    def __init__(self, on_ready: Callable[[str, str], None]) -> None:
        super().__init__()
        self._on_ready = on_ready

    def flush(self) -> None:
        if urls := re.findall(r"is on (http://[\d.]+:\d+)", self.getvalue()):
            self.truncate(0)
            self._on_ready(*urls)


def _own_folder(parent: Path | None) -> "tempfile.TemporaryDirectory[str]":
    """A new one, so that deleting it afterwards can cost nobody anything."""
    try:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="modeltap-demo-", dir=parent)
    except OSError as error:
        raise ModeltapError(f"Cannot use {parent} for data: {error.strerror}.") from None


class _Shop:
    def __init__(self, config: Config, listener: socket.socket, folder: str) -> None:
        self.failure: Exception | None = None
        self._config, self._listener, self._folder = config, listener, folder
        self._urls: Future[tuple[str, str]] = Future()

    def open(self, proxy_url: str, collector_url: str) -> None:
        """Nothing is sent before this: until then the ports may be a real modeltap's."""
        self._urls.set_result((proxy_url, collector_url))

    def run(self) -> None:
        try:
            asyncio.run(self._trade())
        except Exception as error:
            # A collector that is gone was stopped by Ctrl-C, or its death has been logged.
            is_gone = isinstance(error, CollectorError) and error.status is None
            self.failure = None if is_gone else error
            os.kill(os.getpid(), signal.SIGTERM)

    async def _trade(self) -> None:
        now, upstream = time.time(), Upstream()
        recorded = b"".join(map(frames.frame, history.records(self._config, now)))
        proxy_url, collector_url = self._urls.result()
        collector = Client(collector_url)
        collector.request("POST", "/api/spool", recorded, frames.MEDIA_TYPE)
        alerts = collector.post("/api/drift/check")["alerts"]
        runner = web.ServerRunner(web.Server(upstream.handle, access_log=None))
        await runner.setup()
        await web.SockSite(runner, self._listener).start()
        click.echo("\n".join(self._guide(proxy_url, collector_url, alerts)), sys.__stdout__)
        await LiveTraffic(upstream, proxy_url, collector_url).run(now)

    def _guide(self, proxy_url: str, url: str, alerts: list[dict[str, Any]]) -> list[str]:
        explained = [alert for alert in alerts if alert["state"] == "open" and alert["causes"]]
        rows = sorted(
            [a["app"], a["signal"], a["causes"][0]["dimension"], a["link"]] for a in explained
        )
        return [
            "",
            f"The demo is ready: open {url}",
            "",
            *table(["APP", "ALERT", "FIRST CAUSE", "PAGE"], rows),
            "",
            f"Live calls go through the proxy on {proxy_url} to a scripted upstream. Try:",
            f"  modeltap tail --url {url}",
            f"  modeltap alerts --url {url}",
            "",
            f"All of it is synthetic. Ctrl-C stops the demo and deletes {self._folder}.",
        ]
