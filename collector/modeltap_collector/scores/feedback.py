"""`POST /api/feedback`: an outcome that only the application knows, kept as a score.

Feedback often arrives before its call, or before the last call of its task. So it is stored as
given and looked at again at growing intervals, and its score moves if a later call turns up.
"""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from msgspec import Struct
from pydantic import Field, StringConstraints

from modeltap.call import CallFields
from modeltap.privacy.content_policy import strictest_in
from modeltap.privacy.masking import mask_text
from modeltap.privacy.personal_masking import Masker
from modeltap.scores import JUDGE_PREFIX, Score
from modeltap_collector.api import ApiError, Arguments
from modeltap_collector.calls.catalog import CallKey, normal_id
from modeltap_collector.collector import Collector
from modeltap_collector.scores.stored import write_scores
from modeltap_collector.store import KEYS_TYPE, limited_to, visible_apps

MAX_WAITING = 10_000
WAIT_FOR_ANY_CALL = timedelta(days=1)
WAIT_FOR_LATER_CALLS = timedelta(minutes=5)
_FIRST_LOOK = timedelta(seconds=1.5)
_CLOCK_SKEW = timedelta(seconds=5)
_LOOKS_AT_ONCE = 10
_APART = "feedback."
_NEVER = datetime.max.replace(tzinfo=UTC)


class NewFeedback(Arguments):
    id: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    value: float = Field(ge=-1e15, le=1e15)  # true is 1 and false is 0
    note: str | None = Field(None, max_length=4000)


class Receipt(Struct):
    status: Literal["attached", "waiting"]
    span_id: str | None


class _Row(Struct):
    id: str
    name: str
    value: float
    note: str | None
    given_at: datetime
    apps: list[str]  # whose calls it may score; empty for any
    started_at: datetime | None = None  # with `span_id`, the call that holds the score
    span_id: str | None = None
    due_at: datetime | None = None  # when to look for its calls again


class _Given(Struct):
    id: str
    note: str | None


_ROWS = f"SELECT {', '.join(_Row.__struct_fields__)} FROM feedback"
_OF_KEY = "id = {id:String} AND name = {name:String} AND apps = {apps:Array(String)}"
_OF_CALL = "span_id = {span:String} AND started_at = {at:DateTime64(6)}"
_AS_SCORE = f"source = 'feedback' AND name IN ({{name:String}}, '{_APART}' || {{name:String}})"
# What a conversation went on to say after the feedback is not what the feedback was about.
_FINAL_CALL = f"""
SELECT {", ".join(CallFields.__struct_fields__)} FROM calls
WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}
ORDER BY operation = 'side', operation = 'embeddings', started_at > {{until:DateTime64(6)}},
    started_at DESC, span_id
LIMIT 1
"""


class Feedback:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._store = collector.store
        self._lock = collector.lease.lock("feedback")
        # Until its call is found, nobody knows what may be kept of it.
        self._strictest = strictest_in(collector.config)
        self._as_given: dict[tuple[str, str, datetime], _Given] = {}
        self._due_at = datetime.now(UTC)  # an earlier run may have left some waiting

    def add(self, given: NewFeedback, now: datetime) -> Receipt:
        """Feedback replaces the earlier one with the same id and name."""
        note = mask_text(given.note) if given.note else None
        apps = sorted(visible_apps() or ())
        row = _Row(normal_id(given.id), mask_text(given.name), given.value, note, now, apps)
        with self._lock, limited_to(None):
            self._hold_back(row)
            key = {"id": row.id, "name": row.name, "apps": apps}
            for earlier in self._store.rows(f"{_ROWS} WHERE {_OF_KEY}", key, type=_Row):
                row.started_at, row.span_id = earlier.started_at, earlier.span_id
            call = self._final_call(row)
            if call is None and self._collector.gate.knows_id(row.id):
                return Receipt("waiting", None)  # its call was erased, and its note may quote it
            if call is None:
                self._require_room()
            self._place(row, call, now, is_new=True)
        return Receipt("attached", call.span_id) if call else Receipt("waiting", None)

    def look_again(self, now: datetime) -> None:
        """Place some of the feedback that is due."""
        query = f"{_ROWS} WHERE due_at <= {{now:DateTime64(6)}} ORDER BY due_at LIMIT {{n:UInt32}}"
        with self._lock:
            for row in self._store.rows(query, {"now": now, "n": _LOOKS_AT_ONCE}, type=_Row):
                self._place(row, self._final_call(row), now, is_new=False)
            self._find_due()

    async def run(self) -> None:
        while True:
            if not self._store.embedded:  # it may have been given to another collector
                await asyncio.to_thread(self._find_due)
            if (now := datetime.now(UTC)) >= self._due_at:
                await asyncio.to_thread(self.look_again, now)
            await asyncio.sleep(0.02 if now >= self._due_at else 1)

    def _find_due(self) -> None:
        soonest = self._store.value("SELECT min(due_at) FROM feedback")
        self._due_at = datetime.fromisoformat(soonest) if soonest else _NEVER

    def _hold_back(self, row: _Row) -> None:
        """Move to memory what some app would not have on disk."""
        if self._strictest.is_verbatim:
            return
        given = _Given(row.id, row.note)
        row.note = row.note if self._strictest.keeps_all else None
        if masker := self._strictest.masker:
            row.id, row.name = masker.identifier(row.id), masker.text(row.name)
            row.note = row.note and masker.text(row.note)
        self._as_given[row.id, row.name, row.given_at] = given
        if len(self._as_given) > 2 * MAX_WAITING:
            del self._as_given[next(iter(self._as_given))]

    def _given(self, row: _Row) -> _Given:
        return self._as_given.get((row.id, row.name, row.given_at)) or _Given(row.id, row.note)

    def _note_for(self, call: CallFields, row: _Row) -> str | None:
        policy, note = self._collector.config.app(call.app).policy, self._given(row).note
        if not note or call.not_sampled or not (policy.keeps_all or call.content_kept):
            return None
        masker = policy.masker or (Masker() if call.masks_personal_data else None)
        return masker.text(note) if masker else note

    def _place(self, row: _Row, call: CallFields | None, now: datetime, *, is_new: bool) -> None:
        held = (row.started_at, row.span_id) if row.started_at and row.span_id else None
        has_moved = call is not None and held != (call.started_at, call.span_id)
        if call and (is_new or has_moved):
            if held and has_moved:
                self._withdraw(row, held)
            row.note = self._note_for(call, row)
            self._score(call, row)
            row.started_at, row.span_id = call.started_at, call.span_id
        age = now - row.given_at
        names_one_call = call and row.id in (call.span_id, call.response_id, call.request_id)
        # The proxy's record of a call may still replace the one that came over OTLP.
        is_settled = names_one_call and call and call.source != "otlp"
        if is_settled or age > (WAIT_FOR_LATER_CALLS if call else WAIT_FOR_ANY_CALL):
            row.due_at = None
            self._as_given.pop((row.id, row.name, row.given_at), None)
        else:
            row.due_at = now + max(_FIRST_LOOK, age * (2 if call else 0.5))
            self._due_at = min(self._due_at, row.due_at)
        self._store.insert("feedback", [row])

    def _withdraw(self, row: _Row, key: CallKey) -> None:
        """Take the score off a call, giving back any that the call had under another id."""
        parameters = {"id": row.id, "name": row.name, "at": key[0], "span": key[1]}
        alike = "name = {name:String} AND id != {id:String}"
        query = f"{_ROWS} WHERE {_OF_CALL} AND {alike} ORDER BY given_at DESC LIMIT 1"
        others = self._store.rows(query, parameters, type=_Row)
        if others and (call := self._last_of([key], row.given_at)):
            self._score(call, others[0])
        else:
            query = f"DELETE FROM scores WHERE {_OF_CALL} AND {_AS_SCORE}"
            self._store.execute(query, parameters)

    def _score(self, call: CallFields, row: _Row) -> None:
        # A score replaces the one of its name, and feedback must not undo a check or the judge.
        checks = self._collector.config.app(call.app).checks
        is_taken = row.name.startswith(JUDGE_PREFIX) or any(c.name == row.name for c in checks)
        name = _APART * is_taken + row.name
        score = Score(name=name, value=row.value, reason=row.note, source="feedback")
        write_scores(self._store, [(call, score)])

    def _final_call(self, row: _Row) -> CallFields | None:
        with limited_to(row.apps or None):
            keys = list(self._collector.catalog.resolve(self._given(row).id))
            return self._last_of(keys, row.given_at) if keys else None

    def _last_of(self, keys: list[CallKey], given_at: datetime) -> CallFields | None:
        parameters = {"keys": keys, "until": given_at + _CLOCK_SKEW}
        return next(iter(self._store.rows(_FINAL_CALL, parameters, type=CallFields)), None)

    def _require_room(self) -> None:
        query = "SELECT count() FROM feedback WHERE span_id IS NULL AND due_at IS NOT NULL"
        if self._store.value(query) >= MAX_WAITING:
            raise ApiError(
                404, f"No call has this id, and {MAX_WAITING} others are waiting for theirs."
            )


def install(collector: Collector) -> None:
    feedback = Feedback(collector)
    collector.jobs.append(collector.lease.while_held(feedback.run))

    @collector.api.post("/api/feedback")
    def give(given: NewFeedback) -> Receipt:
        """Score a call, or the final call of a trace or task. Feedback may come first."""
        return feedback.add(given, datetime.now(UTC))
