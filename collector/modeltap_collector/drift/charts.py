"""Each series against its baseline, stored by every check so that pages need not compute it."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from modeltap_collector.drift.clock import hour_sql, time_of
from modeltap_collector.drift.history import Track
from modeltap_collector.drift.observations import Scope
from modeltap_collector.drift.series import DAY, Floats
from modeltap_collector.drift.signals import measure_of, tail_tokens
from modeltap_collector.drift.views import Chart
from modeltap_collector.store import Store, Where

_CURVES = ("value", "baseline", "low", "high")
_TAIL_LINE = "tail"


class Drawing(NamedTuple):
    track: Track
    level: Floats
    margin: Floats


class _Day(Struct, gc=False):
    day: date
    app: str
    environment: str
    signal: str
    line: str
    variant: str
    calls: list[int]
    value: list[float | None]
    baseline: list[float | None]
    low: list[float | None]
    high: list[float | None]


class _StoredDay(_Day, gc=False):
    midnight: int


class Outline(Struct, gc=False):
    """What a chart's place and its signal's state rest on."""

    signal: str
    variant: str
    calls: int
    last_column: int  # with calls, or -1
    has_baseline: bool  # in that column


class _StoredOutline(Outline, gc=False):
    app: str
    environment: str


def outline_of(chart: Chart) -> Outline:
    last = next((hour for hour in reversed(range(len(chart.calls))) if chart.calls[hour]), -1)
    has_baseline = last >= 0 and chart.baseline[last] is not None
    return Outline(chart.signal, chart.variant, sum(chart.calls), last, has_baseline)


def line_of(signal: str, variant: str) -> str:
    return _TAIL_LINE if tail_tokens(signal, variant) else variant


def save(store: Store, drawings: Sequence[Drawing], start: int) -> None:
    """Store the days from `start` on, which is a midnight."""
    store.insert("drift_charts", [day for each in drawings for day in _days(each, start)])


def load(store: Store, where: Where, start: int, end: int) -> dict[Scope, list[Chart]]:
    """The charts of the hours from `start` up to `end`. A signal's main one comes first."""
    query = f"""
        SELECT {", ".join(_Day.__struct_fields__)}, {hour_sql("day")} AS midnight
        FROM drift_charts WHERE {where} AND {_period(where, start, end)}
        ORDER BY app, environment, signal, line, day DESC"""
    charts: dict[Scope, dict[tuple[str, str], Chart]] = {}
    for day in store.rows(query, where.parameters, type=_StoredDay):
        lines = charts.setdefault(Scope(day.app, day.environment), {})
        if (day.signal, day.line) not in lines:
            lines[day.signal, day.line] = _blank(day, start, end)
        low, high = max(start, day.midnight), min(end, day.midnight + DAY)
        for name in ("calls", *_CURVES):
            held = getattr(day, name)[low - day.midnight : high - day.midnight]
            getattr(lines[day.signal, day.line], name)[low - start : high - start] = held
    return {scope: list(lines.values()) for scope, lines in charts.items()}


def outlines(store: Store, where: Where, start: int, end: int) -> dict[Scope, list[Outline]]:
    """Those of the charts that `load` gives, in its order, without reading their curves out."""
    query = f"""
        WITH {hour_sql("day")} + place - 1 AS at,
            if(at >= {start} AND at < {end}, d.calls[place], 0) AS counted
        SELECT app, environment, signal, argMax(d.variant, day) AS variant, sum(counted) AS calls,
            max(if(counted > 0, at - {start}, -1)) AS last_column,
            toBool(argMaxIf(d.baseline[place] IS NOT NULL, at, counted > 0)) AS has_baseline
        FROM drift_charts AS d ARRAY JOIN arrayEnumerate(d.calls) AS place
        WHERE {where} AND {_period(where, start, end)}
        GROUP BY app, environment, signal, line ORDER BY app, environment, signal, line"""
    found: dict[Scope, list[Outline]] = {}
    for outline in store.rows(query, where.parameters, type=_StoredOutline):
        found.setdefault(Scope(outline.app, outline.environment), []).append(outline)
    return found


def _period(where: Where, start: int, end: int) -> str:
    first, last = (where.bind(time_of(hour).date(), "Date") for hour in (start, end - 1))
    return f"day BETWEEN {first} AND {last}"


def _blank(day: _Day, start: int, end: int) -> Chart:
    measure, hours = measure_of(day.signal, day.variant), end - start
    return Chart(
        signal=day.signal,
        variant=day.variant,
        label=measure.label,
        unit=measure.unit,
        filter=measure.filter,
        start=time_of(start),
        calls=[0] * hours,
        value=[None] * hours,
        baseline=[None] * hours,
        low=[None] * hours,
        high=[None] * hours,
    )


def _days(drawing: Drawing, start: int) -> Iterator[_Day]:
    track, level, margin = drawing
    series, measure = track.series, track.measure
    n, total, _ = (part[0] for part in series.buckets)
    curves = np.array([total / np.where(n > 0, n, np.nan), level, level - margin, level + margin])
    if measure.is_logarithmic:
        curves = np.exp(curves.clip(max=50))
    elif series.kind == "rate":
        curves = curves.clip(0, 1)
    skipped, padding = start - series.first_hour, -series.end_hour % DAY
    curves = np.pad(curves[:, skipped:], ((0, 0), (0, padding)), constant_values=np.nan)
    calls = np.pad(track.items[skipped:], (0, padding))
    line = line_of(measure.signal, measure.variant)
    for column in range(0, len(calls), DAY):
        hours = slice(column, column + DAY)
        if calls[hours].any():  # msgspec writes NaN as null
            names = (*track.scope, measure.signal, line, measure.variant)
            day = time_of(start + column).date()
            yield _Day(day, *names, calls[hours].tolist(), *curves[:, hours].tolist())
