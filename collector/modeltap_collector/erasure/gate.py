"""Drops what arrives late for an erased subject: from a spool, an outbox or an exporter."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any, Protocol, TypeVar

from modeltap.call import Call, Content, Record, content_day, hashes_of
from modeltap.privacy.pseudonyms import stored_forms
from modeltap_collector.erasure.marks import mark
from modeltap_collector.erasure.register import Register, State
from modeltap_collector.erasure.subject import LABELS_LAST, Item, row_mark
from modeltap_collector.store import StoreUnavailable, limited_to, microseconds

# Longer than the middleware or the OTLP receiver takes a piece of content as sent.
_SPARE_SECONDS = 300
_SPARE_BYTES = 64 << 20
_IS_DOOMED = """
SELECT count() FROM doomed_contents WHERE hash IN (SELECT arrayJoin(splitByChar(',', {all:String})))
"""


class _Span(Protocol):
    @property
    def started_at(self) -> datetime: ...
    @property
    def trace_id(self) -> str: ...
    @property
    def span_id(self) -> str: ...
    @property
    def parent_span_id(self) -> str: ...


SpanWithFacts = TypeVar("SpanWithFacts", bound=tuple[_Span, Mapping[str, Any]])


class Gate:
    def __init__(self, register: Register, forget_content: Callable[[], None]) -> None:
        self.register = register
        self._forget_content = forget_content
        self._seen: State | None = None
        self._spares = _Spares()
        self._dropped_at = 0.0

    def erased_seconds_ago(self) -> float | None:
        """A spool segment that is older than this may hold what was erased."""
        latest = max(self.register.state().asked / 1e6, self._dropped_at)
        return max(time.time() - latest, 0) if latest else None

    def catch_up(self) -> State:
        state = self.register.state()
        if state != self._seen:
            self._forget_content()
            self._seen = state
        self._spares.pass_on([], [])  # which lets old ones go
        return state

    def admit(self, records: Sequence[Record]) -> Sequence[Record]:
        state = self.catch_up()
        if not state.asked:
            return records
        horizon = microseconds(state.horizon)
        old = [record for record in records if microseconds(record.call.started_at) <= horizon]
        verdicts = self._erased([Item.of(record.call) for record in old])
        erased = {id(each): each for each, gone in zip(old, verdicts, strict=True) if gone}
        kept = [record for record in records if id(record) not in erased]
        self._spares.pass_on(list(erased.values()), kept)
        if state.doomed and kept:
            self._wait_for_doomed(kept)
        return kept

    def admit_spans(self, spans: list[SpanWithFacts]) -> list[SpanWithFacts]:
        horizon = self.register.state().horizon
        old = [each for each in spans if each[0].started_at <= horizon]
        verdicts = self._erased([_span_item(*each) for each in old])
        erased = {id(each) for each, gone in zip(old, verdicts, strict=True) if gone}
        return [each for each in spans if id(each) not in erased]

    def is_erased(self, call: Call) -> bool:
        item = Item.of(call)
        return any(each.claims(item) for each in self.register.subjects_with(item.all_marks()))

    def knows_id(self, any_id: str) -> bool:
        """Whether the id was that of an erased call, trace, task or conversation."""
        ids = {mark("id", any_id), mark("id", any_id.lower())}
        marks = [*ids, *(mark("label", form) for form in stored_forms(any_id))]
        subjects = self.register.subjects_with(marks) if self.register.state().asked else []
        recent = datetime.now(UTC) - LABELS_LAST
        return any(each.marks & ids or each.erasure.cutoff > recent for each in subjects)

    def _erased(self, items: Sequence[Item]) -> list[bool]:
        """Each one that is erased may show that more is, which reopens its erasure."""
        verdicts = [False] * len(items)
        for subject in self.register.subjects_with(m for item in items for m in item.all_marks()):
            known, needs_look = set(subject.marks), False
            for place, item in enumerate(items):
                if subject.claims(item):
                    needs_look |= row_mark(item.key) not in known
                    subject.take(item)
                    subject.marks.update([item.history_mark] if item.history else ())
                    verdicts[place], self._dropped_at = True, time.time()
                elif not item.is_call and subject.touches(item):
                    needs_look = True
            if needs_look:
                self.register.ask(subject.erasure, subject.marks - known)
        return verdicts

    def _wait_for_doomed(self, records: Sequence[Record]) -> None:
        hashes = ",".join({each for record in records for each in hashes_of(record.call)})
        with limited_to(None):
            if self.register.store.value(_IS_DOOMED, {"all": hashes}):
                raise StoreUnavailable("Content that these records share is being erased: retry.")


class _Spares:
    """A dropped record may be the only one to carry a piece that others refer to.

    A proxy can be asked for it again. Other senders cannot, so theirs waits here, in memory.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pieces: dict[tuple[str, date, str], tuple[float, Content]] = {}
        self._bytes = 0

    def pass_on(self, dropped: Sequence[Record], kept: Sequence[Record]) -> None:
        with self._lock:
            for record in dropped:
                for content in record.contents:
                    key = record.call.app, content_day(record.call), content.hash
                    self._remove(key)
                    self._pieces[key] = time.monotonic() + _SPARE_SECONDS, content
                    self._bytes += len(content.body)
            given = set()
            for record in kept if self._pieces else ():
                app, day = record.call.app, content_day(record.call)
                given |= {(app, day, content.hash) for content in record.contents}
                for key in [(app, day, each) for each in hashes_of(record.call)]:
                    if key in self._pieces and key not in given:
                        record.contents.append(self._pieces[key][1])
                        given.add(key)
            while self._pieces:
                oldest = next(iter(self._pieces))
                if self._bytes <= _SPARE_BYTES and self._pieces[oldest][0] > time.monotonic():
                    break
                self._remove(oldest)

    def _remove(self, key: tuple[str, date, str]) -> None:
        if found := self._pieces.pop(key, None):
            self._bytes -= len(found[1].body)


def _span_item(span: _Span, facts: Mapping[str, Any]) -> Item:
    return Item(
        is_call=False,
        app=facts["app"],
        started_at=span.started_at,
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_span_id=span.parent_span_id,
        user=str(facts.get("user", "")),
        conversation=str(facts.get("conversation", "")),
    )
