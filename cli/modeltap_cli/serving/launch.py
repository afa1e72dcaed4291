"""Runs the proxy, the collector or both until told to stop."""

import logging
import os
import resource
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import click

from modeltap import data_dir
from modeltap.client import Client
from modeltap.config import Config
from modeltap.config.status import ConfigStatus
from modeltap.errors import ModeltapError
from modeltap.network import is_loopback, local_url
from modeltap.privacy.masking import mask_text
from modeltap.proxy_report import ProxyReport
from modeltap.tokens import PROXY_ROLES, Tokens, pinned, with_own_token
from modeltap_cli.running.leftovers import adopt
from modeltap_cli.serving import banner, changes
from modeltap_cli.serving.crew import Crew
from modeltap_cli.serving.listeners import listen
from modeltap_cli.serving.orders import Orders, start_logging
from modeltap_cli.serving.source import Source
from modeltap_cli.serving.supervisor import Supervisor
from modeltap_proxy.shipper import Shipper
from modeltap_proxy.spool import segment_sizes, spool_folder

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
    collector_token_file: Path | None = None
    ship_seconds: float = 0
    source: Source | None = None  # where `config` came from; None: it cannot change
    # Told the proxy's and the collector's URLs once both serve, in place of the banner.
    on_ready: Callable[[str, str], None] | None = None


def launch(plan: Plan) -> None:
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
        self._config = plan.config
        self._own_token = secrets.token_hex()  # for the shipper and the judge beside a collector
        checked = self._checked(plan.config)
        self._proxy_sockets: list[socket.socket] = []
        self._console_sockets: list[socket.socket] = []
        if plan.port is not None:
            self._proxy_sockets = listen(plan.host, plan.port, "--port", plan.workers)
        if plan.console_port is not None:
            self._console_sockets = listen(plan.host, plan.console_port, "--console-port")
        self._folder = data_dir.private_folder(plan.data_dir.expanduser()).resolve()
        if self._proxy_sockets:
            stack.enter_context(data_dir.lock(self._folder, "proxy"))
        self._collector = self._client(plan.config)
        self._shipper: Shipper | None = None
        self._supervisor = Supervisor(hears_sighup=plan.source is not None)
        orders = Orders(checked, self._folder, plan.host, -1, self._collector.url)
        orders = replace(orders, collector_token=self._own_token, status=ConfigStatus(time.time()))
        self._crew = Crew(self._supervisor, orders, is_proxy_open=plan.allow_unauthenticated)

    def run(self) -> None:
        supervisor, source = self._supervisor, self._plan.source
        try:
            self._start()
            while not supervisor.is_stopping:
                is_asked, supervisor.was_asked_to_reload = supervisor.was_asked_to_reload, False
                if source and (is_asked or source.has_changed()):
                    self._reload(source, is_asked=is_asked)
                supervisor.tend()
            if self._proxy_sockets:
                log.info("Stopping once open calls have ended. Press Ctrl-C to stop now.")
        finally:
            self._stop()

    def _start(self) -> None:
        console = self._console_sockets[0].fileno() if self._console_sockets else None
        self._crew.start(console, [listener.fileno() for listener in self._proxy_sockets])
        if self._proxy_sockets:
            adopt(self._folder, self._collector.url, spool_folder(self._folder))
            self._shipper = Shipper(spool_folder(self._folder), self._collector, self._report())
            self._shipper.start()
        on_ready = self._plan.on_ready
        if lines := ([] if on_ready else self._banner()) + self._crew.start_judge():
            click.echo("\n".join(lines))
        if on_ready:
            on_ready(self._proxy_url(), self._collector.url)

    def _reload(self, source: Source, *, is_asked: bool) -> None:
        has_proxy, has_store = bool(self._proxy_sockets), bool(self._console_sockets)
        try:
            config = source.load()
            changes.refuse_fixed(self._config, config, has_proxy=has_proxy, has_store=has_store)
            if not (is_asked or source.is_whole):
                changes.refuse_if_cut_short(self._config, config)
            collector = self._client(config)
            self._crew.change(self._checked(config))
        except Exception as error:
            self._crew.note_refusal()
            if self._shipper:
                self._shipper.report = self._report(config_refused=True)
            is_foreseen = isinstance(error, ModeltapError)
            log.error("The old settings stay in force. %s", error, exc_info=not is_foreseen)
        else:
            self._config, self._collector = config, collector
            if self._shipper:
                self._shipper.collector, self._shipper.report = self._collector, self._report()
            log.info("The new settings are in force. %s", self._keeping())
        for line in self._crew.start_judge():
            log.info("%s", line)

    def _stop(self) -> None:
        supervisor, crew = self._supervisor, self._crew
        supervisor.is_stopping = True
        for listener in self._proxy_sockets:
            listener.close()
        supervisor.stop(crew.workers + crew.judges)
        # Our copy of a dead collector's socket would keep the shipper waiting.
        for listener in self._console_sockets:
            listener.close()
        if self._shipper and not self._ship_the_rest(self._shipper):
            log.warning("Some records stay in the spool, and are sent at the next start.")
        supervisor.stop(crew.collectors)

    def _ship_the_rest(self, shipper: Shipper) -> bool:
        """It goes on retrying for `ship_seconds`, and then makes one last try."""
        spool, seconds = spool_folder(self._folder), self._plan.ship_seconds
        deadline = time.monotonic() + seconds
        if seconds and segment_sizes(spool):
            log.info("Waiting up to %d s for the collector to take the spool.", seconds)
        while segment_sizes(spool) and time.monotonic() < deadline:
            if self._supervisor.is_hurried:
                break
            self._supervisor.tend()
        return shipper.stop(_LAST_SHIPMENT_SECONDS)

    def _checked(self, config: Config) -> Config:
        """What the children are given."""
        plan = self._plan
        if not (is_loopback(plan.host) or config.has_tokens or plan.allow_unauthenticated):
            raise ModeltapError(
                f"Listening on {plan.host} would let others in: set MODELTAP_TOKEN, "
                "add [tokens.NAME] (see docs/access.md), or pass --allow-unauthenticated."
            )
        if plan.console_port is not None:
            return with_own_token(pinned(config), self._own_token)
        return config if plan.allow_unauthenticated else pinned(config, required=PROXY_ROLES)

    def _client(self, config: Config) -> Client:
        if self._console_sockets:
            return Client(self._url(self._console_sockets), self._own_token)
        file = self._plan.collector_token_file
        return Client(self._plan.collector_url, _token_in(file) if file else config.token)

    def _needs_token(self) -> bool:
        return "call" not in Tokens(self._crew.proxy_config, required=()).grant("").roles

    def _report(self, *, config_refused: bool = False) -> ProxyReport:
        upstreams = {name: mask_text(up.url) for name, up in self._config.upstreams.items()}
        machine, url, needs_token = socket.gethostname(), self._proxy_url(), self._needs_token()
        return ProxyReport(machine, url, upstreams, needs_token, config_refused=config_refused)

    def _banner(self) -> list[str]:
        config, lines = self._config, []
        if self._proxy_sockets:
            url = self._proxy_url()
            lines += banner.proxy_lines(config, url, self._needs_token())
        if self._console_sockets:
            lines.append(f"The pages are on {self._collector.url}, with /metrics and the API.")
        else:
            lines.append(f"Records go to the collector at {self._collector.url}.")
        return [*lines, self._keeping()]

    def _keeping(self) -> str:
        has_store = bool(self._console_sockets)
        return banner.keeping_line(self._config, self._folder, has_store=has_store)

    def _proxy_url(self) -> str:
        url = self._url(self._proxy_sockets)
        return url.replace("http:", "https:", 1) if self._config.proxy.tls else url

    def _url(self, sockets: list[socket.socket]) -> str:
        return local_url(self._plan.host, sockets[0].getsockname()[1])


def _token_in(file: Path) -> str:
    try:
        token = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise ModeltapError(f"Cannot read --collector-token-file: {error.strerror}.") from None
    if not (token and token.isascii() and token.isprintable()):
        raise ModeltapError("--collector-token-file must hold one line of ASCII text.")
    return token


def _allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
