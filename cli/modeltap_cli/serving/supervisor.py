"""Keeps child processes running, and stops them in order."""

import logging
import os
import pickle
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType

from modeltap.errors import ModeltapError
from modeltap_cli.serving.orders import READY, Orders

log = logging.getLogger(__name__)

_RESTART_SECONDS = 1  # between starts of one child, so that a crash loop stays cheap
# glibc would hand each large body's memory back to the kernel, and fault it in for the next.
_WORKER_MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(32 << 20), "MALLOC_MMAP_THRESHOLD_": str(4 << 20)}


class Child:
    def __init__(self, orders: Orders) -> None:
        self.orders = orders
        self._start()

    def _start(self) -> None:
        self._started_at = time.monotonic()
        self.process = subprocess.Popen(
            # -P: a file in the working directory must not pass for a module.
            [sys.executable, "-P", "-m", "modeltap_cli.serving.child", self.orders.role.lower()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[] if self.orders.is_judge else [self.orders.listener],
            bufsize=0,
            env=None if self.orders.worker is None else _WORKER_MALLOC | dict(os.environ),
        )
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):
            self.process.stdin.write(pickle.dumps(self.orders))

    def wait_until_ready(self) -> None:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if line != READY:
            raise ModeltapError(line.decode().strip() or f"{self.orders.role} failed to start.")

    def replace_if_dead(self) -> None:
        if self.process.poll() is None or time.monotonic() - self._started_at < _RESTART_SECONDS:
            return
        said = self.process.communicate()[0].removeprefix(READY).decode().strip()
        log.error(
            "%s exited with status %d and is being replaced. %s",
            self.orders.role,
            self.process.returncode,
            said,
        )
        self._start()

    def ask_to_stop(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.close()


class Supervisor:
    """SIGTERM or Ctrl-C ends `watch`. A second Ctrl-C does not wait for open calls."""

    def __init__(self) -> None:
        self.children: list[Child] = []
        self._is_stopping = False
        self._wakeups, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def start(self, orders: Orders) -> Child:
        self.children.append(Child(orders))
        return self.children[-1]

    def watch(self) -> None:
        while not self._is_stopping:
            for child in self.children:
                child.replace_if_dead()
            if select.select([self._wakeups], [], [], _RESTART_SECONDS)[0]:
                os.read(self._wakeups, 1024)

    def stop(self, children: Sequence[Child]) -> None:
        for child in children:
            child.ask_to_stop()
        for child in children:
            child.process.wait()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._is_stopping and number == signal.SIGINT:
            for child in self.children:
                child.process.kill()
        self._is_stopping = True
