"""Cheap ways to narrow a list of calls to its start, so that the exact query reads little.

A shortlist never skips a call: those that it lets through are the first of the whole order.
"""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from modeltap_collector.calls.filters import CallFilter
from modeltap_collector.store import Store, Where

_RECENT = timedelta(days=1)


class _Leader(Struct):
    rank: float
    started_at: datetime


class Shortlist(NamedTuple):
    wanted: CallFilter
    leaders: list[_Leader] | None = None
    is_whole: bool = False  # no call is left beyond it

    def narrow(self, where: Where, rank: str) -> None:
        if self.leaders is None:
            return
        times = [leader.started_at for leader in self.leaders]
        where.add(f"started_at IN {where.bind(times, 'Array(DateTime64(6))')}")
        if not self.is_whole:  # a call that ties with the last leader may have been left out
            last = self.leaders[-1]
            bound = where.bind(last.rank, "Float64"), where.bind(last.started_at, "DateTime64(6)")
            where.add(f"({rank}, started_at) > ({', '.join(bound)})")


def newest(wanted: CallFilter, before: datetime | None) -> Shortlist:
    """The last day. It bounds the subqueries of other tables' filters too."""
    since = (before or wanted.until or datetime.now(UTC)) - _RECENT
    if wanted.since and wanted.since >= since:
        return Shortlist(wanted, is_whole=True)
    return Shortlist(wanted.model_copy(update={"since": since}))


def highest(store: Store, wanted: CallFilter, where: Where, rank: str, size: int) -> Shortlist:
    """For filters and ranks that need `calls` alone."""
    leaders = _leaders(store, "calls", where, rank, size)
    return Shortlist(wanted, leaders, is_whole=len(leaders) < size)


def lowest_scored(store: Store, wanted: CallFilter, size: int) -> Shortlist | None:
    where = Where().add("value IS NOT NULL")
    where.between("started_at", wanted.since, wanted.until)
    for column, value in (("name", wanted.score), ("app", wanted.app)):
        if value is not None:
            where.add(f"{column} = {where.bind(value)}")
    leaders = _leaders(store, "scores", where, "-value", size)
    if not leaders or wanted.max_score is not None:
        return None
    return Shortlist(wanted.model_copy(update={"max_score": -leaders[-1].rank}), leaders)


def _leaders(store: Store, table: str, where: Where, rank: str, size: int) -> list[_Leader]:
    """Without FINAL, so they may include rows that no longer stand."""
    order = "" if rank == "toFloat64(0)" else "rank DESC, "
    query = f"""
        SELECT {rank} AS rank, started_at FROM {table} WHERE {where}
        ORDER BY {order}started_at DESC LIMIT {size} SETTINGS final = 0"""
    return store.rows(query, where.parameters, type=_Leader)
