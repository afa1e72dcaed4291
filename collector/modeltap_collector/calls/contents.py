"""Fetches the content that calls refer to."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import date

from modeltap.call import CallFields, content_day, hashes_of
from modeltap_collector.store import Store, Where

_HASHES_A_QUERY, _GROUPS_A_QUERY = 20_000, 100

_Group = tuple[str, date]  # an app and a day, within which a piece is stored once


def stored_hashes(store: Store, app: str, day: date, hashes: Collection[str]) -> set[str]:
    return {row["hash"] for row in _select(store, "hash", {(app, day): hashes})}


def load_contents(
    store: Store,
    calls: Iterable[CallFields],
    wanted: Callable[[CallFields], Iterable[str]] = hashes_of,
) -> dict[str, str]:
    """The JSON of each wanted piece of `calls`, by hash. Content that is gone is left out."""
    groups: defaultdict[_Group, set[str]] = defaultdict(set)
    for call in calls:
        groups[call.app, content_day(call)].update(filter(None, wanted(call)))
    return {row["hash"]: row["body"] for row in _select(store, "hash, body", groups)}


def _select(
    store: Store, columns: str, groups: Mapping[_Group, Collection[str]]
) -> Iterator[dict[str, str]]:
    """A query has a fixed cost, so one serves many groups."""
    for batch in _batches(groups):
        where = Where()
        wanted = " OR ".join(
            f"(app = {where.bind(app)} AND day = {where.bind(day, 'Date')} "
            f"AND hash IN {where.bind(hashes, 'Array(String)')})"
            for (app, day), hashes in batch.items()
        )
        query = f"SELECT {columns} FROM contents WHERE {wanted} LIMIT 1 BY hash SETTINGS final = 0"
        yield from store.rows(query, where.parameters)


def _batches(groups: Mapping[_Group, Collection[str]]) -> Iterator[dict[_Group, list[str]]]:
    batch: dict[_Group, list[str]] = {}
    size = 0
    for group, hashes in groups.items():
        for each in sorted(hashes):
            batch.setdefault(group, []).append(each)
            size += 1
            if size == _HASHES_A_QUERY or len(batch) == _GROUPS_A_QUERY:
                yield batch
                batch, size = {}, 0
    if batch:
        yield batch
