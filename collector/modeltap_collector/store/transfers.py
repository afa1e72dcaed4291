"""Keeps collectors from writing to a store while it is being filled, and once it has been left."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Literal

from msgspec import Struct

from modeltap.pauses import PAUSES
from modeltap_collector.store.database import Store, StoreUnavailable
from modeltap_collector.store.limits import limited_to

_LOOK_SECONDS = 1  # how long another collector on a server may take to notice
_TRUST_SECONDS = 120  # the store may also be restored behind our back
_ALWAYS_WRITABLE = re.compile(r"\s*(?:INSERT INTO )?(?:leases|proxy_reports|transfers)\b")
_is_transferring: ContextVar[bool] = ContextVar("is_transferring", default=False)


class Transfer(Struct):
    reason: Literal["restore", "move"]
    origin: str = ""


class _Row(Struct):
    reason: Literal["restore", "move", "none"] = "none"
    origin: str = ""
    written_at: datetime | None = None

    @property
    def transfer(self) -> Transfer | None:
        return None if self.reason == "none" else Transfer(self.reason, self.origin)


def _newest(store: Store) -> _Row:
    return next(iter(store.rows("SELECT * FROM transfers", type=_Row)), _Row())


def current_transfer(store: Store) -> Transfer | None:
    return _newest(store).transfer


def set_transfer(store: Store, transfer: Transfer | None) -> None:
    store.insert("transfers", [transfer or {"reason": "none"}])


@contextmanager
def transferring() -> Iterator[None]:
    """The block's own writes pass the gate."""
    token = _is_transferring.set(True)
    try:
        yield
    finally:
        _is_transferring.reset(token)


class WriteGate:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed = threading.Condition()
        self._writers = 0
        self._row = _Row()
        self._looked_at: float | None = None

    @contextmanager
    def writing(self, target: str) -> Iterator[None]:
        """`target` is a table or a statement."""
        if _is_transferring.get() or _ALWAYS_WRITABLE.match(target):
            yield
            return
        with self._changed:
            self.check()
            self._writers += 1
        try:
            yield
        finally:
            with self._changed:
                self._writers -= 1
                self._changed.notify_all()

    def check(self) -> None:
        if transfer := self._current().transfer:
            raise StoreUnavailable(PAUSES[transfer.reason])

    def check_reading(self) -> None:
        """Until a restore ends, the store holds people who were forgotten, and expired text."""
        if self._current().reason == "restore":
            raise StoreUnavailable(PAUSES["restore"])

    def changed_at(self) -> datetime | None:
        """When a transfer last began or ended, at any collector."""
        return self._current().written_at

    def _current(self) -> _Row:
        with self._changed:
            now, last = time.monotonic(), self._looked_at
            if last is None or (not self._store.embedded and now - last > _LOOK_SECONDS):
                with limited_to(None):
                    self._row, self._looked_at = _newest(self._store), now
            return self._row

    def close(self, transfer: Transfer) -> None:
        """Returns once the writes under way have ended."""
        self._set(transfer)
        with self._changed:
            self._changed.wait_for(lambda: not self._writers)
        if not self._store.embedded:
            time.sleep(2 * _LOOK_SECONDS)

    def open(self) -> None:
        self._set(None)

    def _set(self, transfer: Transfer | None) -> None:
        try:
            with transferring():
                set_transfer(self._store, transfer)
        finally:
            with self._changed:
                self._looked_at = None


class Trust:
    """How long a writer may go by its memory of which content is stored."""

    def __init__(self, gate: WriteGate) -> None:
        self._gate = gate
        self._changed_at: datetime | None = None
        self._since = time.monotonic()

    def has_lapsed(self) -> bool:
        """True once, and then it starts afresh."""
        changed_at, now = self._gate.changed_at(), time.monotonic()
        if changed_at == self._changed_at and now - self._since <= _TRUST_SECONDS:
            return False
        self._changed_at, self._since = changed_at, now
        return True

    def doubts_senders(self) -> bool:
        """Whether their memory, which is shorter than ours, may be from before a restore."""
        changed_at = self._gate.changed_at()
        return changed_at is not None and time.time() - changed_at.timestamp() < _TRUST_SECONDS
