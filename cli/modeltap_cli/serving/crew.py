"""The children of one server, and how they go from one configuration to the next."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from modeltap.config import Config
from modeltap.config.status import ConfigStatus
from modeltap.errors import ModeltapError
from modeltap_cli.serving.orders import Orders
from modeltap_cli.serving.supervisor import Child, Supervisor

_PATIENCE_SECONDS = 60  # with a child at a reload, during which nothing else can load
_TEND_SECONDS = 0.5


class Crew:
    """Workers swap their settings in place, so connections, streams and tunnels stay as they are.

    The collector and the judge are started again. Its socket stays open here, so requests wait.
    """

    def __init__(self, supervisor: Supervisor, orders: Orders, *, is_proxy_open: bool) -> None:
        self._supervisor = supervisor
        self._orders = orders
        self._is_proxy_open = is_proxy_open
        self._console: int | None = None

    @property
    def workers(self) -> list[Child]:
        return [child for child in self._supervisor.children if child.orders.worker is not None]

    @property
    def judges(self) -> list[Child]:
        return [child for child in self._supervisor.children if child.orders.is_judge]

    @property
    def collectors(self) -> list[Child]:
        others = self.workers + self.judges
        return [child for child in self._supervisor.children if child not in others]

    @property
    def proxy_config(self) -> Config:
        return self._for_proxy(self._orders.config)

    def start(self, console: int | None, proxy_listeners: Sequence[int]) -> None:
        self._console = console
        if console is not None:
            self._supervisor.start(replace(self._orders, listener=console))
        common = replace(self._orders, config=self.proxy_config, workers=len(proxy_listeners))
        for number, listener in enumerate(proxy_listeners):
            self._supervisor.start(replace(common, listener=listener, worker=number))
        for child in self._supervisor.children:
            child.wait_until_ready()

    def start_judge(self) -> list[str]:
        """If one is configured and none runs. Gives the lines that say what it does."""
        if self._console is None or self.judges:
            return []
        # Only now, so that the children need not wait for it.
        from modeltap_cli.serving import judging

        has_judge, lines = judging.plan(self._orders.config)
        if has_judge:
            self._supervisor.start(replace(self._orders, is_judge=True))
        return lines

    def change(self, config: Config) -> None:
        """All take it or none: no call sees it before the collector has started with it."""
        workers = self.workers
        prepared = [worker.process for worker in workers]
        for worker in workers:
            worker.tell(self._for_proxy(config))
        self._wait_for(workers)
        orders = replace(self._orders, config=config, status=ConfigStatus(time.time()))
        if self._console is not None:
            self._restart_collector(replace(orders, listener=self._console))
        self._orders = orders
        for worker, process in zip(workers, prepared, strict=True):
            worker.orders = replace(worker.orders, config=self.proxy_config)
            if worker.process is not process:  # it died meanwhile
                worker.tell(self.proxy_config)
        self._announce()

    def note_refusal(self) -> None:
        self._orders = replace(self._orders, status=replace(self._orders.status, is_refused=True))
        self._announce()

    def _restart_collector(self, orders: Orders) -> None:
        [old] = self.collectors
        # The judge goes first, because it hands in the verdicts that it has paid for.
        for leaving in (self.judges, [old]):
            self._supervisor.stop(leaving, _PATIENCE_SECONDS)
        new = self._supervisor.start(orders)
        try:
            self._wait_for([new])
        except ModeltapError:
            self._supervisor.stop([new], 0)
            self._supervisor.start(old.orders)
            raise

    def _announce(self) -> None:
        children = self._supervisor.children
        for child in children:
            child.orders = replace(child.orders, status=self._orders.status)
            child.tell(self._orders.status)
        with suppress(ModeltapError):  # one that has died gets its orders when it is replaced
            self._wait_for(children)

    def _wait_for(self, children: Sequence[Child]) -> None:
        """Hears every child out, so that no complaint is left over for the next reload."""
        deadline, troubles = time.monotonic() + _PATIENCE_SECONDS, []
        for child in children:
            try:
                while not child.wait_until_ready(_TEND_SECONDS):
                    if time.monotonic() > deadline:
                        raise ModeltapError(f"{child.orders.role} did not answer in time.")
                    for worker in {*self.workers} - {child}:
                        worker.replace_if_dead()
            except ModeltapError as error:
                troubles.append(str(error))
        if troubles:
            raise ModeltapError(troubles[0])

    def _for_proxy(self, config: Config) -> Config:
        return config.without_tokens() if self._is_proxy_open else config
