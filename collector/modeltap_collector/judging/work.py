"""Hands each sampled reply to the judge once, and takes its scores."""

import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct
from pydantic import Field
from xxhash import xxh3_64_intdigest

from modeltap.call import CallFields
from modeltap.config import Config
from modeltap.config.judge import AppJudgeConfig
from modeltap.privacy.masking import mask_text
from modeltap.scores import Score
from modeltap_collector.api import ApiError, Arguments, Moment
from modeltap_collector.calls.catalog import CallKey
from modeltap_collector.calls.view import COLUMNS, CallView, add_content
from modeltap_collector.deriver import Batch
from modeltap_collector.scores.stored import write_scores
from modeltap_collector.store import KEYS_TYPE, Store, Where
from modeltap_collector.store.lease import SharedLock

MOST_FAILURES = 3
_QUEUE_LENGTH = 200
_FRESH_SECONDS = 60  # a queue older than this is drawn up anew
_LEAST_REST_SECONDS = 1.0
_REST_FACTOR = 20  # so that looking for work takes a twentieth of a core at most
_COMMIT_SECONDS = 10  # within which the deriver commits the calls that it has told us of
_FIRST_RETRY = timedelta(seconds=10)
_SAMPLE_STEPS = 1_000_000
_LOST = "The judge stopped before it gave a verdict, and is not paid twice for one reply."

_THE_CALL = "started_at = {at:DateTime64(6)} AND span_id = {span:String}"
_CONTENT = f"""
SELECT {COLUMNS}, ifNull(caller_prompt_version,
    (SELECT nullIf(any(prompt_version), '') FROM call_prompts WHERE {_THE_CALL})) AS prompt_version
FROM calls WHERE {_THE_CALL}
"""
_PLACE = f"""
SELECT trace_id, span_id, started_at, duration_seconds, app, environment, upstream, api, operation,
    outcome
FROM calls WHERE {_THE_CALL}
"""
# A tool call is the answer where nothing is meant to run it. Else it is a step towards one.
_IS_ANSWER = """
outcome IN ('complete', 'truncated', 'refused') OR outcome = 'tool_call' AND (
    parameters['tool_choice'] IN ('"tool"', '"function"')
    OR (started_at, span_id) IN (
        SELECT last_started_at, last_span_id FROM tasks
        WHERE state = 'completed' AND started_at >= {since} - INTERVAL 1 DAY))
"""
_IS_TAKEN = "(state != 'again' OR due_at > {now})"
_TAKEN_AMONG = f"""
SELECT started_at, span_id FROM judge_work WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}
    AND {_IS_TAKEN.format(now="{now:DateTime64(6)}")}
"""
_OVERDUE = """
SELECT started_at, span_id FROM judge_work
WHERE state = 'taken' AND due_at < {now:DateTime64(6)}
    AND due_at > {now:DateTime64(6)} - INTERVAL 30 DAY
"""


class Wanted(Arguments):
    app: str | None = None
    since: Moment | None = None  # None: as far back as the app's lookback_hours


class GivenScore(Arguments):
    name: str = Field(pattern=r"^judge\.", max_length=100)
    value: float | None
    reason: str | None = Field(max_length=4000)
    series: str = Field(max_length=400)


class Verdict(Arguments):
    started_at: Moment
    span_id: str
    result: str = Field(pattern=r"^[a-z_]{1,20}$")  # "scored", or the problem
    # "failed": nothing was paid, so it is worth another try. "untried": it was not even sent.
    progress: Literal["finished", "failed", "untried"] = "finished"
    scores: list[GivenScore] = []


class Work(Struct):
    call: CallView | None  # None: there is nothing to judge for now


class _Waiting(Struct):
    started_at: datetime
    span_id: str

    @property
    def key(self) -> CallKey:
        return self.started_at, self.span_id


@dataclass
class _Queue:
    keys: list[CallKey] = field(default_factory=list)  # the next is last
    stale_at: float = 0  # on the monotonic clock
    whole_at: float = 0  # when it held all the live work that there was
    rests_until: float = 0


class Desk:
    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._config = config
        self._lock = threading.Lock()
        self._handing_out = SharedLock(store, "judge_work", config.store.lease_seconds)
        self._queues: dict[tuple[str | None, datetime | None], _Queue] = {}
        self._sweep_at = 0.0
        self._news_until = 0.0  # no new work is expected after this
        self._passed_at = -math.inf
        # Time for the rules to be drawn, for the verdict, and for a server that declines a schema.
        self._lease = timedelta(
            seconds=60 + 4 * (config.judge.timeout_seconds if config.judge else 0)
        )

    def derive(self, batch: Batch) -> None:
        self._passed_at = time.monotonic()
        if any(self._config.app(app).live_judge for app in {call.app for call in batch.calls}):
            self._expect_work(_COMMIT_SECONDS)

    def take(self, wanted: Wanted) -> Work:
        if wanted.app is not None and not self._config.app(wanted.app).live_judge:
            raise ApiError(409, f"The collector's settings have no judge for the app {wanted.app}.")
        now = datetime.now(UTC)
        with self._lock:
            if time.monotonic() >= self._sweep_at:
                self._sweep_at = time.monotonic() + _FRESH_SECONDS
                self.give_up_overdue(now)
            # A queue that proves to be all taken is drawn up anew, unless it must rest.
            while keys := self._queue(wanted, now).keys:
                if call := self._hand_out(keys):
                    return Work(call)
        return Work(None)

    def finish(self, verdict: Verdict) -> None:
        """Safe to repeat."""
        key = {"at": verdict.started_at, "span": verdict.span_id}
        for call in self._store.rows(_PLACE, key, type=CallFields):
            write_scores(self._store, [(call, _score(given)) for given in verdict.scores])
            now = datetime.now(UTC)
            if verdict.progress == "finished":
                self._note(call, "done", verdict.result, now)
            elif verdict.progress == "untried":
                self._note(call, "again", verdict.result, now)
                self._expect_work(0)
            else:
                failures = self._failures(call) + 1
                state = "again" if failures < MOST_FAILURES else "done"
                wait = _FIRST_RETRY * failures**3
                self._note(call, state, verdict.result, now + wait, failures)
                self._expect_work(wait.total_seconds())

    def give_up_overdue(self, now: datetime) -> None:
        """What a dead worker had taken may have been billed, so it stays unscored."""
        lost = [GivenScore(name="judge.overall", value=None, reason=_LOST, series="")]
        for row in self._store.rows(_OVERDUE, {"now": now}, type=_Waiting):
            self.finish(
                Verdict(started_at=row.started_at, span_id=row.span_id, result="lost", scores=lost)
            )

    def _hand_out(self, keys: list[CallKey]) -> CallView | None:
        """Other queues, here or on another collector, may hold the same calls."""
        with self._handing_out:
            now = datetime.now(UTC)
            rows = self._store.rows(_TAKEN_AMONG, {"keys": keys, "now": now}, type=_Waiting)
            taken = {row.key for row in rows}
            keys[:] = [key for key in keys if key not in taken]
            while keys:
                at, span_id = keys.pop()
                for call in self._store.rows(_CONTENT, {"at": at, "span": span_id}, type=CallView):
                    add_content(self._store, [call], "full")
                    self._note(call, "taken", "", now + self._lease)
                    return call
        return None

    def _expect_work(self, seconds: float) -> None:
        self._news_until = max(self._news_until, time.monotonic() + seconds)

    def _queue(self, wanted: Wanted, now: datetime) -> _Queue:
        clock = time.monotonic()
        # An age such as "7d" is a later time with each request.
        name = wanted.app, wanted.since and wanted.since.replace(second=0, microsecond=0)
        queue = self._queues.get(name, _Queue())
        # On a server the deriver never rests, so its silence means that another collector leads.
        hears_news = self._store.embedded or clock < self._passed_at + _COMMIT_SECONDS
        is_good = bool(queue.keys) or (hears_news and queue.whole_at > self._news_until)
        if (is_good and clock < queue.stale_at) or clock < queue.rests_until:
            return queue
        keys = self._waiting(wanted, now)[::-1]
        rest = max(_LEAST_REST_SECONDS, _REST_FACTOR * (time.monotonic() - clock))
        may_rest = wanted.since is None and len(keys) < _QUEUE_LENGTH
        self._queues = {
            n: q for n, q in self._queues.items() if clock < max(q.stale_at, q.rests_until)
        }
        queue = self._queues[name] = _Queue(keys, clock + _FRESH_SECONDS)
        if may_rest:
            queue.whole_at, queue.rests_until = clock, clock + rest
        return queue

    def _waiting(self, wanted: Wanted, now: datetime) -> list[CallKey]:
        """The newest answers, of sampled conversations, that nobody has taken."""
        where, samples, starts = Where(), [], []
        for is_app, settings in self._judged(wanted, where):
            starts.append(wanted.since or now - timedelta(hours=settings.lookback_hours))
            samples.append(
                f"({is_app} AND started_at >= {where.bind(starts[-1], 'DateTime64(6)')} AND "
                f"xxHash64(conversation_id) % {_SAMPLE_STEPS} < {settings.sample * _SAMPLE_STEPS})"
            )
        if not samples:
            return []
        since = where.bind(min(starts), "DateTime64(6)")
        is_recent = f"started_at >= {since}"
        query = f"""
            SELECT started_at, span_id FROM calls
            WHERE {is_recent} AND content_kept AND operation NOT IN ('side', 'embeddings')
                AND ({_IS_ANSWER.format(since=since)})
                AND (started_at, span_id) IN (
                    SELECT started_at, span_id FROM call_links
                    WHERE {is_recent} AND NOT helper AND ({" OR ".join(samples)})
                        AND first_pass <= (SELECT max(pass) FROM checkpoints))
                AND (started_at, span_id) NOT IN (
                    SELECT started_at, span_id FROM judge_work WHERE {is_recent}
                        AND {_IS_TAKEN.format(now=where.bind(now, "DateTime64(6)"))})
            ORDER BY started_at DESC, span_id DESC LIMIT {_QUEUE_LENGTH}"""
        return [row.key for row in self._store.rows(query, where.parameters, type=_Waiting)]

    def _judged(self, wanted: Wanted, where: Where) -> Iterator[tuple[str, AppJudgeConfig]]:
        """An SQL condition on the app, with the settings for the apps that meet it."""
        names = list(self._config.apps) if wanted.app is None else [wanted.app]
        for name in names:
            if settings := self._config.app(name).live_judge:
                yield f"app = {where.bind(name)}", settings
        if wanted.app is None and (settings := self._config.defaults.live_judge):
            yield f"NOT has({where.bind(names, 'Array(String)')}, app)", settings

    def _failures(self, call: CallFields) -> int:
        query = f"SELECT max(failures) FROM judge_work WHERE {_THE_CALL}"
        return int(self._store.value(query, {"at": call.started_at, "span": call.span_id}))

    def _note(
        self,
        call: CallFields,
        state: str,
        result: str,
        due_at: datetime,
        failures: int | None = None,
    ) -> None:
        if failures is None:
            failures = 0 if state == "done" else self._failures(call)
        row = {"started_at": call.started_at, "span_id": call.span_id, "app": call.app}
        row |= {"state": state, "result": result, "due_at": due_at, "failures": failures}
        if state == "done":  # first, since it may be repeated
            call_hash = xxh3_64_intdigest(call.span_id.encode())
            done = {"app": call.app, "result": result, "call": call_hash}
            self._store.insert("judge_results", [done])
        self._store.insert("judge_work", [row])


def _score(given: GivenScore) -> Score:
    return Score(
        name=given.name,
        value=given.value,
        status="unscored" if given.value is None else "scored",
        reason=given.reason and mask_text(given.reason),
        source="judge",
        series=given.series,
    )
