"""Hourly series, the detectors' input. Arrays have one row a series and one column an hour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Kind = Literal["rate", "mean"]  # a rate's observations lie between 0 and 1

DAY, WEEK = 24, 168


class Buckets(NamedTuple):
    """Each hour's number of observations, their sum, and the sum of their squares."""

    n: Floats
    total: Floats
    squares: Floats


@dataclass(frozen=True)
class Series:
    """Series of one signal. Hours are counted from any fixed Monday, 00:00 UTC."""

    kind: Kind
    buckets: Buckets
    first_hour: int = 0  # of column 0
    least_change: float = 0.0  # a smaller move is of no interest, however certain
    directions: tuple[int, ...] = (1, -1)  # the moves that count: up, down
    last_hour_share: float = 1.0  # how much of the last hour has passed
    named: Floats | None = None  # the observations that are known to be of different users

    @property
    def rows(self) -> int:
        return len(self.buckets.n)

    @property
    def end_hour(self) -> int:
        return self.first_hour + int(self.buckets.n.shape[1])

    def row(self, row: int) -> Self:
        rows = slice(row, row + 1)
        named = None if self.named is None else self.named[rows]
        return replace(self, buckets=Buckets(*(part[rows] for part in self.buckets)), named=named)

    def named_between(self, start: int, end: int) -> Floats | float:
        return 0.0 if self.named is None else self.cut(self.named, start, end)

    def only(self, direction: int) -> Self:
        return replace(self, directions=(direction,))

    def weighted(self, weights: Floats) -> Self:
        return replace(self, buckets=Buckets(*(part * weights for part in self.buckets)))

    def without(self, part: Buckets) -> Self:
        rest = np.array(self.buckets) - part
        return replace(self, buckets=Buckets(*(rest * (rest[0] > 0.5))))

    def between(self, start: int, end: int) -> Buckets:
        """The hours from `start` up to `end`; those outside the series are empty."""
        return Buckets(*(self.cut(part, start, end) for part in self.buckets))

    def cut(self, values: Floats, start: int, end: int) -> Floats:
        """`between` for any array that has this series' columns."""
        window = np.zeros((len(values), end - start))
        low, high = max(start, self.first_hour), min(end, self.end_hour)
        if low < high:
            held = values[:, low - self.first_hour : high - self.first_hour]
            window[:, low - start : high - start] = held
        return window


def stacked(alike: Sequence[Series]) -> Series:
    """The rows of several series that differ in their values only."""
    parts = zip(*(series.buckets for series in alike), strict=True)
    named = [series.named for series in alike if series.named is not None]
    buckets = Buckets(*map(np.concatenate, parts))
    return replace(alike[0], buckets=buckets, named=np.concatenate(named) if named else None)


def trailing(values: Floats, hours: int) -> Floats:
    """The sum of the last `hours` columns, the current one included."""
    running = np.cumsum(values, axis=-1)
    running[..., hours:] -= running[..., :-hours].copy()
    return running
