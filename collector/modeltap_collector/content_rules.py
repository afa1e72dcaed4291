"""Applies each app's content setting to the records that arrive: a sender may not share it.

A sender leaves out the content that it has sent before. What this collector did not store of that
is held in memory, for checks and for a later call that is kept.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence

from modeltap.call import Call, Content, Record, content_day, hashes_of, rename_content
from modeltap.checks import run_check
from modeltap.config import AppConfig, Config
from modeltap.dialects.routes import DIALECTS
from modeltap.privacy.content_policy import strictest_in
from modeltap.privacy.personal_masking import Masker
from modeltap.recording.pieces import content_hash
from modeltap.scores import Score
from modeltap_collector.calls.catalog import CallKey
from modeltap_collector.collector import Collector
from modeltap_collector.scores.checks import is_checkable, stored_subject

_MAX_HELD_BYTES = 64 << 20  # more than a spool's segment, which is all that a record leans on
_BYTES_AN_ENTRY = 400


def install(collector: Collector) -> None:
    rules = ContentRules(collector.config)
    collector.ingest.admissions.insert(0, rules.admit)  # before any other sets a record aside
    collector.ingest.listeners.append(rules.note_stored)
    if masker := strictest_in(collector.config).masker:

        def by_pseudonym(any_id: str) -> Sequence[CallKey]:
            stored = masker.identifier(any_id)
            return collector.catalog.resolve(stored) if stored != any_id else []

        collector.catalog.resolvers.append(by_pseudonym)


class _Held:
    """Lets go first of what was asked for longest ago."""

    def __init__(self) -> None:
        self._contents: OrderedDict[Hashable, Content] = OrderedDict()
        self._size = 0

    def get(self, key: Hashable) -> Content | None:
        if (content := self._contents.get(key)) is not None:
            self._contents.move_to_end(key)
        return content

    def put(self, key: Hashable, content: Content) -> None:
        self.discard(key)
        self._contents[key] = content
        self._size += len(content.body) + _BYTES_AN_ENTRY
        while self._size > _MAX_HELD_BYTES:
            self.discard(next(iter(self._contents)))

    def discard(self, key: Hashable) -> None:
        if (content := self._contents.pop(key, None)) is not None:
            self._size -= len(content.body) + _BYTES_AN_ENTRY


class ContentRules:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._unstored = _Held()  # by the key that each would be stored under
        self._unmasked = _Held()  # for checks

    def admit(self, records: Sequence[Record]) -> Sequence[Record]:
        """In place."""
        for record in records:
            app = self._config.app(record.call.app)
            if not app.policy.is_verbatim:
                with self._lock:
                    self._apply(record, app)
        return records

    def note_stored(self, records: Sequence[Record]) -> None:
        for record in records:
            if not self._config.app(record.call.app).policy.keeps_all:
                with self._lock:
                    for content in record.contents:
                        self._unstored.discard(_key(record.call, content.hash))

    def _apply(self, record: Record, app: AppConfig) -> None:
        call, policy = record.call, app.policy
        is_kept = call.content_kept and policy.keeps(record)
        scores = []
        if app.checks and call.content_kept and not call.masks_personal_data:
            for content in record.contents:
                self._unmasked.put(_key(call, content.hash), content)
            if (policy.masker or not is_kept) and is_checkable(call):
                scores = self._check(record, app)
        if policy.masker and not call.masks_personal_data:
            _rename(record)
        if policy.keeps_any and not policy.keeps_all:
            self._pass_on_content(record, is_kept=is_kept)
        if not is_kept:
            policy.leave_out(record)
        record.scores = record.scores + scores
        if policy.masker:
            _mask(record, policy.masker)

    def _check(self, record: Record, app: AppConfig) -> list[Score]:
        """Now, as the text will not be there later."""
        call = record.call
        held = (self._unmasked.get(_key(call, each)) for each in hashes_of(call))
        bodies = {content.hash: content.body for content in held if content}
        if call.dialect not in DIALECTS or (subject := stored_subject(call, bodies)) is None:
            return []
        scored = {score.name for score in record.scores}
        due = [check for check in app.checks if check.name not in scored]
        return [run_check(check, subject).score(quote=False) for check in due]

    def _pass_on_content(self, record: Record, *, is_kept: bool) -> None:
        call = record.call
        own = {content.hash for content in record.contents}
        wanted = [each for each in dict.fromkeys(hashes_of(call)) if each not in own]
        # Asked of every record, so that what is still in use stays.
        held = [content for each in wanted if (content := self._unstored.get(_key(call, each)))]
        if is_kept:
            record.contents = held + record.contents
        else:
            for content in record.contents:
                self._unstored.put(_key(call, content.hash), content)


def _key(call: Call, piece: str) -> Hashable:
    return call.app, content_day(call), piece


def _rename(record: Record) -> None:
    """Masked content must not pass for the original, and later records have only its hash."""

    def renamed(piece: str) -> str:
        return piece and content_hash(b"masked " + piece.encode())

    rename_content(record.call, renamed)
    record.contents = [Content(renamed(c.hash), c.kind, c.body) for c in record.contents]


def _mask(record: Record, masker: Masker) -> None:
    call = record.call
    if not call.masks_personal_data and call.content_kept:
        call.masked = True  # what earlier records carried may have been
        for score in record.scores:
            score.reason = score.reason and score.reason.partition(": ")[0]  # less its quote
    for content in record.contents:
        body = masker.body(content.body, content.kind)
        call.masked |= body is not content.body
        content.body = body
    masker.figures(record)
