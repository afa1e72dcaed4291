"""Puts records into the store: priced, searchable, and with the content that they refer to."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime

import msgspec
from msgspec import Struct

from modeltap.call import Call, Record, content_day, hashes_of
from modeltap.models.prices import Prices
from modeltap.reading import stored_message
from modeltap_collector import words
from modeltap_collector.calls.contents import stored_hashes
from modeltap_collector.store import QueryFailed, Store
from modeltap_collector.store.transfers import Trust

log = logging.getLogger(__name__)

_PREVIEW_CHARS = 240
_MEMORY_HASHES = 300_000
# ClickHouse's codes for a row that it cannot parse or hold. Any other failure is retried whole.
_BAD_DATA = frozenset({6, 25, 26, 27, 38, 41, 53, 69, 70, 72, 117, 131, 321, 349, 407, 467, 691})

Insert = Callable[[Sequence[Record]], list[Record]]  # gives back what the store refused


class CallRow(Call, kw_only=True):
    preview: str = ""
    words: str = ""


class ContentRow(Struct, gc=False):
    app: str
    day: date
    hash: str
    kind: str
    body: str


class MissingContent(Exception):
    """The records refer to content that neither they nor the store hold."""


class Ingest:
    def __init__(self, store: Store, prices: Prices, trust: Trust) -> None:
        self.calls = 0
        self.rejected = 0  # spooled records that can never be stored
        self.lag_seconds: float | None = None
        # Each is told of records once they are stored, and again if they are resent.
        self.listeners: list[Callable[[Sequence[Record]], None]] = []
        # Each may leave records out or strip them, or raise StoreUnavailable to have them resent.
        self.admissions: list[Callable[[Sequence[Record]], Sequence[Record]]] = []
        # Inserts all but the records that are a second sighting of a call. Runs under the lock.
        self.store_once: Callable[[Sequence[Record], Insert], list[Record]] = _insert_all
        # Says why nothing new is stored, if that is so.
        self.pauses: Callable[[], list[str]] = list
        self._store = store
        self._prices = prices
        self._lock = threading.Lock()
        self._known: defaultdict[tuple[str, date], set[str]] = defaultdict(set)
        self._trust = trust

    def add(self, records: Sequence[Record], *, require_content: bool = False) -> list[Record]:
        """Store `records` before returning, and give back those that can never be stored.

        Adding a record twice changes nothing.
        """
        for admit in self.admissions:
            records = admit(records)
        if not records:
            return []
        with self._lock:
            if require_content:
                self._require_content(records)
            refused = self.store_once(records, self._insert_sound)
        newest = max(r.call.started_at.timestamp() + r.call.duration_seconds for r in records)
        self.lag_seconds = max(0.0, datetime.now(UTC).timestamp() - newest)
        self.calls += len(records) - len(refused)
        refused_ids = set(map(id, refused))
        stored = [record for record in records if id(record) not in refused_ids]
        for listener in self.listeners:
            listener(stored)
        return refused

    def forget_content(self) -> None:
        """Ask the store again what content it holds. Returns once no insert is under way."""
        with self._lock:
            self._known.clear()

    def _require_content(self, records: Sequence[Record]) -> None:
        too_many = sum(map(len, self._known.values())) > _MEMORY_HASHES
        if self._trust.has_lapsed() or too_many:
            self._known.clear()
        wanted: defaultdict[tuple[str, date], set[str]] = defaultdict(set)
        for record in records:
            wanted[record.call.app, content_day(record.call)].update(hashes_of(record.call))
        for record in records:
            sent = [content.hash for content in record.contents]
            wanted[record.call.app, content_day(record.call)].difference_update(sent)
        for (app, day), hashes in wanted.items():
            if unknown := hashes - self._known[app, day]:
                if stored_hashes(self._store, app, day, unknown) != unknown:
                    raise MissingContent
                self._known[app, day] |= unknown

    def _insert_sound(self, records: Sequence[Record]) -> list[Record]:
        """Halve a batch that fails on its data until the bad records stand alone."""
        try:
            self._insert(records)
        except (QueryFailed, ValueError, OverflowError, msgspec.EncodeError) as error:
            if isinstance(error, QueryFailed) and error.code not in _BAD_DATA:
                raise
            if len(records) == 1:
                cause = error.code if isinstance(error, QueryFailed) else type(error).__name__
                log.error("The store refused call %s (%s).", records[0].call.span_id, cause)
                return list(records)
            half = len(records) // 2
            return self._insert_sound(records[:half]) + self._insert_sound(records[half:])
        return []

    def _insert(self, records: Sequence[Record]) -> None:
        calls = [self._call_row(record) for record in records]
        contents = {
            (app, day, content.hash): ContentRow(
                app, day, content.hash, content.kind, content.body.decode(errors="replace")
            )
            for record in records
            for app, day in [(record.call.app, content_day(record.call))]
            for content in record.contents
        }
        # Content goes first, so that no stored call refers to what is not there.
        self._store.insert("contents", list(contents.values()))
        self._store.insert("calls", calls)
        for app, day, content_hash in contents:
            self._known[app, day].add(content_hash)

    def _call_row(self, record: Record) -> Call:
        call = record.call
        if call.cost_usd is None and call.operation != "side":
            call.cost_usd = self._prices.cost(call)
        if not (record.contents or call.error_message):
            return call
        row = CallRow(**msgspec.structs.asdict(call))
        found = [call.error_message] if call.error_message else []
        for content in record.contents:
            if message := stored_message(call, content.kind, content.body):
                found += message.texts()
                if message.role == "user" and (text := message.own_words):
                    row.preview = text[:_PREVIEW_CHARS]
        row.words = words.searchable("\n".join(found))
        return row


def _insert_all(records: Sequence[Record], insert: Insert) -> list[Record]:
    return insert(records)
