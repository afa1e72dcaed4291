"""Keeps `drift_hours` in step with the calls, by rebuilding the hours in which anything changed."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import get_args

from msgspec import Struct

from modeltap_collector.drift.clock import hour_sql, time_of
from modeltap_collector.drift.observations import Selection
from modeltap_collector.drift.series import DAY
from modeltap_collector.drift.signals import INPUT_LENGTH, MEASURES, SCORE, SourceName
from modeltap_collector.store import Store
from modeltap_collector.tasks.exact import EXACT

SIZES_PER_OCTAVE = 2
_CALLS_PER_QUERY = 500_000  # bounds the memory of its join

# A slow insert of scores can commit a little behind the clock.
_REACHED = """
SELECT max(pass) AS deriver_pass, now64(6) - INTERVAL 30 SECOND AS scored_at
FROM checkpoints WHERE name = 'deriver'"""

# Passes are numbered and committed, so nothing can appear behind the last one seen.
_IS_NEW = "BETWEEN {done:UInt64} + 1 AND {committed:UInt64}"
_CHANGED: dict[SourceName, str] = {
    "calls": f"derived_calls WHERE pass {_IS_NEW}",
    "tools": f"""(
        SELECT started_at FROM derived_calls WHERE pass {_IS_NEW} UNION ALL
        SELECT reported_at FROM tool_spans WHERE version - {EXACT} {_IS_NEW})""",
    "tasks": f"tasks WHERE version {_IS_NEW}",
    "scores": "scores WHERE written_at >= {scored:DateTime64(6)}",
}


class Mark(Struct, frozen=True):
    """How far the rollup has read."""

    deriver_pass: int = 0
    scored_at: datetime = datetime(1971, 1, 1, tzinfo=UTC)


def refresh(store: Store, done: Mark) -> tuple[Mark, list[int]]:
    """Rebuild what has changed since `done`. Gives the new mark, and the hours rebuilt."""
    [reached] = store.rows(_REACHED, type=Mark)
    bounds = {
        "done": done.deriver_pass,
        "committed": reached.deriver_pass,
        "scored": done.scored_at,
    }
    changed: set[int] = set()
    for source in get_args(SourceName):
        query = f"SELECT groupUniqArray({hour_sql('started_at')}) FROM {_CHANGED[source]}"
        hours = sorted(store.value(f"{query} SETTINGS final = 0", bounds))
        for start, end in _stretches(store, hours):
            _rebuild(store, source, Selection(time_of(start), time_of(end)))
        changed.update(hours)
    return reached, sorted(changed)


def _stretches(store: Store, hours: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Ranges that cover the hours, each with few enough calls for one query."""
    if not hours:
        return
    query = f"""
        SELECT {hour_sql("started_at")} AS hour, count() AS calls FROM calls
        WHERE started_at >= {{start:DateTime64(6)}} AND started_at < {{end:DateTime64(6)}}
        GROUP BY hour SETTINGS final = 0"""
    rows = store.rows(query, {"start": time_of(hours[0]), "end": time_of(hours[-1] + 1)})
    calls = {row["hour"]: row["calls"] for row in rows}
    start, end, size = hours[0], hours[0], 0
    for hour in hours:
        is_far = hour - end > DAY
        added = 0 if is_far else sum(calls.get(each, 0) for each in range(end, hour + 1))
        if is_far or (size and size + added > _CALLS_PER_QUERY):
            yield start, end
            start, size, added = hour, 0, calls.get(hour, 0)
        end, size = hour + 1, size + added
    yield start, end


def _rebuild(store: Store, source: SourceName, selection: Selection) -> None:
    columns = "app, environment, signal, variant, hour"
    store.execute(
        f"""
        INSERT INTO drift_hours ({columns}, source, items, n, named, total, squares, graded, sizes)
        SELECT
            {columns}, '{source}', sum(items), sum(n), sum(named), sum(total), sum(squares),
            max(graded), sumMap(sizes)
        FROM (
            {_hours(source, selection)}
            UNION ALL
            SELECT {columns}, 0, 0, 0, 0, 0, 0, map() FROM drift_hours
            WHERE {selection.holds("hour")} AND source = '{source}'
        )
        GROUP BY {columns}""",
        selection.parameters,
    )


def _hours(source: SourceName, selection: Selection) -> str:
    """Average each actor's items within the hour, and then sum over the actors."""
    measures = [measure for measure in MEASURES if measure.source == source]
    series = "signal, variant, " if source == "scores" else ""
    by_actor, by_hour = ["any(has_user) AS is_named"], []
    for index, measure in enumerate(measures):
        mean, name = f"mean{index}", f"'{measure.signal}', '{measure.variant}'"
        by_actor.append(f"avg({measure.value}) AS {mean}, count({measure.value}) AS items{index}")
        graded, sizes = "0", "CAST(map(), 'Map(UInt8, Float64)')"
        if measure is SCORE:
            by_actor.append("max(score NOT IN (0, 1)) AS is_graded")
            name, graded = "toString(signal), toString(variant)", "max(is_graded)"
        if measure is INPUT_LENGTH:
            size = f"toUInt8(log2(greatest(ifNull(input_tokens, 1), 1)) * {SIZES_PER_OCTAVE})"
            by_actor.append(f"groupArrayIf({size}, isNotNull({measure.value})) AS own_sizes")
            shares = "arrayMap(size -> 1 / length(own_sizes), own_sizes)"
            sizes = f"CAST(sumMap(own_sizes, {shares}), 'Map(UInt8, Float64)')"
        counts = f"sum(items{index}), count({mean}), countIf({mean}, is_named)"
        sums = f"ifNull(sum({mean}), 0), ifNull(sum({mean} * {mean}), 0)"
        by_hour.append(f"({name}, {counts}, {sums}, ifNull({graded}, 0), {sizes})")
    return f"""
        SELECT
            app, environment, sums.1 AS signal, sums.2 AS variant, hour, sums.3 AS items,
            sums.4 AS n, sums.5 AS named, sums.6 AS total, sums.7 AS squares, sums.8 AS graded,
            sums.9 AS sizes
        FROM (
            SELECT app, environment, hour, arrayJoin([{", ".join(by_hour)}]) AS sums
            FROM (
                SELECT app, environment, {series} toStartOfHour(at) AS hour, {", ".join(by_actor)}
                FROM ({selection.items(source)})
                GROUP BY app, environment, {series} hour, actor
            )
            GROUP BY app, environment, {series} hour
        )
        WHERE n > 0"""
