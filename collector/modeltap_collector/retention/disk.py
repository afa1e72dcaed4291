"""Stops ingest before the embedded store takes the room that the spool needs."""

import logging
import shutil
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from modeltap import figures
from modeltap.call import Record
from modeltap.pauses import PAUSES
from modeltap_collector.collector import Collector
from modeltap_collector.store import StoreUnavailable
from modeltap_collector.store.parts import active_parts

log = logging.getLogger(__name__)

_LEAST_WORK_BYTES = 1 << 30
_LEAST_RESERVE_BYTES = 32 << 20
_LOOK_SECONDS = 1
_MEASURE_SECONDS = 60  # the store's size moves the reserve little, and costs a query
_RESUME_ABOVE = 1.1  # of the reserve, so that ingest does not flap


def reserve_bytes(room: int, stored: int, largest_part: int, spool_cap: int) -> int:
    """The spool's cap and room to rewrite a part, but at most a third of what modeltap can use."""
    wanted = spool_cap + max(2 * largest_part, _LEAST_WORK_BYTES)
    return max(min(wanted, (room + stored) // 3), _LEAST_RESERVE_BYTES)


class DiskGuard:
    def __init__(self, collector: Collector) -> None:
        self.is_low = False
        self.reserve = 0
        self._collector = collector
        self._lock = threading.Lock()
        self._looked_at = self._measured_at = float("-inf")
        self._sizes = [0]

    def admit(self, records: Sequence[Record]) -> Sequence[Record]:
        self.look()
        if self.is_low:
            raise StoreUnavailable(PAUSES["disk"])
        return records

    def look(self) -> None:
        with self._lock:
            if time.monotonic() - self._looked_at < _LOOK_SECONDS:
                return
            self._looked_at = time.monotonic()
            room, was_low = self._room(), self.is_low
            spool_cap = int(self._collector.config.proxy.spool_max_mb * 2**20)
            if self._looked_at - self._measured_at > _MEASURE_SECONDS:
                self._sizes = [0, *(p.disk_bytes for p in active_parts(self._collector.store))]
                self._measured_at = self._looked_at
            self.reserve = reserve_bytes(room, sum(self._sizes), max(self._sizes), spool_cap)
            self.is_low = room < self.reserve * (_RESUME_ABOVE if was_low else 1)
        if self.is_low and not was_low:
            log.error(
                "The disk is low: %s is left, and %s is kept for the spool and for merges. New "
                "records wait in the spool until you free space or set retention.",
                *map(figures.size, (room, self.reserve)),
            )
        elif was_low and not self.is_low:
            log.warning("The disk has room again, and new records are stored.")

    def _room(self) -> int:
        """What the spool holds counts as free: only ingest can drain it."""
        data_dir = self._collector.data_dir
        self._collector.store.migrate()  # which makes the folder
        disk = data_dir / "clickhouse"
        return shutil.disk_usage(disk).free + _bytes_on(disk, data_dir / "spool")


def _bytes_on(disk: Path, folder: Path) -> int:
    total, device = 0, disk.stat().st_dev
    for file in folder.glob("*"):
        with suppress(FileNotFoundError):  # shipped meanwhile
            status = file.stat()
            total += status.st_size if status.st_dev == device else 0
    return total
