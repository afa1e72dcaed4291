"""Intervals for a mean and for a paired difference, where one conversation's values go together."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from modeltap_evals.wilson import wilson_interval

ALPHA = 0.05
_POWER = 0.8
# With fewer conversations that stand out than this, their spread says little of the unseen ones.
_FEW = 5

Interval = tuple[float, float]
Change = Literal["better", "worse", "changed"]
Verdict = Literal["better", "worse", "mixed", "changed", "inconclusive", "void"]


@dataclass(frozen=True)
class Estimate:
    """A mean over turns. Its error comes from whole conversations (the CR2 estimator)."""

    mean: float
    error: float
    freedom: int
    conversations: int
    turns: int
    nonzero: int  # conversations whose own mean is not zero
    outliers: int  # conversations whose own mean is not the median

    @classmethod
    def of(cls, values: ArrayLike, conversations: ArrayLike) -> "Estimate":
        """One value for each turn, at least one, and the number of the conversation of each."""
        _, group, sizes = np.unique(conversations, return_inverse=True, return_counts=True)
        sums = np.bincount(group, np.asarray(values, dtype=float))
        turns, count = len(group), len(sizes)
        mean, shares = float(sums.sum() / turns), sizes / turns
        error = math.inf
        if count > 1:
            error = math.sqrt(((sums - sizes * mean) ** 2 / (1 - shares)).sum()) / turns
        # A few long conversations carry most of the variance, and count for fewer.
        effective = (shares**2).sum() ** 2 / (shares**4).sum()
        own = np.round(sums / sizes, 12)
        return cls(
            mean=mean,
            error=error,
            freedom=max(round(effective) - 1, 1),
            conversations=count,
            turns=turns,
            nonzero=int(np.count_nonzero(own)),
            outliers=int(np.count_nonzero(own != np.median(own))),
        )

    def interval(self, alpha: float = ALPHA) -> Interval | None:
        """None where one conversation is all there is."""
        if self.conversations < 2:
            return None
        reach = t_quantile(alpha, self.freedom) * self.error
        return self.mean - reach, self.mean + reach

    def share_interval(self) -> Interval | None:
        """Wilson's interval for a mean from 0 to 1, at the number of turns that these are worth."""
        if self.conversations < 2:
            return None
        spread = self.mean * (1 - self.mean)
        worth: float = self.conversations
        if self.outliers >= _FEW:
            worth = min(spread / self.error**2, self.turns)
        return wilson_interval(self.mean, worth, ALPHA)

    def difference_interval(self, span: float | None, alpha: float = ALPHA) -> Interval | None:
        """For a mean of paired differences, each from -`span` to `span` if that is known."""
        if (interval := self.interval(alpha)) is None:
            return None
        low, high = interval
        if span is not None:
            if self.outliers < _FEW:
                unseen = 1 - (alpha / 2) ** (1 / self.conversations)
                low = min(low, self.mean - unseen * (span + self.mean))
                high = max(high, self.mean + unseen * (span - self.mean))
            low, high = max(low, -span), min(high, span)
        # So few conversations could all lean one way by the toss of a coin.
        if 0.5 ** (self.nonzero - 1) > alpha:
            low, high = min(low, 0), max(high, 0)
        return low, high

    def conversations_to_settle(
        self, span: float | None, alpha: float, smallest: float
    ) -> int | None:
        """How many would show a difference of this size, or of `smallest`, four times in five.

        None where nothing is open: there is a difference, or none as large as `smallest`.
        """
        interval = self.difference_interval(span, alpha)
        if interval is None or sign(interval) or max(map(abs, interval)) <= smallest:
            return None
        size = max(abs(self.mean), smallest)
        limit = NormalDist().inv_cdf(1 - alpha / 2)
        by_spread = ((limit + NormalDist().inv_cdf(_POWER)) * self.error / size) ** 2
        needed = [by_spread * self.conversations + limit**2 / 2, self.conversations + 1]
        if self.nonzero:
            needed.append((1 - math.log2(alpha)) * self.conversations / self.nonzero)
        if span is not None and self.outliers < _FEW:
            needed.append(math.log(alpha / 2) / math.log(1 - size / (span + abs(self.mean))))
        return math.ceil(max(needed))


def sign(interval: Interval | None) -> int:
    """1 or -1 where the whole interval is on that side of zero, else 0."""
    return 0 if interval is None else (interval[0] > 0) - (interval[1] < 0)


def shared_alpha(differences: Iterable[Estimate]) -> float:
    """Bonferroni's share for each metric. One in which nothing differs can raise no false alarm."""
    return ALPHA / max(sum(1 for each in differences if each.nonzero), 1)


def change_of(moved: int, direction: int) -> Change | None:
    """`direction` is 1 where more is better, -1 where less is, and 0 where neither is."""
    if not moved:
        return None
    return "changed" if not direction else "better" if moved == direction else "worse"


def verdict_of(changes: Iterable[Change | None]) -> Verdict:
    found = set(changes)
    if {"better", "worse"} <= found:
        return "mixed"
    ranked: tuple[Change, ...] = ("worse", "better", "changed")
    return next((change for change in ranked if change in found), "inconclusive")


@lru_cache(maxsize=1024)
def t_quantile(alpha: float, freedom: int) -> float:
    """What Student's t exceeds, in either direction, with chance `alpha`."""
    # With t = sqrt(freedom) * tan(angle), the density is a power of the angle's cosine.
    edges = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(freedom)), 20_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    angle = np.interp(1 - alpha, np.append(0, mass / mass[-1]), edges)
    return math.sqrt(freedom) * math.tan(angle)
