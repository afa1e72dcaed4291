"""Keeps the first call of each conversation, with its words hashed, and gives it a topic."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from modeltap.batches import batched
from modeltap.call import CallFields
from modeltap.reading import stored_message
from modeltap.turns.facts import digest
from modeltap_collector.calls.contents import load_contents
from modeltap_collector.deriver import StoredCall
from modeltap_collector.metrics.counters import DEFAULT_ENVIRONMENT
from modeltap_collector.shift.terms import Bags, packed, words_of
from modeltap_collector.shift.topics import LEARN_FROM, Topic, Topics
from modeltap_collector.store import KEYS_TYPE, Store

_APPS_IN_MEMORY = 256
_WHOLE_PREVIEW = 200  # a preview shorter than this has not been cut
_MESSAGES_AT_ONCE = 1000
# A check samples far fewer, and reading a message costs more than all else done for a call.
MOST_A_MINUTE = 1000
_FIRST_IN_LINKS = f"""
SELECT span_id FROM call_links WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}
  AND follows = '' AND NOT retry AND NOT helper
"""


class Opener(Struct, gc=False):
    app: str
    environment: str
    started_at: datetime
    span_id: str
    actor: int
    conversation: int
    message: int
    category: str
    terms: bytes


class OpenerWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._minutes: dict[str, tuple[int, int]] = {}  # by app: its newest, and the openers in it
        self._topics = functools.lru_cache(_APPS_IN_MEMORY)(functools.partial(Topics.load, store))

    def write(self, calls: Sequence[StoredCall]) -> list[str]:
        """Gives each call's topic, or ""."""
        by_app: defaultdict[str, list[StoredCall]] = defaultdict(list)
        for call in self._openers(calls):
            if self._has_room(call):
                by_app[call.app].append(call)
        rows: list[Opener] = []
        learned: list[Topic] = []
        names: dict[int, str] = {}
        for app, openers in by_app.items():
            topics, texts = self._topics(app), first_messages(self._store, openers)
            read = {text: (packed(words := words_of(text)), words) for text in set(texts)}
            rows += [_row(call, read[text][0]) for call, text in zip(openers, texts, strict=True)]
            for start in range(0, len(texts), LEARN_FROM):
                some = [read[text] for text in texts[start : start + LEARN_FROM]]
                bags = Bags.of([terms for terms, _ in some])
                found = topics.names(bags)
                strays = (each for each, name in zip(some, found, strict=True) if not name)
                if added := topics.learn(strays):
                    learned += added
                    found = topics.names(bags)
                names.update(zip(map(id, openers[start:]), found, strict=False))
        self._store.insert("topics", learned)
        self._store.insert("openers", rows)
        return [names.get(id(call), "") for call in calls]

    def _has_room(self, call: StoredCall) -> bool:
        minute = int(call.started_at.timestamp()) // 60
        last, count = self._minutes.pop(call.app, (minute, 0))
        count = count + 1 if minute == last else 1
        self._minutes[call.app] = (minute, count)
        if len(self._minutes) > _APPS_IN_MEMORY:
            del self._minutes[next(iter(self._minutes))]
        return count <= MOST_A_MINUTE

    def _openers(self, calls: Sequence[StoredCall]) -> list[StoredCall]:
        own = [
            call
            for call in calls
            if call.operation != "embeddings"
            and not (call.turn.helper or call.turn.attempt or call.previous_response_id)
        ]
        # A history may start with made-up examples. Only the links tell that from a later turn.
        unsure = [
            (call.started_at, call.span_id)
            for call in own
            if call.turn.opens_task and not call.turn.opens_conversation
        ]
        rows = self._store.rows(_FIRST_IN_LINKS, {"keys": unsure}) if unsure else []
        first = {row["span_id"] for row in rows}
        return [
            call
            for call in own
            if call.turn.opens_conversation
            or call.span_id in first
            or (call.category and not call.turn.input_chars)  # a span that came without messages
        ]


def first_messages(store: Store, calls: Sequence[StoredCall]) -> list[str]:
    """What the user asked in each call, or "" where it is not kept."""
    texts = []
    for some in batched(calls, _MESSAGES_AT_ONCE):
        bodies = load_contents(store, [call for call in some if _needs_body(call)], _last_messages)
        texts += [_asked(call, bodies) if _needs_body(call) else call.preview for call in some]
    return texts


def _asked(call: StoredCall, bodies: Mapping[str, str]) -> str:
    for piece in reversed(_last_messages(call)):
        message = stored_message(call, "message", bodies.get(piece))
        if message and message.role == "user":
            return message.own_words
    return call.preview


def _needs_body(call: StoredCall) -> bool:
    return not 0 < len(call.preview) < _WHOLE_PREVIEW


def _last_messages(call: CallFields) -> Sequence[str]:
    """Some clients put a system message after the user's."""
    return call.message_hashes[-2:]


def _row(call: StoredCall, terms: bytes) -> Opener:
    conversation = digest(call.caller_conversation_id or call.turn.session or call.span_id)
    return Opener(
        app=call.app,
        environment=call.environment or DEFAULT_ENVIRONMENT,
        started_at=call.started_at,
        span_id=call.span_id,
        actor=digest(call.user, 1) if call.user else conversation,
        conversation=conversation,
        message=call.turn.question,
        category=call.category or "",
        terms=terms,
    )
