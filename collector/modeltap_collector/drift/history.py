"""Reads the rollup into one track for each app, environment and measure."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from modeltap_collector.drift.clock import HOUR, hour_sql, time_of
from modeltap_collector.drift.observations import Scope
from modeltap_collector.drift.rollup import SIZES_PER_OCTAVE
from modeltap_collector.drift.series import Buckets, Floats, Ints, Series
from modeltap_collector.drift.signals import (
    INPUT_LENGTH,
    LEAST_RATE_CHANGE,
    Measure,
    measure_of,
    tail_variant,
)
from modeltap_collector.store import Store

_TAIL_SHARE = 0.05
_MOST_TRACKS_PER_APP = 500  # callers name environments and scores freely; the busiest are kept
_IN_PERIOD = "n > 0 AND hour >= {start:DateTime64(6)} AND hour < {end:DateTime64(6)}"


@dataclass(eq=False)
class Track:
    scope: Scope
    measure: Measure
    series: Series  # of one row
    items: Ints  # by hour

    @property
    def first_hour(self) -> int:
        return self.series.first_hour + int(np.flatnonzero(self.items)[0])

    @property
    def last_hour(self) -> int:
        return self.series.first_hour + int(np.flatnonzero(self.items)[-1])


class Period(NamedTuple):
    first_hour: int
    end_hour: int
    newest: datetime  # the start of the last call

    @property
    def last_hour_share(self) -> float:
        return min(max((self.newest - time_of(self.end_hour - 1)) / HOUR, 1 / 60), 1)


class _Row(Struct):
    app: str
    environment: str
    signal: str
    variant: str
    graded: bool
    hours: list[int]
    items: list[int]
    n: list[float]
    named: list[float]
    total: list[float]
    squares: list[float]
    size_hours: list[int]  # with the next two, the `sizes` of all hours as one flat table
    size_classes: list[int]
    size_weights: list[float]


def newest_hours(store: Store, start: int, end: int) -> dict[str, int]:
    """Each app's last hour with traffic, from `start` up to `end`."""
    query = f"""
        SELECT app, max({hour_sql("hour")}) AS newest FROM drift_hours
        WHERE {_IN_PERIOD} GROUP BY app"""
    rows = store.rows(query, {"start": time_of(start), "end": time_of(end)})
    return {row["app"]: row["newest"] for row in rows}


def period_ending(store: Store, first_hour: int, end_hour: int) -> Period:
    query = """
        SELECT max(started_at) FROM calls
        WHERE started_at >= {start:DateTime64(6)} AND started_at < {end:DateTime64(6)}
        SETTINGS final = 0"""
    start = time_of(end_hour - 1)
    newest = datetime.fromisoformat(store.value(query, {"start": start, "end": start + HOUR}))
    return Period(first_hour, end_hour, newest if newest >= start else start + HOUR)


def load(
    store: Store, apps: Sequence[str], period: Period, tails: Mapping[Scope, int]
) -> list[Track]:
    """`tails` fixes where a scope's long inputs start, for as long as an alert refers to that."""
    query = f"""
        SELECT
            app, environment, signal, variant, max(graded) AS graded,
            groupArray({hour_sql("hour")}) AS hours, groupArray(items) AS items,
            groupArray(n) AS n, groupArray(named) AS named,
            groupArray(total) AS total, groupArray(squares) AS squares,
            groupArrayArray(arrayWithConstant(length(sizes), {hour_sql("hour")})) AS size_hours,
            groupArrayArray(mapKeys(sizes)) AS size_classes,
            groupArrayArray(mapValues(sizes)) AS size_weights
        FROM (SELECT * FROM drift_hours WHERE app IN {{apps:Array(String)}} AND {_IN_PERIOD})
        GROUP BY app, environment, signal, variant
        ORDER BY app, length(hours) DESC, environment, signal, variant
        LIMIT {_MOST_TRACKS_PER_APP} BY app"""
    times = {"start": time_of(period.first_hour), "end": time_of(period.end_hour)}
    rows = store.rows(query, {"apps": apps, **times}, type=_Row)
    return [track for row in rows for track in _tracks(row, period, tails)]


def _tracks(row: _Row, period: Period, tails: Mapping[Scope, int]) -> Iterator[Track]:
    def by_hour(values: Sequence[float] | Floats, hours: Sequence[int] = row.hours) -> Floats:
        columns = np.array(hours) - period.first_hour
        return np.bincount(columns, values, period.end_hour - period.first_hour)[None].astype(float)

    scope, measure = Scope(row.app, row.environment), measure_of(row.signal, row.variant)
    buckets = Buckets(by_hour(row.n), by_hour(row.total), by_hour(row.squares))
    series = Series(
        kind=measure.kind,
        buckets=buckets,
        first_hour=period.first_hour,
        least_change=measure.least_change,
        directions=measure.directions,
        last_hour_share=period.last_hour_share,
        named=by_hour(row.named),
    )
    items = by_hour(row.items)[0].astype(np.int64)
    yield Track(
        scope, measure, _as_score(series, row) if measure.unit == "score" else series, items
    )

    if measure is INPUT_LENGTH:
        classes, weights = np.array(row.size_classes), np.array(row.size_weights)
        tokens = tails.get(scope) or _tail_start(classes, weights)
        is_long = classes >= int(math.log2(tokens) * SIZES_PER_OCTAVE)
        long = by_hour(weights * is_long, row.size_hours)
        tail = measure_of(measure.signal, tail_variant(tokens))
        series = replace(
            series,
            kind=tail.kind,
            buckets=Buckets(buckets.n, long, long),
            least_change=tail.least_change,
            directions=tail.directions,
        )
        yield Track(scope, tail, series, items)


def _as_score(series: Series, row: _Row) -> Series:
    """Scores come on any scale: pass or fail, 0 to 1, five stars, 0 to 100."""
    if not row.graded:
        return replace(series, kind="rate", least_change=LEAST_RATE_CHANGE)
    size = math.sqrt(sum(row.squares) / sum(row.n))
    return replace(series, least_change=10.0 ** (math.ceil(math.log10(size or 1)) - 2))


def _tail_start(classes: Ints, weights: Floats) -> int:
    """The length that about one input in twenty reaches, and well above the typical one."""
    below = np.cumsum(np.bincount(classes, weights)) / weights.sum()
    median, high = np.searchsorted(below, (0.5, 1 - _TAIL_SHARE))
    first_class = max(high + 1, median + 1 + SIZES_PER_OCTAVE // 2)
    return math.ceil(2 ** (int(first_class) / SIZES_PER_OCTAVE))
