"""Tests whether any category's share has left the range in which it moves from day to day."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from modeltap_collector.shift.terms import Floats

_WOBBLE = 0.15  # of a share, from day to day, until the app's own days say otherwise
_PRIOR_DAYS = 4
_LEAST_MOVE = 0.03
_LEAST_COUNT = 8  # so that a handful of users cannot be a category's whole move


@dataclass(frozen=True)
class Mix:
    before: Floats  # each category's share
    after: Floats
    moved: list[int]  # the categories that moved, most surely first


def compare_mix(days: Floats, now: Floats, false_alarm_rate: float) -> Mix:
    """`days` has a row of counts for each of two or more earlier days, and `now` is one row."""
    sizes, size = days.sum(1, keepdims=True), now.sum()
    before, after = days.sum(0) / sizes.sum(), now / size
    # On this scale, sampling noise has variance 1/n whatever the share.
    daily, usual, current = (2 * np.arcsin(np.sqrt(s)) for s in (days / sizes, before, after))
    beyond_noise = np.average((daily - usual) ** 2 - 1 / sizes, axis=0, weights=sizes[:, 0])
    seen = np.maximum(beyond_noise, 0) * len(days)
    freedom = len(days) - 1 + _PRIOR_DAYS
    wobble = (seen + _PRIOR_DAYS * _WOBBLE**2 * before) / freedom
    variance = 1 / size + 1 / sizes.sum() + wobble * (1 + 1 / len(days))
    z = np.abs(current - usual) / np.sqrt(variance)

    move = np.abs(after - before)
    tested = max(int((np.maximum(before, after) >= _LEAST_MOVE).sum()), 1)
    limit = -NormalDist().inv_cdf(false_alarm_rate / (2 * tested))
    # Student's t, to first order, as far as the variance is an estimate.
    limits = limit * (1 + (limit**2 + 1) / (4 * freedom) * (wobble / variance).clip(max=1) ** 2)
    moved = (z > limits) & (move >= _LEAST_MOVE) & (move * size >= _LEAST_COUNT)
    return Mix(before, after, [int(n) for n in np.argsort(-z) if moved[n]])
