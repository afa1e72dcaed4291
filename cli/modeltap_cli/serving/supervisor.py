"""Keeps child processes running, and stops them in order."""

import logging
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType

from modeltap.config import Config
from modeltap.config.status import ConfigStatus
from modeltap.errors import ModeltapError
from modeltap_cli.serving.orders import Orders

log = logging.getLogger(__name__)

_RESTART_SECONDS = 1  # between starts of one child, so that a crash loop stays cheap
_TICK_SECONDS = 0.5
# Some terminals send SIGHUP first, and close a moment later.
_HANG_UP_SECONDS = 10
# glibc would hand each large body's memory back to the kernel, and fault it in for the next.
_WORKER_MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(32 << 20), "MALLOC_MMAP_THRESHOLD_": str(4 << 20)}
# It would also keep a heap for each of the collector's threads, and 100 MB of free space in them.
_COLLECTOR_MALLOC = {"MALLOC_ARENA_MAX": "1"}
# numpy would spin a thread on every core of the machine after each small product.
_ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


class Child:
    def __init__(self, orders: Orders) -> None:
        self.orders = orders  # what a replacement starts with
        self._start()

    def _start(self) -> None:
        self._started_at = time.monotonic()
        self._line, far_end = multiprocessing.Pipe()
        self._unanswered = 0
        malloc = _COLLECTOR_MALLOC if self.orders.worker is None else _WORKER_MALLOC
        with far_end:
            self.process = subprocess.Popen(
                # -P: a file in the working directory must not pass for a module.
                [sys.executable, "-P", "-m", f"{__package__}.child", self.orders.role.lower()],
                stdin=far_end.fileno(),
                stdout=2,  # a user's check may print, and standard output is not ours to spoil
                pass_fds=[] if self.orders.is_judge else [self.orders.listener],
                env=_ONE_BLAS_THREAD | malloc | dict(os.environ),
            )
        self.tell(self.orders)

    def tell(self, message: Orders | Config | ConfigStatus) -> None:
        self._unanswered += 1
        with suppress(OSError):
            self._line.send(message)

    def wait_until_ready(self, seconds: float | None = None) -> bool:
        """Whether it has done all that it was told, in that time. Raises what it could not do."""
        while self._unanswered:
            if not self._line.poll(seconds):
                return False
            self._unanswered -= 1
            try:
                trouble = self._line.recv()
            except (EOFError, OSError):
                self._unanswered, trouble = 0, f"{self.orders.role} ended unexpectedly."
            if trouble:
                raise ModeltapError(trouble)
        return True

    def replace_if_dead(self) -> None:
        if self.process.poll() is None or time.monotonic() - self._started_at < _RESTART_SECONDS:
            return
        said = ""
        try:
            self.wait_until_ready(0)
        except ModeltapError as error:
            said = str(error)
        log.error(
            "%s exited with status %d and is being replaced. %s",
            self.orders.role,
            self.process.returncode,
            said,
        )
        self._line.close()
        self._start()

    def ask_to_stop(self) -> None:
        self._line.close()

    @property
    def is_leaving(self) -> bool:
        return self._line.closed


class Supervisor:
    """SIGTERM, Ctrl-C or a closed terminal stops it. A second Ctrl-C does not wait for calls."""

    def __init__(self, *, hears_sighup: bool) -> None:
        self.children: list[Child] = []
        self.is_stopping = False
        self.is_hurried = False
        self.was_asked_to_reload = False
        self._hung_up_at = float("-inf")
        # nohup asks for a process to outlive its terminal.
        self._needs_terminal = _has_terminal() and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
        self._wakeups, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_stop)
        if hears_sighup:
            signal.signal(signal.SIGHUP, self._on_sighup)

    def start(self, orders: Orders) -> Child:
        self.children.append(Child(orders))
        return self.children[-1]

    def tend(self) -> None:
        """Wait a moment or for a signal, and replace the children that have died."""
        if select.select([self._wakeups], [], [], _TICK_SECONDS)[0]:
            os.read(self._wakeups, 1024)
        is_after_sighup = time.monotonic() - self._hung_up_at < _HANG_UP_SECONDS
        if is_after_sighup and self._needs_terminal and not _has_terminal():
            self.is_stopping = True
        for child in self.children:
            if not (self.is_stopping or child.is_leaving):
                child.replace_if_dead()

    def stop(self, children: Sequence[Child], seconds: float = float("inf")) -> None:
        """Those that take longer are killed."""
        deadline = time.monotonic() + seconds
        for child in children:
            child.ask_to_stop()
        for child in list(children):
            while child.process.poll() is None:
                if time.monotonic() > deadline:
                    child.process.kill()
                self.tend()
            self.children.remove(child)

    def _on_sighup(self, number: int, frame: FrameType | None) -> None:
        self.was_asked_to_reload, self._hung_up_at = True, time.monotonic()

    def _on_stop(self, number: int, frame: FrameType | None) -> None:
        if self.is_stopping and number == signal.SIGINT:
            self.is_hurried = True
            for child in self.children:
                child.process.kill()
        self.is_stopping = True


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
