"""Records finished exchanges on a thread of its own, so that no call waits for parsing or disk."""

import threading
import time
from collections import deque

from modeltap import frames
from modeltap.config import Config
from modeltap.recording import Exchange, Recorder
from modeltap.recording.body import MAX_BODY
from modeltap_proxy.spool import SpoolWriter

# Recording a few calls together costs much less than waking for each. A kill loses this much.
_GATHER_SECONDS = 0.015
_MAX_WAITING_BYTES = 512 << 20
_EXCHANGE_OVERHEAD = 4096
_WRITE_BYTES = 1 << 20
_IDLE_SECONDS = 5


class Scribe:
    def __init__(self, config: Config, spool: SpoolWriter) -> None:
        self._recorder = Recorder(config)
        self._spool = spool
        self._waiting: deque[Exchange] = deque()
        # Each is written by one thread alone, so they need no lock.
        self._submitted_bytes = self._done_bytes = 0
        self._turned_away = self._turned_away_counted = 0
        self._has_work = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._run, name="scribe", daemon=True)
        self._thread.start()

    def submit(self, exchange: Exchange) -> None:
        if self._submitted_bytes - self._done_bytes > _MAX_WAITING_BYTES:
            self._turned_away += 1
            return
        self._submitted_bytes += _weight(exchange)
        self._waiting.append(exchange)
        if not self._has_work.is_set():
            self._has_work.set()

    def close(self) -> None:
        """Return once everything submitted is in the spool."""
        self._is_closing = True
        self._has_work.set()
        self._thread.join()

    def _run(self) -> None:
        while self._waiting or not self._is_closing:
            if not self._waiting:
                self._has_work.wait(_IDLE_SECONDS)
                time.sleep(_GATHER_SECONDS)
                self._has_work.clear()
            if self._spool.seal_if_due():
                self._recorder.forget()
            self._write_waiting()
        self._spool.seal()

    def _write_waiting(self) -> None:
        if turned_away := self._turned_away - self._turned_away_counted:
            self._turned_away_counted += turned_away
            self._spool.drop(turned_away, "recording cannot keep up")
        batch: list[bytes] = []
        size = 0
        while self._waiting and size < _WRITE_BYTES:
            exchange = self._waiting.popleft()
            self._done_bytes += _weight(exchange)
            if (frame := self._frame(exchange)) is not None:
                batch.append(frame)
                size += len(frame)
        # A segment must hold every piece that its records refer to.
        if batch and not self._spool.append(batch):
            self._recorder.forget()

    def _frame(self, exchange: Exchange) -> bytes | None:
        try:
            return frames.frame(self._recorder.record(exchange))
        except Exception as error:
            self._recorder.forget()
            self._spool.drop(1, f"call {exchange.span_id} raised {type(error).__name__}")
            return None


def _weight(exchange: Exchange) -> int:
    return (
        _EXCHANGE_OVERHEAD
        + min(exchange.request.size, MAX_BODY)
        + min(exchange.reply.size, MAX_BODY)
    )
