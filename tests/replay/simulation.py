"""Seeded runs of 50 conversations, 4 turns and 3 repetitions, through the verdict's own code."""

from array import array
from collections import Counter
from statistics import NormalDist

import numpy as np

from modeltap_evals.replay.comparison import Comparison, changes
from modeltap_evals.replay.marks import Metric
from modeltap_evals.replay.tally import Series
from modeltap_evals.statistics import verdict_of

CONVERSATIONS, TURNS, REPETITIONS, METRICS, BASELINE = 50, 4, 3, 5, 0.8


def simulate(trials, drop=0.0, conversation=0.3, turn=0.2, interaction=0.0, uneven=False, seed=0):
    """The share of each verdict, and of plain intervals that hold the true difference.

    An answer passes where a normal variable is under a limit. The shares of its variance are the
    conversation's, the turn's, and that of how a conversation suits one variant. Only the first
    metric drops.
    """
    random = np.random.default_rng(seed)
    verdicts, covered = Counter(), 0
    for _ in range(trials):
        lengths = random.geometric(1 / TURNS, CONVERSATIONS) if uneven else TURNS
        owner = np.repeat(np.arange(CONVERSATIONS), lengths)
        comparisons = {}
        for metric in range(METRICS):
            truth = -drop if metric == 0 else 0
            shared = conversation**0.5 * random.normal(size=CONVERSATIONS)[owner]
            shared += turn**0.5 * random.normal(size=len(owner))
            rest = (1 - conversation - turn - interaction) ** 0.5
            passed = []
            for rate in (BASELINE, BASELINE + truth):
                own = shared + interaction**0.5 * random.normal(size=CONVERSATIONS)[owner]
                drawn = own + rest * random.normal(size=(REPETITIONS, len(owner)))
                passed.append((drawn < NormalDist().inv_cdf(rate)).mean(axis=0))
            rows = np.column_stack([owner, owner * 0, owner * 0, *passed, owner * np.nan])
            series = Series(Metric(str(metric), ""), array("d", rows.tobytes()))
            comparisons[metric] = found = Comparison(series, has_baseline=True)
            low, high = found.difference.difference_interval(span=1)
            covered += low <= truth <= high
        verdicts[verdict_of(changes(comparisons))] += 1
    return {name: count / trials for name, count in verdicts.items()}, covered / trials / METRICS
