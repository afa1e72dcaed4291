"""The one deriver: hands each stored call to every stage exactly once, and commits the counters.

A pass claims its calls in `derived_calls`, runs the stages, and then writes a checkpoint. A pass
that dies on the way is redone with the same number and the same calls, so nothing counts twice.
Where collectors share a server the leader derives, under a lock that fences off a stalled one.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Protocol

from msgspec import Struct

from modeltap.call import Call, Record
from modeltap_collector.metrics.counters import Counters, Tally
from modeltap_collector.pace import Pace
from modeltap_collector.store import Store, StoreError, StoreUnavailable, limited_to
from modeltap_collector.store.lease import Lease

log = logging.getLogger(__name__)

LATE_AFTER = timedelta(minutes=15)
BATCH_CALLS = 20_000
# A slow insert can commit behind the watermark, so recent arrivals are read again.
_OVERLAP = timedelta(seconds=30)
_RECONCILE_OVERLAP = timedelta(minutes=20)
_RECONCILE_SECONDS = 600
# The proxy's record of the same call may still come, and outranks the others.
_DUPLICATE_WAIT_SECONDS = 4
_INHERITED_SECONDS = 120
_LEADER_WAIT_SECONDS = 50  # less than a client waits
_EPOCH = datetime(1971, 1, 1, tzinfo=UTC)


class StoredCall(Call, kw_only=True):
    received_at: datetime
    preview: str = ""

    @property
    def late(self) -> bool:
        """A late call enters history but not the live counters: a backlog must page nobody."""
        age = self.received_at - self.started_at
        return age.total_seconds() - self.duration_seconds > LATE_AFTER.total_seconds()


@dataclass(frozen=True)
class Batch:
    number: int  # rows marked with this number or a later one are not committed yet
    calls: list[StoredCall]  # by start, side requests included; none when only time has passed
    now: datetime
    backlog: bool  # more calls are waiting, so it is too early to call anything overdue
    tally: Tally


class Stage(Protocol):
    def derive(self, batch: Batch) -> None: ...


class _Claim(Struct, gc=False):
    started_at: datetime
    span_id: str
    received_at: datetime
    may_give_way: int  # to a better record of the same call


class _Checkpoint(Struct, rename={"number": "pass"}):
    number: int = 0
    watermark: datetime = _EPOCH
    counters: str = ""
    name: str = "deriver"


# A pass reads too little to pay for starting more threads.
_UNCLAIMED = """
WITH arrivals AS (
    SELECT started_at, span_id, source, received_at FROM calls
    WHERE received_at >= {since:DateTime64(6)}
      AND (source = 'proxy' OR received_at <= now64(6) - toIntervalSecond({wait:UInt32}))
)
SELECT started_at, span_id, min(received_at) AS received_at, max(source != 'proxy') AS may_give_way
FROM arrivals
WHERE (started_at, span_id) NOT IN (
    SELECT started_at, span_id FROM derived_calls
    WHERE (started_at, span_id) IN (SELECT started_at, span_id FROM arrivals)
)
GROUP BY started_at, span_id ORDER BY received_at LIMIT {limit:UInt32}
SETTINGS final = 0, max_threads = 1
"""
_CLAIMED = "SELECT started_at, span_id FROM derived_calls WHERE pass = {pass:UInt64}"
_CHECKPOINT = "SELECT * FROM checkpoints WHERE name = 'deriver'"
_PROGRESS = "SELECT pass, watermark FROM checkpoints WHERE name = 'deriver'"
_CALLS = f"""
SELECT {", ".join(StoredCall.__struct_fields__)} FROM calls
WHERE (started_at, span_id) IN ({_CLAIMED} SETTINGS final = 0)
ORDER BY started_at, span_id SETTINGS max_threads = 1
"""


class Deriver:
    def __init__(self, store: Store, lease: Lease | None = None) -> None:
        self.counters = Counters()
        self._lease = lease = lease or Lease(store)
        self._resumed_in: int | None = None  # the term in which `counters` were last read
        self._inherited = Counters(), float("-inf")  # as that term found them, and when
        # Makers, because a failed pass is redone by fresh stages. They run in this order.
        self.stages: list[Callable[[], Stage]] = []
        self.stage_failures = 0
        # Hold it to know that no call but the proxy's is being claimed.
        self.claiming = lease.lock("claims")
        self._store = store
        self._lock = lease.lock("passes")
        self._interruptions = 0
        self._checkpoint: _Checkpoint | None = None
        self._running: dict[int, Stage] = {}
        self._pace = Pace()
        self._woken_at = time.monotonic()
        self._behind_since: float | None = self._woken_at
        self._reconciled_at = float("-inf")

    @property
    def lag_seconds(self) -> float:
        since = self._behind_since
        return time.monotonic() - since if since and self._lease.term else 0.0

    def committed(self) -> Counters:
        """The counters, even before the first pass after a restart or a hand-over."""
        if self._resumed_in == self._lease.term:
            return self.counters
        with suppress(StoreError):
            return Counters.restored(self._last_checkpoint().counters)
        return Counters()

    def inherited(self) -> Counters:
        """The counters as the last leader left them, if that was a moment ago."""
        counters, found_at = self._inherited
        is_recent = time.monotonic() - found_at < _INHERITED_SECONDS
        return counters if is_recent and self._resumed_in == self._lease.term else self.committed()

    def wake(self) -> None:
        """Note that a stage has work."""
        self._pace.want(self._fall_behind())

    def note_stored(self, records: Sequence[Record]) -> None:
        if all(record.call.source == "proxy" for record in records):
            self._pace.note_shipment(self._fall_behind())
        else:
            self._pace.want(self._fall_behind(), _DUPLICATE_WAIT_SECONDS)

    def _fall_behind(self) -> float:
        now = self._woken_at = time.monotonic()
        self._behind_since = self._behind_since or now
        return now

    @limited_to(None)
    def catch_up(self, now: datetime | None = None, *, wait_seconds: int = 0) -> None:
        """Derive every stored call, and let the stages see that it is `now`.

        A follower waits until the leader has done so.
        """
        if not self._lease.held:
            self._wait_for_leader()
            return
        with self._lock:
            started = time.monotonic()
            standing = self._lease.term, self._lock.interruptions
            if standing != (self._resumed_in, self._interruptions):  # others may have derived
                self._interruptions, self._checkpoint = self._lock.interruptions, None
            try:
                while self._pass(now, wait_seconds):
                    pass
            except BaseException:
                self._checkpoint = None
                raise
            self._behind_since = started if self._woken_at > started else None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No collector derives meanwhile, and the stages then start afresh from the store."""
        with self._lock:
            self._checkpoint = None
            yield

    async def run(self) -> None:
        self._pace = Pace()
        if self._resumed_in != self._lease.term:
            self._behind_since = time.monotonic()  # what a follower took was the leader's to count
        while True:
            now = time.monotonic()
            if not self._store.embedded:  # nobody wakes us for what other collectors store
                self._pace.want(now)
            if self._pace.start_if_due(now):
                self._behind_since = self._behind_since or now
                await asyncio.to_thread(self.catch_up, wait_seconds=_DUPLICATE_WAIT_SECONDS)
            await asyncio.sleep(0.25)

    def _wait_for_leader(self) -> None:
        asked_at = datetime.fromisoformat(self._store.value("SELECT now64(6)"))
        deadline = time.monotonic() + _LEADER_WAIT_SECONDS

        def wait_while(is_undone: Callable[[], object]) -> None:
            while is_undone():
                if time.monotonic() > deadline:
                    raise StoreUnavailable("The leading collector has not caught up; try again.")
                time.sleep(0.25)

        def has_unclaimed() -> bool:
            oldest = self._unclaimed(self._last_checkpoint(_PROGRESS).watermark - _OVERLAP, 0, 1)
            return any(claim.received_at <= asked_at for claim in oldest)

        wait_while(has_unclaimed)
        under_way = self._last_checkpoint(_PROGRESS).number + 1
        if self._has_claims(under_way):
            wait_while(lambda: self._last_checkpoint(_PROGRESS).number < under_way)

    def _pass(self, now: datetime | None, wait_seconds: int) -> bool:
        """Run one pass, and say whether another is needed."""
        resuming = self._checkpoint is None
        last = self._checkpoint or self._resume()
        number, watermark = last.number + 1, last.watermark
        redoing = resuming and self._has_claims(number)
        claims = [] if redoing else self._claim(number, watermark, wait_seconds)
        calls = []
        if claims or redoing:
            calls = self._store.rows(_CALLS, {"pass": number}, type=StoredCall)
        backlog = redoing or len(claims) == BATCH_CALLS
        batch = Batch(number, calls, now or datetime.now(UTC), backlog, self.counters.tally())
        self._run_stages(batch)

        watermark = max([watermark, *(claim.received_at for claim in claims)])
        state = self.counters.including(batch.tally)
        checkpoint = _Checkpoint(number, watermark, state.serialised())
        self._store.insert("checkpoints", [checkpoint])
        self._checkpoint, self.counters = checkpoint, state
        return backlog

    def _resume(self) -> _Checkpoint:
        self._running.clear()
        term, checkpoint = self._lease.term, self._last_checkpoint()
        self.counters = Counters.restored(checkpoint.counters)
        if term != self._resumed_in:
            self._inherited, self._resumed_in = (self.counters, time.monotonic()), term
        return checkpoint

    def _last_checkpoint(self, query: str = _CHECKPOINT) -> _Checkpoint:
        return next(iter(self._store.rows(query, type=_Checkpoint)), _Checkpoint())

    def _has_claims(self, number: int) -> bool:
        return bool(self._store.rows(f"{_CLAIMED} LIMIT 1", {"pass": number}))

    def _unclaimed(self, since: datetime, wait_seconds: int, limit: int) -> list[_Claim]:
        parameters = {"since": since, "wait": wait_seconds, "limit": limit}
        return self._store.rows(_UNCLAIMED, parameters, type=_Claim)

    def _claim(self, number: int, watermark: datetime, wait_seconds: int) -> list[_Claim]:
        reconciling = time.monotonic() - self._reconciled_at > _RECONCILE_SECONDS
        since = watermark - (_RECONCILE_OVERLAP if reconciling else _OVERLAP)
        claims = self._unclaimed(since, wait_seconds, BATCH_CALLS)
        rows = [{"started_at": c.started_at, "span_id": c.span_id, "pass": number} for c in claims]
        with self.claiming if any(claim.may_give_way for claim in claims) else nullcontext():
            self._store.insert("derived_calls", rows)
        if reconciling and len(claims) < BATCH_CALLS:
            self._reconciled_at = time.monotonic()
        return claims

    def _run_stages(self, batch: Batch) -> None:
        for position, make in enumerate(self.stages):
            try:
                if position not in self._running:
                    self._running[position] = make()
                self._running[position].derive(batch)
            except StoreError:
                raise
            except Exception:
                # Redoing the pass would meet the same fault, and stop every signal for good.
                log.exception("A stage failed on pass %d of the deriver.", batch.number)
                self.stage_failures += 1
                self._running.pop(position, None)
