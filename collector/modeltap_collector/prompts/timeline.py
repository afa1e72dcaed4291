"""An app's changes, worked out from when each value was in use."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from modeltap_collector.prompts.sightings import FILTER_NAMES, PARAMETER
from modeltap_collector.store import Store, Where

_ROLLOUT = timedelta(minutes=30)  # the old value may linger this long
_GONE = timedelta(hours=24)  # a value unused for this long has been replaced
_FIRST_HOUR = timedelta(hours=1)  # what an app starts out with is no change
_LOOK_BACK = timedelta(days=30)
_MOST_NEW_A_DAY = 24  # more, and the dimension varies by call
_MOST_VALUES = 1000


class Change(Struct, kw_only=True):
    at: datetime
    environment: str
    dimension: str  # served_model, prompt_version, release, tool_set or parameters
    value: str
    kind: Literal["new", "back"]
    replaces: str | None  # None: it came in beside the others
    last_seen: datetime
    filter: dict[str, str]  # query parameters of /api/calls


class _Value(Struct):
    environment: str
    dimension: str
    value: str
    first_seen: datetime
    last_seen: datetime
    starts: list[datetime]  # of each stretch of use
    ends: list[datetime]

    def next_use(self, after: datetime) -> datetime | None:
        n = bisect_right(self.ends, after)
        return max(self.starts[n], after) if n < len(self.ends) else None

    def last_use(self, before: datetime) -> datetime | None:
        n = bisect_right(self.starts, before)
        return min(self.ends[n - 1], before) if n else None

    def is_gone(self, at: datetime) -> bool:
        again = self.next_use(at + _ROLLOUT)
        return again is None or again - at > _GONE


def changes(
    store: Store, app: str, environment: str | None, since: datetime, until: datetime
) -> list[Change]:
    """Oldest first."""
    values = _values(store, app, environment, since - _LOOK_BACK)
    groups: defaultdict[tuple[str, str], list[_Value]] = defaultdict(list)
    started: dict[str, datetime] = {}
    for value in values:
        if value.starts:
            groups[value.environment, value.dimension].append(value)
        started.setdefault(value.environment, value.first_seen)
    found = [
        change
        for (name, _), group in groups.items()
        for change in _changes(app, group, started[name])
        if since <= change.at < until
    ]
    return sorted(found, key=lambda change: (change.at, change.dimension))


def _values(store: Store, app: str, environment: str | None, since: datetime) -> list[_Value]:
    where = Where()
    name = where.bind(app)
    where.add(f"app = {name}")
    if environment:
        where.add(f"environment = {where.bind(environment)}")
    query = f"""
        WITH (
            SELECT (groupArray(id), groupArray(merged_into)) FROM prompt_versions FINAL
            WHERE app = {name} AND merged_into != ''
        ) AS merged
        SELECT
            environment, dimension, meant AS value, first_seen, last_seen,
            arrayMap(run -> run[1].1, runs) AS starts,
            arrayMap(run -> arrayMax(use -> use.2, run), runs) AS ends
        FROM (
            SELECT
                environment, dimension, min(first_at) AS first_seen, max(last_at) AS last_seen,
                if(dimension = 'prompt_version' AND has(merged.1, value),
                    merged.2[indexOf(merged.1, value)], value) AS meant,
                arraySort(groupArrayIf((first_at, last_at),
                    last_at >= {where.bind(since, "DateTime64(6)")})) AS uses,
                arraySplit((use, step) -> step > 2, uses,
                    arrayDifference(arrayMap(use -> intDiv(toUInt32(use.1), 900), uses))) AS runs
            FROM sightings WHERE {where} GROUP BY environment, dimension, meant
            ORDER BY first_seen DESC LIMIT {_MOST_VALUES} BY environment, dimension
        )
        ORDER BY first_seen, value SETTINGS final = 0"""
    return store.rows(query, where.parameters, type=_Value)


def _changes(app: str, values: Sequence[_Value], started: datetime) -> Iterator[Change]:
    """`values` are those of one dimension, by first use."""
    firsts = [value.first_seen for value in values]
    for value in values:
        at = value.first_seen
        crowd = bisect_right(firsts, at + _GONE / 2) - bisect_right(firsts, at - _GONE / 2)
        if crowd > _MOST_NEW_A_DAY:
            continue
        old = _replaced(value, values)
        if old or at - started > _FIRST_HOUR:
            yield _change(app, value, at, "new", old)
        if old and (back := old.next_use(at + _ROLLOUT)) and value.is_gone(back):
            yield _change(app, old, back, "back", value)


def _replaced(new: _Value, values: Sequence[_Value]) -> _Value | None:
    """The value that was last in use, of those that stopped when `new` came."""
    at = new.first_seen
    stopped = []
    for old in values:
        if old.first_seen >= at or (last := old.last_use(at)) is None:
            continue
        if old.last_seen > at and new.last_seen < at + _ROLLOUT:
            continue  # so far they are in use side by side
        back = old.next_use(at + _ROLLOUT)
        is_rolled_back = back and new.is_gone(back) and new.last_use(back) != at
        if old.is_gone(at) or is_rolled_back:
            stopped.append((last, old))
    last, old = max(stopped, key=lambda pair: pair[0], default=(at, new))
    newest = max((use for v in values if v.first_seen < at and (use := v.last_use(at))), default=at)
    return old if stopped and newest - last < _GONE else None


def _change(
    app: str, value: _Value, at: datetime, kind: Literal["new", "back"], old: _Value | None
) -> Change:
    dimension, prefix = value.dimension, ""
    if dimension.startswith(PARAMETER):
        dimension, prefix = "parameters", f"{dimension.removeprefix(PARAMETER)}="
    scope = {"app": app, "environment": value.environment}
    return Change(
        at=at,
        environment=value.environment,
        dimension=dimension,
        value=prefix + value.value,
        kind=kind,
        replaces=prefix + old.value if old else None,
        last_seen=value.last_seen,
        filter=scope | {FILTER_NAMES.get(dimension, dimension): prefix + value.value},
    )
