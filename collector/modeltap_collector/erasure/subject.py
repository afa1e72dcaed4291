"""Decides whose a call or a span is. The same rule serves what is stored and what arrives."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from modeltap.call import Call
from modeltap.privacy.pseudonyms import stored_forms
from modeltap_collector.erasure.marks import Mark, mark
from modeltap_collector.store import microseconds

SubjectKind = Literal["user", "conversation"]
Key = tuple[datetime, str]

# How long after an erasure feedback for one of its conversations is taken to be about the past.
LABELS_LAST = timedelta(days=1)


class Erasure(Struct, kw_only=True):
    """A row of `erasures`."""

    id: str
    kind: SubjectKind
    only_app: str = ""
    cutoff: datetime
    horizon: datetime
    leaned_on_until: int = 0
    asked: int = 0
    done: int = 0
    calls: int = 0

    @property
    def is_pending(self) -> bool:
        return self.asked > self.done


class KeyRow(Struct, kw_only=True, gc=False):
    started_at: datetime
    span_id: str

    @property
    def key(self) -> Key:
        return self.started_at, self.span_id


class Item(KeyRow, kw_only=True):
    """What tells whose a call or a span is."""

    is_call: bool
    app: str
    trace_id: str
    parent_span_id: str
    user: str = ""
    conversation: str = ""  # as its caller named it
    ids: list[str] = []  # the provider's
    tasks: list[str] = []
    # Only of what is stored.
    received_at: datetime | None = None
    linked_conversation: str = ""
    twins: list[Key] = []  # the call of which this span is a second observation
    source: str = ""
    superseded: int = 0
    is_erased: bool = False
    # Only of a call whose caller named no conversation. `continues` is only of one that arrives.
    history: str = ""
    continues: list[str] = []

    @classmethod
    def of(cls, call: Call) -> "Item":
        turn = call.turn
        item = cls(
            is_call=True,
            app=call.app,
            started_at=call.started_at,
            trace_id=call.trace_id,
            span_id=call.span_id,
            parent_span_id=call.parent_span_id,
            user=call.user or "",
            conversation=call.caller_conversation_id or turn.session,
            ids=[call.response_id or "", call.request_id or ""],
            tasks=[call.caller_task_id or ""],
        )
        if not item.conversation:
            item.continues = [*map(str, turn.seeks[:1])]
            # Anybody may have had the same first exchange.
            item.history = str(turn.offers_history) if turn.last_reply else ""
        return item

    @property
    def conversations(self) -> list[str]:
        """In each form: an app's ids may be replaced by pseudonyms after they arrive."""
        ids = filter(None, dict.fromkeys((self.conversation, self.linked_conversation)))
        return [form for each in ids for form in stored_forms(each)]

    @property
    def history_mark(self) -> Mark:
        return mark("history", self.app, self.user, self.history)

    def names(self) -> Iterator[Mark]:
        if self.user:
            yield from (mark("user", form) for form in stored_forms(self.user))
        yield from (mark("conversation", "", each) for each in self.conversations)

    def ties(self) -> Iterator[Mark]:
        """The marks by which it would belong with something else that is erased."""
        yield from (mark("conversation", self.app, each) for each in self.conversations)
        yield from (mark("history", self.app, self.user, each) for each in self.continues)
        if self.parent_span_id:
            yield mark("owner", self.trace_id, self.parent_span_id)
        yield from map(row_mark, self.twins)
        if not self.is_call:
            yield mark("own_trace", self.trace_id)

    def all_marks(self) -> list[Mark]:
        """All that `Subject.claims` and `Subject.touches` may look for."""
        return [row_mark(self.key), mark("trace", self.trace_id), *self.names(), *self.ties()]


class Subject:
    """The user or conversation of one erasure, as far as its marks tell."""

    def __init__(self, erasure: Erasure, marks: set[Mark]) -> None:
        self.erasure = erasure
        self.marks = marks

    def claims(self, item: Item) -> bool:
        if row_mark(item.key) in self.marks:
            return True
        if not self.is_early(item):
            return False
        if self._is_named(item):
            return True
        return not self.is_foreign(item) and not self.marks.isdisjoint(item.ties())

    def touches(self, item: Item) -> bool:
        """Whether its trace would have to be looked at as a whole."""
        return self.is_early(item) and mark("trace", item.trace_id) in self.marks

    def is_early(self, item: Item) -> bool:
        return min(item.started_at, item.received_at or item.started_at) <= self.erasure.cutoff

    def is_foreign(self, item: Item) -> bool:
        """Whether it says that it is of another user, or of another conversation."""
        label = item.user if self.erasure.kind == "user" else item.conversation
        return bool(label) and not self._is_named(item)

    def take(self, item: Item, *, with_all_beneath: bool = True) -> None:
        """Learn the marks of something that is erased."""
        marks = self.marks
        marks |= {row_mark(item.key), mark("trace", item.trace_id)}
        marks |= {mark("id", each) for each in (item.span_id, *item.ids) if each}
        if item.parent_span_id:
            marks.add(mark("parent", item.trace_id, item.parent_span_id))
        if not item.is_call:
            marks.add(mark("parent", item.trace_id, item.span_id))
        if not with_all_beneath:
            return
        marks.update(map(row_mark, item.twins))
        marks |= {mark("conversation", item.app, each) for each in item.conversations}
        marks |= {mark("label", each) for each in (*item.conversations, *item.tasks) if each}
        # A span that is erased only for its trace must not take a stranger's call with it.
        is_owned = mark("owner", item.trace_id, item.parent_span_id) in marks
        if not item.is_call and (is_owned or item.conversation or self._is_named(item)):
            marks.add(mark("owner", item.trace_id, item.span_id))

    def _is_named(self, item: Item) -> bool:
        in_app = self.erasure.only_app in ("", item.app)
        return in_app and not self.marks.isdisjoint(item.names())


def row_mark(key: Key) -> Mark:
    return mark("row", microseconds(key[0]), key[1])
