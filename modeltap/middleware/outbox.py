"""Keeps what is ready for the collector, in order, until the collector has it.

Requests come from the OTLP exporter's encoder but not through its client, which adds the headers
of OTEL_EXPORTER_OTLP_HEADERS whatever the endpoint, and gives up on a batch after ten seconds.
"""

import threading
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Literal

from google.protobuf.message import DecodeError
from opentelemetry import context
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from modeltap.client import Client, CollectorError
from modeltap.config import load_config
from modeltap.errors import ModeltapError
from modeltap.middleware.safety import harmless, log
from modeltap.middleware.settings import positive

Kind = Literal["spans", "feedback"]

MAX_BYTES = 64 << 20
_BATCH_BYTES = 2 << 20
_HURRIED_SECONDS = 0.2
_QUIET_SECONDS = 10
_MAX_FAULTS = 10
_ROUTES: dict[Kind, tuple[str, str]] = {
    "spans": ("/v1/traces", "application/x-protobuf"),
    "feedback": ("/api/feedback", "application/json"),
}


@dataclass(slots=True)
class Parcel:
    kind: Kind
    data: bytes
    count: int = 1
    has_calls: bool = False
    begins_run: bool = False  # from here on, no call needs the content of an earlier parcel


@dataclass
class Flush:
    is_patient: bool  # False: give up as soon as the collector fails to answer
    done: threading.Event = field(default_factory=threading.Event)
    delivered: bool = False
    goal: dict[Kind, int] = field(default_factory=dict)


class Outbox:
    def __init__(self) -> None:
        self.has_delivered = False
        self.needs_new_run = False
        self._delay = positive("OTEL_BSP_SCHEDULE_DELAY", 1000) / 1000
        self.batch_size = positive("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 2048)
        self._max_items = positive("OTEL_BSP_MAX_QUEUE_SIZE", 100_000)
        self._lock = threading.Lock()
        self._waiting: dict[Kind, deque[Parcel]] = {kind: deque() for kind in _ROUTES}
        self._taken: Counter[Kind] = Counter()
        self._settled: Counter[Kind] = Counter()
        self._bytes = self._items = 0
        self._flushes: list[Flush] = []
        self._has_work, self._hurry = threading.Event(), threading.Event()
        self._run_so_far: list[Parcel] = []
        self._was_away = False
        self._faults = 0
        self._dropped: Counter[str] = Counter()
        self._dropped_in_all = 0
        self._reported_at = float("-inf")
        self._failing_since: float | None = None
        self._has_complained = False

    @property
    def backlog(self) -> int:
        return self._items

    def add(self, parcel: Parcel) -> bool:
        with self._lock:
            fits = self._bytes < MAX_BYTES and self._items < self._max_items
            if fits:
                self._waiting[parcel.kind].append(parcel)
                self._taken[parcel.kind] += 1
                self._bytes += len(parcel.data)
                self._items += parcel.count
        if not fits:
            self.drop(parcel.count, f"{parcel.kind}, as the queue for the collector is full")
        elif self._failing_since is None and (
            self._bytes > _BATCH_BYTES or self._items >= min(self.batch_size, self._max_items / 2)
        ):
            self._hurry.set()
        self._has_work.set()
        return fits

    def flush(self, request: Flush) -> None:
        with self._lock:
            request.goal = dict(self._taken)
            self._flushes.append(request)
        self._hurry.set()
        self._has_work.set()

    def drop(self, count: int, what: str) -> None:
        with self._lock:
            self._dropped[what] += count
        self.report_drops()

    def report_drops(self, *, at_once: bool = False) -> None:
        with self._lock:
            is_due = at_once or time.monotonic() - self._reported_at > _QUIET_SECONDS
            if not (self._dropped and is_due):
                return
            dropped, self._dropped = self._dropped, Counter()
            self._dropped_in_all += dropped.total()
            self._reported_at = time.monotonic()
        losses = "; ".join(f"{count} {what}" for what, count in dropped.items())
        log.warning("modeltap dropped %s (%d so far).", losses, self._dropped_in_all)

    def run(self) -> None:
        # As OpenTelemetry's own exporters do, so that these requests are not traced.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        token = None
        with suppress(ModeltapError):
            token = load_config().token
        while True:
            if not (self._items or self._dropped):
                self._has_work.wait()
            self._has_work.clear()
            self._hurry.wait(_HURRIED_SECONDS if self._flushes else self._delay)
            self._hurry.clear()
            asked = list(self._flushes)
            with harmless:
                self._deliver(Client(token=token))
            self._answer(asked)
            self.report_drops()

    def _deliver(self, collector: Client) -> None:
        try:
            # Calls go first, so that feedback finds them.
            for kind, goal in [(kind, self._taken[kind]) for kind in _ROUTES]:
                while self._settled[kind] < goal:
                    batch = self._next_batch(kind)
                    self._repeat_run_if_needed(collector, batch)
                    self._send(collector, batch)
                    self._settle(batch)
        except CollectorError as error:
            self._was_away = True
            self._failing_since = self._failing_since or time.monotonic()
            is_lasting = time.monotonic() - self._failing_since > _QUIET_SECONDS
            if (is_lasting or error.status in (401, 403)) and not self._has_complained:
                log.warning("modeltap's records wait in memory. %s", error)
                self._has_complained = True
        else:
            self._failing_since, self._has_complained = None, False

    def _next_batch(self, kind: Kind) -> list[Parcel]:
        size = items = 0

        def fits(parcel: Parcel) -> bool:
            nonlocal size, items
            is_first = not items
            size, items = size + len(parcel.data), items + parcel.count
            return is_first or (size <= _BATCH_BYTES and items <= self.batch_size)

        with self._lock:
            waiting = islice(self._waiting[kind], 1 if kind == "feedback" else None)
            return list(takewhile(fits, waiting))

    def _repeat_run_if_needed(self, collector: Client, batch: list[Parcel]) -> None:
        """A collector may come back without the content that these calls lean on."""
        first = next((parcel for parcel in batch if parcel.has_calls), None)
        if self._was_away and first:
            for parcel in () if first.begins_run else self._run_so_far:
                self._send(collector, [parcel])
            self._was_away = False

    def _send(self, collector: Client, batch: list[Parcel]) -> None:
        """Raises if it is worth trying again."""
        kind = batch[0].kind
        path, media_type = _ROUTES[kind]
        # Protobuf messages of one repeated field can simply be joined.
        body = b"".join([parcel.data for parcel in batch])
        try:
            answer = collector.request("POST", path, body, media_type)
        except CollectorError as error:
            if error.status == 413 and len(batch) > 1:  # an ingress may take less than we send
                self._send(collector, batch[: len(batch) // 2])
                self._send(collector, batch[len(batch) // 2 :])
                return
            if not self._is_final(kind, error.status):
                raise
            refused, reason = sum(parcel.count for parcel in batch), str(error)
        else:
            self.has_delivered = True
            refused, reason = _refusals(answer) if kind == "spans" else (0, "")
        if refused:
            self.needs_new_run = True
            self.drop(refused, f"{kind}, which the collector refused: {reason}".rstrip(".: "))

    def _is_final(self, kind: Kind, status: int | None) -> bool:
        # A batch that keeps making the collector fail must not hold up the rest for ever.
        self._faults += status == 500
        is_unknown_id = kind == "feedback" and status == 404
        return status in (400, 413) or is_unknown_id or self._faults > _MAX_FAULTS

    def _settle(self, batch: list[Parcel]) -> None:
        self._faults = 0
        with self._lock:
            for parcel in batch:
                self._waiting[parcel.kind].popleft()
                self._settled[parcel.kind] += 1
                self._bytes -= len(parcel.data)
                self._items -= parcel.count
                if parcel.begins_run:
                    self._run_so_far = []
                if parcel.has_calls:
                    self._run_so_far.append(parcel)

    def _answer(self, asked: list[Flush]) -> None:
        for request in asked:
            request.delivered = all(self._settled[k] >= n for k, n in request.goal.items())
            if request.delivered or not request.is_patient:
                request.done.set()
        with self._lock:
            self._flushes = [request for request in self._flushes if not request.done.is_set()]


def _refusals(answer: bytes) -> tuple[int, str]:
    try:
        partial = ExportTraceServiceResponse.FromString(answer).partial_success
    except DecodeError:
        return 0, ""
    return partial.rejected_spans, partial.error_message
