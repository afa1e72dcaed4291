"""What is usual for a series at each hour of the week, and how far it usually strays."""

from typing import NamedTuple

import numpy as np

from modeltap_collector.drift.series import DAY, WEEK, Buckets, Flags, Floats, Kind

SPAN = 4 * WEEK  # the history that one fit reads

# Priors, in units: a rate's own size, or 0.3 standard deviations of a mean's observations.
WEEKEND, DAILY_WAVE, HOURLY_NOISE, WANDER = 0.5, 0.3, 0.1, 0.06
OUTLIER = 2.75  # standard deviations beyond which an hour pulls the fit no further
HABIT = 2.5  # standard errors at which a recurring hour gets a level of its own
_HABIT_WIDTHS = (1, 5)  # in hours
_KINDS_OF_DAY = (range(5), range(5, 7))

_HOURS = np.arange(WEEK)
_ANGLE = 2 * np.pi * _HOURS / DAY
_TERMS = np.column_stack([np.ones(WEEK), _HOURS >= 5 * DAY, np.cos(_ANGLE), np.sin(_ANGLE)])
_PRODUCTS = (_TERMS[:, :, None] * _TERMS[:, None, :]).reshape(WEEK, -1)


class Baseline(NamedTuple):
    """One row a series. The first three have a column for each hour of the week, the rest one."""

    level: Floats
    doubt: Floats  # standard deviation of the level: day-to-day wander, and the fit's own error
    volume: Floats  # observations
    spread: Floats  # variance of one observation
    noise: Floats  # variance of an hour's true level
    unit: Floats

    def row(self, row: int) -> "Baseline":
        return Baseline(*(part[row : row + 1].copy() for part in self))

    def between(self, start: int, end: int) -> "Baseline":
        """The same baseline with a column for each hour from `start` up to `end`."""
        hours = np.arange(start, end) % WEEK
        return Baseline(*(part[:, hours] if part.shape[1] > 1 else part for part in self))


def fit(past: Buckets, first_hour: int, kind: Kind, least_change: float) -> Baseline:
    """Fit the `SPAN` hours that start at `first_hour`. Empty hours are ignored."""
    n, total, squares = (
        np.roll(part, first_hour % WEEK, axis=1).reshape(len(part), -1, WEEK) for part in past
    )
    centre, spread, unit = _scale(Buckets(n, total, squares), kind, least_change)
    size = np.where(n > 0, n, 1.0)
    value, sampling = (total / size - centre) / unit, spread / unit**2 / size
    one_event = 1 / unit / size if kind == "rate" else 0.0

    noise = np.full_like(centre, 0.15**2)
    fitted: Floats = np.zeros((len(n), 1, WEEK))
    for with_habits in (False, True, True):
        weight = (n > 0) / (sampling + noise)
        limit = OUTLIER * np.sqrt(sampling + noise) + one_event
        tamed = fitted + np.clip(value - fitted, -limit, limit)
        smooth, fit_error = _regress(tamed, weight, (WEEKEND, DAILY_WAVE))
        fitted = _with_habits(value, weight, smooth) if with_habits else smooth
        error = np.clip(value - fitted, -limit, limit)
        excess = _sum(weight**2 * error**2 - weight) / (_sum(weight**2) + 1e-9)
        noise = np.maximum(noise + excess, HOURLY_NOISE**2)

    wander, days_alike = _wander(error, weight)
    volume, _ = _regress(np.log(n + 0.5), 1.0 * (n > 0), (10, 10))
    level = centre + unit * fitted
    return Baseline(
        level=(np.clip(level, centre / 4, 1 - (1 - centre) / 4) if kind == "rate" else level)[:, 0],
        doubt=(unit * np.sqrt(wander + days_alike * fit_error))[:, 0],
        volume=np.exp(volume)[:, 0],
        spread=spread[:, 0],
        noise=(noise * unit**2)[:, 0],
        unit=unit[:, 0],
    )


def unknown_hours(n: Floats, first_hour: int) -> dict[int, Flags]:
    """By period, row and hour of the week: whether its like was learnt less than twice."""
    weekly = np.roll(n > 0, first_hour % WEEK, axis=1).reshape(len(n), -1, 7, DAY).sum(axis=1)
    daily = weekly.copy()
    for days in _KINDS_OF_DAY:
        daily[:, days] = weekly[:, days].sum(axis=1, keepdims=True)
    return {DAY: daily.reshape(-1, WEEK) < 2, WEEK: weekly.reshape(-1, WEEK) < 2}


def _sum(values: Floats) -> Floats:
    total: Floats = values.sum(axis=(1, 2), keepdims=True)
    return total


def _scale(past: Buckets, kind: Kind, least_change: float) -> tuple[Floats, Floats, Floats]:
    """The overall mean, the variance of one observation, and the unit of the priors."""
    count = np.maximum(_sum(past.n), 2)
    if kind == "rate":
        centre = (_sum(past.total) + 0.5) / (count + 1)
        rarer = np.maximum(np.minimum(centre, 1 - centre), least_change)
        binary = rarer * (1 - rarer)
        # An observation that averages several calls varies less than a 0 or a 1 does.
        averaged_away = _sum(past.total - past.squares) / (count * binary + 3)
        return centre, binary * np.maximum(1 - averaged_away, 0.02), rarer
    centre = _sum(past.total) / count
    spread = np.maximum(_sum(past.squares) / count - centre**2, least_change**2 + 1e-12)
    return centre, spread, 0.3 * np.sqrt(spread)


def _regress(value: Floats, weight: Floats, swings: tuple[float, float]) -> tuple[Floats, Floats]:
    """Level, weekend and daily wave by ridge regression: the fit and its variance, by hour."""
    gram = (weight.sum(axis=1) @ _PRODUCTS).reshape(-1, 4, 4)
    weekend, wave = swings  # the priors' standard deviations
    covariance = np.linalg.inv(gram + np.diag(np.array([1000, weekend, wave, wave]) ** -2.0))
    coefficients = np.einsum("rij,rj->ri", covariance, (weight * value).sum(axis=1) @ _TERMS)
    variance = covariance.reshape(len(value), -1) @ _PRODUCTS.T
    return (coefficients @ _TERMS.T)[:, None], variance[:, None]


def _with_habits(value: Floats, weight: Floats, fitted: Floats) -> Floats:
    """Add what a smooth wave misses, such as office hours or a nightly or weekly batch job."""
    for days in (range(7), *_KINDS_OF_DAY):
        mass, pull = (
            part.sum(axis=1).reshape(-1, 7, DAY)[:, days]
            for part in (weight, weight * (value - fitted))
        )
        fitted = fitted + np.tile(_habit(mass, pull), 7) * np.isin(_HOURS // DAY, days)
    for width in _HABIT_WIDTHS:
        mass, pull = (_around(part, width) for part in (weight, weight * (value - fitted)))
        fitted = fitted + _habit(mass, pull)
    return fitted


def _habit(mass: Floats, pull: Floats) -> Floats:
    """The mean residual where it is certain even without its strongest occurrence, a burst."""
    total_mass, total_pull = mass.sum(axis=1, keepdims=True), pull.sum(axis=1, keepdims=True)
    signed = pull * np.sign(total_pull)
    strongest = signed.argmax(axis=1, keepdims=True)
    rest_pull = np.abs(total_pull) - np.take_along_axis(signed, strongest, axis=1)
    rest_mass = total_mass - np.take_along_axis(mass, strongest, axis=1)
    is_certain = rest_pull > HABIT * np.sqrt(rest_mass + 1e-6)
    return np.where(is_certain, total_pull / (total_mass + 1e-9), 0)


def _around(values: Floats, width: int) -> Floats:
    """Each hour's sum with its neighbours."""
    total = values
    for shift in range(1, width // 2 + 1):
        total = total + np.roll(values, shift, axis=2) + np.roll(values, -shift, axis=2)
    return total


def _wander(error: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The variance of a day's level, with four days of prior; and how it inflates a fit's error."""
    by_day = (len(error), 1, -1, DAY)
    mass, pull = (part.reshape(by_day).sum(axis=3) for part in (weight, weight * error))
    trust = 1 / (1 + mass * WANDER**2) ** 2
    seen = (_sum(trust * (pull**2 - mass)) + 4 / WANDER**2) / (
        _sum(trust * mass**2) + 4 / WANDER**4
    )
    wander = np.maximum(seen, (WANDER / 2) ** 2)
    return wander, 1 + wander * _sum(mass**2) / (_sum(mass) + 1e-9)
