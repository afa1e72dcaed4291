"""The spool: a folder of append-only segments, each written and locked by one worker."""

import logging
import mmap
import os
import struct
import threading
import time
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from modeltap import frames
from modeltap.data_dir import private_folder, try_lock

log = logging.getLogger(__name__)

SUFFIX = ".spool"
MAX_WORKERS = 256
_SEGMENT_BYTES = 32 << 20
_SEGMENT_SECONDS = 300
_RECOUNT_SECONDS = 0.5
_COMPLAINT_SECONDS = 10
_SLOT = struct.Struct("<Q")
_COUNTING_DROPS = threading.Lock()  # a worker writes on two threads


def spool_folder(data_dir: Path) -> Path:
    return private_folder(data_dir / "spool")


def segment_sizes(folder: Path) -> dict[str, int]:
    """By name, which sorts oldest first."""
    sizes = {}
    for name in sorted(os.listdir(folder)):  # noqa: PTH208
        if name.endswith(SUFFIX):
            with suppress(FileNotFoundError):
                sizes[name] = (folder / name).stat().st_size
    return sizes


def opened_at(name: str) -> float:
    """A segment is named after that Unix time."""
    nanoseconds = name.partition("-")[0]
    return int(nanoseconds) / 1e9 if nanoseconds.isdecimal() else 0


class Ledger:
    """Figures that the proxy's processes share, in a mapped file so that a full disk spares them.

    Each slot has one writer: a worker's holds its drops, and the last two are the shipper's.
    """

    _BACKLOG_SINCE = MAX_WORKERS
    _SEAL_REQUESTS = MAX_WORKERS + 1

    def __init__(self, folder: Path) -> None:
        size = (MAX_WORKERS + 2) * _SLOT.size
        with (folder / "ledger").open("a+b") as file:
            if file.tell() < size:
                file.write(bytes(size - file.tell()))
                file.flush()
            self._map = mmap.mmap(file.fileno(), size)

    @property
    def dropped(self) -> int:
        return sum(map(self._get, range(MAX_WORKERS)))

    def add_drops(self, worker: int, count: int) -> None:
        with _COUNTING_DROPS:
            _SLOT.pack_into(self._map, worker * _SLOT.size, self._get(worker) + count)

    @property
    def backlog_seconds(self) -> float:
        since = self._get(self._BACKLOG_SINCE)
        return max(time.time() - since, 0) if since else 0

    def set_backlog_since(self, moment: float | None) -> None:
        _SLOT.pack_into(self._map, self._BACKLOG_SINCE * _SLOT.size, int(moment or 0))

    @property
    def seal_requests(self) -> int:
        return self._get(self._SEAL_REQUESTS)

    def request_seal(self) -> None:
        """Have every worker end the segment that it has open."""
        _SLOT.pack_into(self._map, self._SEAL_REQUESTS * _SLOT.size, self.seal_requests + 1)

    def _get(self, slot: int) -> int:
        return int(_SLOT.unpack_from(self._map, slot * _SLOT.size)[0])


class SpoolWriter:
    def __init__(self, folder: Path, worker: int, max_bytes: int) -> None:
        self._folder = folder
        self._worker = worker
        self.max_bytes = max_bytes
        self._ledger = Ledger(folder)
        self._descriptor: int | None = None
        self._segment_size = 0
        self._opened_at = 0.0
        self._seal_requests = 0  # as they were when the segment was opened
        self._spool_size = 0
        self._counted_at = self._complained_at = float("-inf")

    def append(self, batch: Sequence[bytes]) -> bool:
        """Write whole frames. False: some were dropped, and the next go to a new segment."""
        ends = list(accumulate(map(len, batch)))
        fitting, reason = bisect_right(ends, self._room()), "the spool is full"
        data, written = memoryview(b"".join(batch[:fitting])), 0
        try:
            while written < len(data):
                written += self._write(data[written:])
        except OSError as error:
            # The shipper may have sent the whole frames already, so only a cut one goes.
            fitting = bisect_right(ends, written)
            reason = f"the spool cannot be written ({error.strerror})"
            self._take_back(written - (ends[fitting - 1] if fitting else 0))
        if fitting < len(batch):
            self.seal()  # so that the shipper can free its space
            self.drop(len(batch) - fitting, reason)
        return fitting == len(batch)

    def drop(self, count: int, reason: str) -> None:
        self._ledger.add_drops(self._worker, count)
        if time.monotonic() - self._complained_at > _COMPLAINT_SECONDS:
            self._complained_at = time.monotonic()
            log.error(
                "Records are being dropped (%d so far): %s. Calls are still relayed.",
                self._ledger.dropped,
                reason,
            )

    def seal_if_due(self) -> bool:
        # Shipped bytes go only with their whole segment, so it must be small beside the cap.
        is_due = self._descriptor is not None and (
            self._segment_size > min(_SEGMENT_BYTES, self.max_bytes / 16)
            or time.monotonic() - self._opened_at > _SEGMENT_SECONDS
            or self._ledger.seal_requests != self._seal_requests
        )
        if is_due:
            self.seal()
        return is_due

    def seal(self) -> None:
        """Closing gives up the lock, which tells the shipper that nothing more will come."""
        if self._descriptor is not None:
            with suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None

    def _room(self) -> int:
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            with suppress(OSError):
                self._spool_size = sum(segment_sizes(self._folder).values())
            self._counted_at = time.monotonic()
        return self.max_bytes - self._spool_size

    def _write(self, data: memoryview) -> int:
        size = os.write(self._open() if self._descriptor is None else self._descriptor, data)
        self._segment_size += size
        self._spool_size += size
        return size

    def _take_back(self, size: int) -> None:
        if size and self._descriptor is not None:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._segment_size - size)

    def _open(self) -> int:
        self._seal_requests = self._ledger.seal_requests
        # It gets its real name only once locked, or the shipper could take it for finished.
        draft = self._folder / f"worker-{threading.get_native_id()}.new"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_CLOEXEC, 0o600)
        try:
            try_lock(descriptor)
            os.write(descriptor, frames.HEADER)
            draft.rename(self._folder / f"{time.time_ns()}-{self._worker}{SUFFIX}")
        except OSError:
            os.close(descriptor)
            raise
        self._descriptor, self._segment_size = descriptor, len(frames.HEADER)
        self._opened_at = time.monotonic()
        return descriptor
