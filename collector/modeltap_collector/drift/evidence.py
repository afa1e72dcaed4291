"""How strongly hours speak for a lasting move away from the baseline, as log likelihood ratios.

The size of a move is a step: in log odds for a rate, and in the baseline's unit for a mean.
"""

import math

import numpy as np

from modeltap_collector.drift.baseline import Baseline
from modeltap_collector.drift.series import WEEK, Floats, Series

STEPS = (0.6, 1.1, 2.0, 3.6)
WINDOWS = (1, 2, 3, 4, 5, 6, 8, 11, 15, 20, 28, 40, 56, 80, 120, WEEK)
LOOKBACK = WINDOWS[-1]

HOUR_CAP = 2.5  # what one ordinary hour can add, so that a short burst proves nothing
STARK_BONUS = 6.0  # more for each standard deviation of a move that no burst could explain
HOUR_FLOOR = -5.0
NOISE_WEIGHT = 0.7  # the fitted noise includes bursts, which the cap handles already
LENGTH_BONUS = 0.6  # long windows overlap more, so they offer chance fewer tries
_SMALLEST_RATE = 1e-4


def threshold(false_alarms_per_month: float) -> float:
    """The evidence that opens an alert on one series; see benchmarks/drift_detector.py."""
    return 6.7 - 1.4 * math.log(false_alarms_per_month)


class Hours:
    """A stretch of a series, set against its baseline."""

    def __init__(self, series: Series, baseline: Baseline, start: int, end: int) -> None:
        self._series = series
        self._usual = baseline.between(start, end)
        self.n, self._total, self._squares = series.between(start, end)
        self._variance = self._usual.spread + NOISE_WEIGHT * self.n * self._usual.noise
        passed = np.where(np.arange(start, end) == series.end_hour - 1, series.last_hour_share, 1)
        self._cap = self._hourly_cap(self._usual.volume * passed, series.named_between(start, end))

    def evidence(self, step: Floats | float, *, from_edge: bool = True) -> Floats:
        """Each hour's evidence for a move by `step` from the usual range's edge, or its middle."""
        usual, least = self._usual, self._series.least_change
        edge = usual.level + from_edge * np.sign(step) * np.maximum(usual.doubt, least / 2)
        if self._series.kind == "rate":
            edge = np.clip(edge, _SMALLEST_RATE, 1 - _SMALLEST_RATE)
            ratio = self._total * step - self.n * np.log1p(edge * np.expm1(step))
            ratio *= usual.unit * (1 - usual.unit)
        else:
            move = step * usual.unit
            ratio = move * (self._total - self.n * (edge + move / 2))
        capped: Floats = np.clip(ratio / self._variance, HOUR_FLOOR, self._cap)
        return capped

    def for_each_step(self) -> Floats:
        """Evidence by step, row and hour. `step_direction` names the first axis."""
        signs = self._series.directions
        return np.array([self.evidence(sign * step) for sign in signs for step in STEPS])

    def step_direction(self, index: int) -> int:
        return self._series.directions[index // len(STEPS)]

    def allow_for_own_spread(self) -> None:
        """A move of some values only also scatters them, so that calm hours come by chance."""
        if self._series.kind == "mean":
            parts = (self.n, self._total, self._squares)
            n, total, squares = (np.cumsum(part, axis=1) for part in parts)
            spread = (squares - total**2 / np.maximum(n, 1)) / np.maximum(n - 1, 1)
            self._variance = self._variance + np.maximum(spread - self._usual.spread, 0)

    def step_so_far(self) -> tuple[Floats, Floats]:
        """The move measured from the first hour to each hour, and its standard error."""
        weight = self.n / self._variance
        mass = np.maximum(np.cumsum(weight, axis=1), 1e-9)
        seen = np.cumsum(self._total / self._variance, axis=1) / mass
        expected = np.cumsum(weight * self._usual.level, axis=1) / mass
        unit = self._usual.unit
        if self._series.kind == "mean":
            return (seen - expected) / unit, mass**-0.5 / unit
        rarer = np.maximum(np.minimum(seen, 1 - seen), unit)
        return _log_odds(seen) - _log_odds(expected), (mass * unit * rarer) ** -0.5

    def _hourly_cap(self, usual_volume: Floats, named: Floats | float) -> Floats:
        """Lower where extra traffic may be one unnamed caller's; higher for a stark move."""
        size = np.maximum(self.n, 1)
        named_share = np.minimum(named / size, 1)
        surplus = np.clip(1 - usual_volume / size, 0, 1 - named_share)
        deviation = np.sqrt(self._usual.spread)
        reach = 1.0 if self._series.kind == "rate" else 4 * deviation  # of that caller's values
        unexplained = np.abs(self._total / size - self._usual.level) - surplus * reach
        stark = np.clip(unexplained / deviation - 3.5 / np.sqrt(size), 0, 1 + named_share)
        if self._series.kind == "mean":  # one or two huge values move a mean, and prove nothing
            stark *= np.clip((self._observations_moved() - 2) / 4, 0, 1)
        cap: Floats = (HOUR_CAP + STARK_BONUS * stark) * (1 - surplus / 2)
        return cap

    def _observations_moved(self) -> Floats:
        """How many observations carry an hour's move, were they all to lie equally far out."""
        level = self._usual.level
        squared_distance = self._squares - 2 * level * self._total + self.n * level**2
        count: Floats = (self._total - self.n * level) ** 2 / np.maximum(squared_distance, 1e-12)
        return count


def strongest(evidence: Floats, counted: Floats, hours: int) -> Floats:
    """For each of the last `hours` hours, the best sum over any step and any window ending there.

    `counted` is 1 for the hours that may be used. It needs `LOOKBACK` columns before those hours.
    """
    running, length = np.cumsum(evidence * counted, axis=-1), np.cumsum(counted, axis=-1)
    best = np.full((len(counted), hours), -np.inf)
    for window in WINDOWS:
        now, then = slice(-hours, None), slice(-hours - window, -window)
        used = np.maximum(length[:, now] - length[:, then], 1)
        total = (running[..., now] - running[..., then]).max(axis=0)
        best = np.maximum(best, total + LENGTH_BONUS * np.log(used / 4))
    return np.where(counted[:, -hours:], best, 0)


def moved(series: Series, baseline: Baseline, start: int, end: int) -> Baseline:
    """The baseline, carried to the level that the series had from `start` up to `end`."""
    step, error = (part[:, -1:] for part in Hours(series, baseline, start, end).step_so_far())
    if series.kind == "mean":
        doubt = np.hypot(baseline.doubt, error * baseline.unit)
        return baseline._replace(level=baseline.level + step * baseline.unit, doubt=doubt)
    level = 1 / (1 + np.exp(-_log_odds(baseline.level) - step))
    centre = level.mean(axis=1, keepdims=True)
    unit = np.maximum(np.minimum(centre, 1 - centre), series.least_change)
    growth = unit / baseline.unit
    return baseline._replace(
        level=level,
        doubt=np.hypot(np.minimum(baseline.doubt * growth, unit / 2), error * unit),
        spread=baseline.spread * growth * (1 - unit) / (1 - baseline.unit),
        noise=np.minimum(baseline.noise * growth**2, unit**2 / 4),
        unit=unit,
    )


def _log_odds(rate: Floats) -> Floats:
    rate = np.clip(rate, _SMALLEST_RATE, 1 - _SMALLEST_RATE)
    return np.log(rate / (1 - rate))
