"""Compares the variants on each metric: absolutes, then paired differences."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from modeltap_evals.replay.marks import EMPTY, REFUSED, TRUNCATED, Metric, Unit
from modeltap_evals.replay.settings import BASELINE, CANDIDATE, CONTROL
from modeltap_evals.replay.tally import COLUMNS, WHOLE_CONVERSATION, Series
from modeltap_evals.statistics import (
    ALPHA,
    Change,
    Estimate,
    Interval,
    change_of,
    shared_alpha,
    sign,
)

# A difference below this is not worth more cases.
_SMALLEST_SHARE = 0.05
_SMALLEST_RATIO = 0.1
_MOST_GROUPS = 50


class Figure(Struct):
    mean: float
    interval: Interval | None  # 95%; None where there is too little to tell


class Difference(Figure):
    adjusted: Interval | None = None  # allowing for the number of metrics


class Group(Struct):
    name: str
    turns: int
    baseline: float | None
    candidate: float
    difference: Figure | None


class MetricResult(Struct, kw_only=True):
    """All figures are over the turns that both variants were scored on."""

    about: str
    unit: Unit
    direction: int
    deterministic: bool
    in_verdict: bool
    grades_quality: bool
    fails_on_any: bool
    baseline: Figure | None = None
    candidate: Figure | None = None
    control: Figure | None = None
    difference: Difference | None = None  # the candidate less the baseline
    change: Change | None = None
    turns: int = 0
    unpaired: int = 0  # turns on which only one of them was scored
    conversations: int = 0
    cases_to_settle: int | None = None
    failures: int = 0
    first_failure: str | None = None
    is_constant: bool = False
    by_turn: list[Group] = []
    by_category: list[Group] = []


class Comparison:
    def __init__(self, series: Series, has_baseline: bool) -> None:
        self._series = series
        self.metric: Metric = series.metric
        rows = np.array(series.rows).reshape(-1, len(COLUMNS))
        needed = [COLUMNS.index(name) for name in (CANDIDATE, BASELINE)[: 1 + has_baseline]]
        is_scored = ~np.isnan(rows[:, needed])
        self._unpaired = int((is_scored.any(axis=1) & ~is_scored.all(axis=1)).sum())
        self._column = dict(zip(COLUMNS, rows[is_scored.all(axis=1)].T, strict=True))
        self.difference = self._estimate(self._column[CANDIDATE] - self._column[BASELINE])
        self.is_hollow = False  # it moved only because another kind of failure took its place

    def change(self, alpha: float) -> Change | None:
        metric = self.metric
        if metric.fails_on_any and self._series.failures:
            return "worse"
        if self.difference is None or self.is_hollow:
            return None
        moved = sign(self.difference.difference_interval(metric.span, alpha))
        # A rerun differs from a recording too, above all one that was picked for how it went.
        beyond = self._estimate(self._column[CANDIDATE] - self._column[CONTROL])
        if beyond and sign(beyond.difference_interval(metric.span, alpha)) != moved:
            return None
        return change_of(moved, metric.direction)

    def result(self, alpha: float, categories: Sequence[str | None], cases: int) -> MetricResult:
        metric, column = self.metric, self._column
        result = MetricResult(
            about=metric.about,
            unit=metric.unit,
            direction=metric.direction,
            deterministic=metric.deterministic,
            in_verdict=metric.in_verdict,
            grades_quality=metric.grades_quality,
            fails_on_any=metric.fails_on_any,
            baseline=self._figure(BASELINE),
            candidate=self._figure(CANDIDATE),
            control=self._figure(CONTROL),
            change=self.change(alpha),
            turns=len(column[CANDIDATE]),
            unpaired=self._unpaired,
            conversations=len(np.unique(column["conversation"])),
            failures=self._series.failures,
            first_failure=self._series.first_failure,
            by_turn=self._groups("turn", lambda n: None if n == WHOLE_CONVERSATION else str(n)),
            by_category=self._groups("category", lambda n: categories[n] or "(none)"),
        )
        values = np.concatenate([column[BASELINE], column[CANDIDATE]])
        result.is_constant = result.turns > 1 and len(np.unique(values[~np.isnan(values)])) == 1
        if (found := self.difference) and result.baseline:
            intervals = (found.difference_interval(metric.span, each) for each in (ALPHA, alpha))
            result.difference = Difference(found.mean, *intervals)
            smallest = _SMALLEST_SHARE if metric.span else _SMALLEST_RATIO * result.baseline.mean
            is_asked = metric.in_verdict and (metric.grades_quality or found.nonzero)
            if is_asked and smallest and not result.change:
                settle = found.conversations_to_settle(metric.span, alpha, abs(smallest))
                # Not every case is scored on every metric.
                result.cases_to_settle = settle and math.ceil(settle * cases / found.conversations)
        return result

    def _estimate(self, values: NDArray[Any], among: Any = True) -> Estimate | None:
        known = ~np.isnan(values) & among
        if not known.any():
            return None
        return Estimate.of(values[known], self._column["conversation"][known])

    def _figure(self, variant: str) -> Figure | None:
        if (found := self._estimate(self._column[variant])) is None:
            return None
        return Figure(found.mean, found.share_interval() if self.metric.span else found.interval())

    def _groups(self, by: str, name_of: Callable[[int], str | None]) -> list[Group]:
        column, groups = self._column, []
        keys, sizes = np.unique(column[by], return_counts=True)
        for key in sorted(keys[np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]]):
            if (name := name_of(int(key))) is None:
                continue
            among = column[by] == key
            group = Group(
                name, int(among.sum()), None, float(column[CANDIDATE][among].mean()), None
            )
            if found := self._estimate(column[CANDIDATE] - column[BASELINE], among):
                group.baseline = float(column[BASELINE][among].mean())
                group.difference = Figure(found.mean, found.difference_interval(self.metric.span))
            groups.append(group)
        return groups if by == "turn" else sorted(groups, key=lambda group: group.name)


def compare(series: Iterable[Series], has_baseline: bool) -> dict[str, Comparison]:
    comparisons = {each.metric.name: Comparison(each, has_baseline) for each in series}
    rises = {name: each.difference.mean for name, each in comparisons.items() if each.difference}
    # A refusal is never cut off, and is no gain over an answer that was.
    if 0 < -rises.get(TRUNCATED.name, 0) <= rises.get(REFUSED.name, 0) + rises.get(EMPTY.name, 0):
        comparisons[TRUNCATED.name].is_hollow = True
    return comparisons


def family_alpha(comparisons: Mapping[str, Comparison]) -> float:
    return shared_alpha(
        each.difference
        for each in comparisons.values()
        if each.difference and each.metric.in_verdict
    )


def changes(comparisons: Mapping[str, Comparison]) -> list[Change | None]:
    """Of the metrics that decide a verdict."""
    alpha = family_alpha(comparisons)
    return [each.change(alpha) for each in comparisons.values() if each.metric.in_verdict]
