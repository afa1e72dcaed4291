"""Estimates how much of some traffic is unlike a reference set of inputs.

A message scores high when its words are commoner in the rest of the traffic than in the rest of
the reference. The reference's own inputs are scored in the same way, and show how many high scores
to expect of traffic from the same source. Only the excess counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeltap_collector.shift.terms import Bags, Floats

_EXPECTED_HIGH = 0.25  # the share of the reference above the line
_SMOOTHING = 0.3  # in reference inputs


@dataclass(frozen=True)
class Coverage:
    unlike: float  # the share of the traffic
    low: float  # its 95% interval
    high: float
    ranked: list[int]  # the traffic's messages above the line, least alike first


def coverage(traffic: Sequence[bytes], reference: Sequence[bytes]) -> Coverage:
    """Both are packed terms, none empty. A repeated message counts each time."""
    known = list(dict.fromkeys(reference))
    others = dict.fromkeys(traffic)
    for message in known:
        others.pop(message, None)
    scores = _scores(Bags.of([*known, *others]), len(known))
    line = np.sort(scores[: len(known)])[math.ceil((1 - _EXPECTED_HIGH) * len(known)) - 1]
    score_of = dict(zip(others, scores[len(known) :].tolist(), strict=True))
    given = np.array([score_of.get(message, -math.inf) for message in traffic])
    above = np.flatnonzero(given > line)

    expected = max(float((scores[: len(known)] > line).mean()), 1 / len(known))
    # A message that is in the reference word for word is alike for certain.
    judged = int(np.isfinite(given).sum())
    part, high = judged / len(traffic), len(above) / max(judged, 1)
    alike = (1 - high) / (1 - expected)
    variance = (high * (1 - high) + 1 / max(judged, 1)) / max(len(others), 1)
    variance += alike**2 * expected * (1 - expected) / len(known)
    margin = 1.96 * math.sqrt(variance) / (1 - expected)
    unlike, low, top = (part * min(max(1 - alike + m, 0), 1) for m in (0, -margin, margin))
    return Coverage(unlike, low, top, above[np.argsort(-given[above], kind="stable")].tolist())


def _scores(bags: Bags, references: int) -> Floats:
    """The first `references` messages are the reference."""
    is_reference = np.arange(bags.size) < references
    own = is_reference[bags.message]
    in_reference = bags.counts(is_reference)[bags.term] - own
    in_traffic = bags.counts(~is_reference)[bags.term] - ~own
    floor = _SMOOTHING / references
    ratios = (in_traffic / max(bags.size - references, 1) + floor) / (
        in_reference / references + floor
    )
    lengths = np.bincount(bags.message, minlength=bags.size)
    scores: Floats = np.bincount(bags.message, np.log(ratios), bags.size) / np.sqrt(lengths)
    return scores
