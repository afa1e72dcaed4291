"""Runs the proxy, the collector or both until told to stop."""

import logging
import os
import resource
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import click

from modeltap import data_dir
from modeltap.client import Client
from modeltap.config import Config
from modeltap.errors import ModeltapError
from modeltap.masking import mask_text
from modeltap.network import is_loopback, local_url
from modeltap.proxy_report import ProxyReport
from modeltap_cli.running.leftovers import adopt
from modeltap_cli.serving import banner, judging
from modeltap_cli.serving.listeners import listen
from modeltap_cli.serving.orders import Orders, start_logging
from modeltap_cli.serving.supervisor import Child, Supervisor
from modeltap_proxy.shipper import Shipper
from modeltap_proxy.spool import spool_folder

log = logging.getLogger(__name__)

_LAST_SHIPMENT_SECONDS = 20
_OPEN_FILES = 65536  # each open call takes two


@dataclass(frozen=True)
class Plan:
    config: Config
    data_dir: Path
    host: str
    allow_unauthenticated: bool
    port: int | None = None  # None: no proxy
    console_port: int | None = None  # None: no collector
    workers: int = 1
    collector_url: str | None = None
    # Told the proxy's and the collector's URLs once both serve, in place of the banner.
    on_ready: Callable[[str, str], None] | None = None
    only_sender: str | None = None  # a secret, without which the collector takes no records


def launch(plan: Plan) -> None:
    if not (is_loopback(plan.host) or plan.config.token or plan.allow_unauthenticated):
        raise ModeltapError(
            f"Listening on {plan.host} would let others in: set MODELTAP_TOKEN, "
            "or pass --allow-unauthenticated."
        )
    if plan.port and plan.port == plan.console_port:
        raise ModeltapError("--port and --console-port must differ.")
    os.umask(0o077)
    _allow_many_files()
    start_logging()
    with ExitStack() as stack:
        _Launch(plan, stack).run()


class _Launch:
    def __init__(self, plan: Plan, stack: ExitStack) -> None:
        self._plan = plan
        self._proxy_sockets: list[socket.socket] = []
        self._console_sockets: list[socket.socket] = []
        if plan.port is not None:
            self._proxy_sockets = listen(plan.host, plan.port, "--port", plan.workers)
        if plan.console_port is not None:
            self._console_sockets = listen(plan.host, plan.console_port, "--console-port")
        self._folder = data_dir.private_folder(plan.data_dir.expanduser()).resolve()
        if self._proxy_sockets:
            stack.enter_context(data_dir.lock(self._folder, "proxy"))
        url = self._url(self._console_sockets) if self._console_sockets else plan.collector_url
        self._collector = Client(url, plan.only_sender or plan.config.token)
        self._proxy_token = None if plan.allow_unauthenticated else plan.config.token

    def run(self) -> None:
        plan, supervisor = self._plan, Supervisor()
        common = Orders(
            plan.config,
            self._folder,
            plan.host,
            -1,
            self._collector.url,
            only_sender=plan.only_sender,
        )
        collectors = [
            supervisor.start(replace(common, listener=listener.fileno()))
            for listener in self._console_sockets
        ]
        common = replace(common, workers=plan.workers, proxy_token=self._proxy_token)
        workers = [
            supervisor.start(replace(common, listener=listener.fileno(), worker=number))
            for number, listener in enumerate(self._proxy_sockets)
        ]
        shipper = None
        judges: list[Child] = []
        try:
            for child in supervisor.children:
                child.wait_until_ready()
            if workers:
                adopt(self._folder, self._collector.url, spool_folder(self._folder))
                shipper = Shipper(spool_folder(self._folder), self._collector, self._report())
                shipper.start()
            has_judge, judge_lines = judging.plan(plan.config) if collectors else (False, [])
            if lines := judge_lines if plan.on_ready else self._banner() + judge_lines:
                click.echo("\n".join(lines))
            if plan.on_ready:
                plan.on_ready(self._proxy_url(), self._collector.url)
            if has_judge:
                judges.append(supervisor.start(replace(common, is_judge=True)))
            supervisor.watch()
            if workers:
                log.info("Stopping once open calls have ended. Press Ctrl-C to stop now.")
        finally:
            for listener in self._proxy_sockets:
                listener.close()
            supervisor.stop(workers + judges)
            # Our copy of a dead collector's socket would keep the shipper waiting.
            for listener in self._console_sockets:
                listener.close()
            if shipper and not shipper.stop(_LAST_SHIPMENT_SECONDS):
                log.warning("Some records stay in the spool, and are sent at the next start.")
            supervisor.stop(collectors)

    def _report(self) -> ProxyReport:
        upstreams = {name: mask_text(up.url) for name, up in self._plan.config.upstreams.items()}
        url = self._proxy_url()
        return ProxyReport(socket.gethostname(), url, upstreams, bool(self._proxy_token))

    def _banner(self) -> list[str]:
        config, lines = self._plan.config, []
        if self._proxy_sockets:
            url = self._proxy_url()
            lines += banner.proxy_lines(config, url, bool(self._proxy_token))
        if self._console_sockets:
            lines.append(f"The collector is on {self._collector.url}, with /metrics and the API.")
        else:
            lines.append(f"Records go to the collector at {self._collector.url}.")
        has_store = bool(self._console_sockets)
        return lines + banner.keeping_lines(config, self._folder, has_store=has_store)

    def _proxy_url(self) -> str:
        url = self._url(self._proxy_sockets)
        return url.replace("http:", "https:", 1) if self._plan.config.proxy.tls else url

    def _url(self, sockets: list[socket.socket]) -> str:
        return local_url(self._plan.host, sockets[0].getsockname()[1])


def _allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
