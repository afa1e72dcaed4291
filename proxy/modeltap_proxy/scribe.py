"""Records finished exchanges on a thread of its own, so that no call waits for parsing or disk."""

import threading
import time
from collections import deque
from typing import Protocol

from modeltap import frames
from modeltap.config import Config
from modeltap.recording import Exchange, Recorder
from modeltap_proxy.porter import is_large
from modeltap_proxy.spool import SpoolWriter

# Recording a few calls together costs much less than waking for each. A kill loses this much.
_GATHER_SECONDS = 0.015
# A call that falls on this thread's core would wait for the whole batch. So while there is little
# to record, the thread gives way after each record.
_GIVE_WAY_SECONDS, _LITTLE_BYTES = 0.00001, 96 << 10
_MAX_WAITING_BYTES = 512 << 20
_OVERHEAD = 4096
_UNBUDGETED_BYTES = 768 << 10  # the rest of a copy is bounded where it is made
_WRITE_BYTES = 1 << 20
_IDLE_SECONDS = 5
_REST_SECONDS = 60


class Framer(Protocol):
    """Makes frames, each with only the content that those before it lack."""

    def frame(self, exchange: Exchange, config: Config) -> bytes: ...

    def forget(self) -> None: ...

    def rest(self) -> None:
        """There has been no work for a while, or will be no more."""


class Recorders:
    """One for each configuration, since calls that began before a reload end after it."""

    def __init__(self) -> None:
        self._by_config: dict[int, Recorder] = {}

    def frame(self, exchange: Exchange, config: Config) -> bytes:
        if (recorder := self._by_config.get(id(config))) is None:
            recorder = self._by_config[id(config)] = Recorder(config)
        return frames.frame(recorder.record(exchange))

    def forget(self) -> None:
        self._by_config.clear()

    def rest(self) -> None:
        pass


class Scribe:
    def __init__(self, spool: SpoolWriter, framer: Framer, large: "Scribe | None" = None) -> None:
        """`large` takes the exchanges that would keep the others waiting."""
        self._framer = framer
        self._large = large
        self._spool = spool
        self._waiting: deque[tuple[Exchange, Config, int]] = deque()
        # Each is written by one thread alone, so they need no lock.
        self._submitted_bytes = self._done_bytes = 0
        self._turned_away = self._turned_away_counted = 0
        self._has_work = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._run, name="scribe", daemon=True)
        self._thread.start()

    @property
    def _waiting_bytes(self) -> int:
        return self._submitted_bytes - self._done_bytes

    def submit(self, exchange: Exchange, config: Config) -> None:
        if self._waiting_bytes > _MAX_WAITING_BYTES:
            self._turned_away += 1
            return
        weight = _OVERHEAD + min(exchange.request.size + exchange.reply.size, 2 * _UNBUDGETED_BYTES)
        self._submitted_bytes += weight
        self._waiting.append((exchange, config, weight))
        if not self._has_work.is_set():
            self._has_work.set()

    def close(self) -> None:
        """Return once everything submitted is in the spool."""
        self._is_closing = True
        self._has_work.set()
        self._thread.join()
        if self._large:
            self._large.close()

    def _run(self) -> None:
        worked_at, has_more = time.monotonic(), False
        while self._waiting or not self._is_closing:
            if not has_more:
                if self._has_work.wait(_IDLE_SECONDS):
                    time.sleep(_GATHER_SECONDS)
                    self._has_work.clear()
                    worked_at = time.monotonic()
                elif time.monotonic() - worked_at > _REST_SECONDS:
                    self._framer.rest()
            if self._spool.seal_if_due():
                self._framer.forget()
            has_more = self._write_waiting()
        self._spool.seal()
        self._framer.rest()

    def _write_waiting(self) -> bool:
        """Write one batch, and say whether it had no room for all."""
        if turned_away := self._turned_away - self._turned_away_counted:
            self._turned_away_counted += turned_away
            self._spool.drop(turned_away, "recording cannot keep up")
        batch: list[bytes] = []
        size, has_time = 0, self._waiting_bytes < _LITTLE_BYTES
        while self._waiting and size < _WRITE_BYTES:
            if has_time and batch:
                time.sleep(_GIVE_WAY_SECONDS)
            exchange, config, weight = self._waiting.popleft()
            self._done_bytes += weight
            if (frame := self._frame(exchange, config)) is not None:
                batch.append(frame)
                size += len(frame)
        # A segment must hold every piece that its records refer to.
        if batch and not self._spool.append(batch):
            self._framer.forget()
        return size >= _WRITE_BYTES

    def _frame(self, exchange: Exchange, config: Config) -> bytes | None:
        try:
            if self._large and is_large(exchange):
                self._large.submit(exchange, config)
                return None
            return self._framer.frame(exchange, config)
        except Exception as error:
            self._framer.forget()
            self._spool.drop(1, f"call {exchange.span_id} raised {type(error).__name__}")
            return None
