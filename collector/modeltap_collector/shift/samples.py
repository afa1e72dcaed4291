"""Draws bounded samples of an app's conversations, with one for each user and day."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import median

import msgspec
from msgspec import Struct

from modeltap.references import excerpt
from modeltap_collector.deriver import StoredCall
from modeltap_collector.drift.findings import Example
from modeltap_collector.shift.openers import first_messages
from modeltap_collector.store import KEYS_TYPE, Store, Where

Period = tuple[datetime, datetime]

DAY = timedelta(days=1)
_ACTORS = 1 << 56  # the range of their hashes


class Sampled(Struct, array_like=True, gc=False):
    day: int  # how many whole days before the end
    microsecond: int
    span_id: str
    actor: int
    message: int
    category: str
    terms: bytes

    @property
    def started_at(self) -> datetime:
        return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=self.microsecond)


class Day(Struct):
    day: int
    actors: int
    conversations: int


@dataclass(frozen=True)
class Traffic:
    """An app's conversations before `end`. Days are counted back from there."""

    store: Store
    app: str
    environment: str | None  # None: all
    end: datetime

    def days(self, since: datetime) -> list[Day]:
        where = self._where(since, self.end)
        query = f"""
            SELECT {self._day(where)} AS day, uniq(actor) AS actors, count() AS conversations
            FROM openers WHERE {where} GROUP BY day ORDER BY day SETTINGS final = 0"""
        return self.store.rows(query, where.parameters, type=Day)

    def conversations(self, since: datetime) -> int:
        return votes(self.days(since), by_user=False)

    def sample(
        self, period: Period, size: int, available: int, by_user: bool, skip: Sequence[Period] = ()
    ) -> list[Sampled]:
        """About `size` of the `available` ones, in an order that is as good as random."""
        where = self._where(*period)
        actor = "actor" if by_user else "conversation"
        where.add(f"{actor} <= {_ACTORS * size // max(available, size)}")
        for start, end in skip:
            times = [where.bind(moment, "DateTime64(6)") for moment in (start, end)]
            where.add(f"started_at < {times[0]} OR started_at >= {times[1]}")
        query = f"""
            SELECT
                {self._day(where)} AS day, toUnixTimestamp64Micro(started_at), span_id, {actor},
                message, category, terms
            FROM openers WHERE {where}
            ORDER BY cityHash64(span_id) LIMIT 1 BY {actor}, day LIMIT {2 * size}
            SETTINGS final = 0"""
        return _decode(self.store.raw(query, where.parameters, "JSONCompactEachRow"))

    def draw(self, since: datetime, size: int) -> tuple[int, list[Sampled]]:
        """The number of conversations from `since` on, and a sample of them."""
        days = self.days(since)
        by_user = has_users(days)
        sample = self.sample((since, self.end), size, votes(days, by_user), by_user)
        return votes(days, by_user=False), sample

    def texts(self, sampled: Sequence[Sampled]) -> list[Example]:
        """The calls that are still stored, each with its first message."""
        keys = [(each.started_at, each.span_id) for each in sampled]
        query = f"""
            SELECT {", ".join(StoredCall.__struct_fields__)} FROM calls
            WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}"""
        calls = self.store.rows(query, {"keys": keys}, type=StoredCall) if keys else []
        calls.sort(key=lambda call: keys.index((call.started_at, call.span_id)))
        return [
            Example(
                span_id=call.span_id,
                trace_id=call.trace_id,
                started_at=call.started_at,
                text=excerpt(text),
            )
            for call, text in zip(calls, first_messages(self.store, calls), strict=True)
        ]

    def _where(self, since: datetime, until: datetime) -> Where:
        where = Where()
        where.add(f"app = {where.bind(self.app)}").between("started_at", since, until)
        if self.environment is not None:
            where.add(f"environment = {where.bind(self.environment)}")
        return where

    def _day(self, where: Where) -> str:
        end = where.bind(self.end, "DateTime64(6)")
        elapsed = f"toUnixTimestamp64Micro({end}) - toUnixTimestamp64Micro(started_at) - 1"
        return f"intDiv({elapsed}, 86400000000)"


def has_users(days: Sequence[Day]) -> bool:
    """An id that all of an app's calls carry, as a service account's, names no one user."""
    return bool(days) and median(day.actors for day in days) > 1


def votes(days: Sequence[Day], by_user: bool) -> int:
    return sum(day.actors if by_user else day.conversations for day in days)


_decode = msgspec.json.Decoder(Sampled).decode_lines
