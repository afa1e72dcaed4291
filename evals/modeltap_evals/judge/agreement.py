"""How well a judge's verdicts agree with people's. A pass is the positive class."""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from modeltap_evals.wilson import wilson_interval


class Share(Struct):
    value: float
    low: float
    high: float
    count: int
    of: int


class Agreement(Struct):
    """A figure is None where nothing was there to measure it on."""

    agreement: Share | None
    kappa: float | None
    precision: Share | None  # of the replies that the judge passes, those that people pass
    recall: Share | None  # of the replies that people pass, those that the judge passes
    specificity: Share | None  # of the replies that people fail, those that the judge fails


def share(count: int, of: int) -> Share | None:
    return Share(count / of, *wilson_interval(count / of, of), count, of) if of else None


def measure(verdicts: Iterable[tuple[bool, bool]]) -> Agreement:
    """From pairs of whether the person passed a reply, and whether the judge did."""
    counts = Counter(verdicts)
    both, neither = counts[True, True], counts[False, False]
    total = counts.total()
    by_people, by_judge = both + counts[True, False], both + counts[False, True]
    by_chance = by_people * by_judge + (total - by_people) * (total - by_judge)
    possible = total**2 - by_chance
    return Agreement(
        agreement=share(both + neither, total),
        kappa=(total * (both + neither) - by_chance) / possible if possible else None,
        precision=share(both, by_judge),
        recall=share(both, by_people),
        specificity=share(neither, total - by_people),
    )


def chance_of_so_many(worse: int, better: int) -> float:
    """That noise alone turns so many of the changed verdicts wrong: McNemar's test, one-sided."""
    changed = worse + better
    return float(sum(math.comb(changed, n) for n in range(worse, changed + 1)) / 2**changed)
