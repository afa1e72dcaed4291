"""Tests whether some of the recent messages share words that earlier ones hardly used.

Each word gets evidence for being far commoner now than before. Each recent message votes once,
with its best word, so a phrase counts no more than a word does, and its vote weighs less the more
words of old topics it has. The sum of the votes is compared with what random splits of the same
messages give.
"""

import math
from dataclasses import dataclass

import numpy as np

from modeltap_collector.shift.terms import Bags, Flags, Floats, Ints

_RISE = 20  # how many times commoner a new topic's word is taken to be
_NEW_WORDS = 0.03  # the prior share of such words
_WOBBLE = 1.3  # a rise that is no evidence at all
_SPLIT_WOBBLE = 1.06  # old topics come and go a little too, which random splits would not show
_WIDER = 1.28  # and that spreads the sum as well as raising it
_FIRST_SPLITS, _SPLITS = 12, 200
_WORTH_MORE_SPLITS = 1.0  # in standard deviations
_COMMON = 50  # a random split gives no evidence to a word with this many recent messages expected
# A word that marks an old topic: seen several times before, yet not in every kind of message.
_FAMILIAR_COUNT, _FAMILIAR_SHARE = 3, 0.033
_ONE_WORD = 4  # more evidence from one word counts for less: an old topic may have flared up
_SURE_WORD = 1.0  # evidence from which a word more likely belongs to a new topic than not


@dataclass(frozen=True)
class Novelty:
    z: float  # as a standard normal deviate
    evidence: Floats  # for each term

    @property
    def terms(self) -> Ints:
        """The new topic's terms, surest first."""
        ranked = np.argsort(-self.evidence, kind="stable")
        return ranked[: max(1, np.count_nonzero(self.evidence > _SURE_WORD))]


def novelty(bags: Bags, recent: Flags) -> Novelty:
    """`recent` marks some of the messages, and leaves some."""
    totals, odds = bags.counts(), recent.sum() / (~recent).sum()
    evidence = _evidence(bags.counts(recent), totals, odds)
    observed = _votes(bags, recent, totals, odds)

    useful = (
        (totals > 1) & (totals < max(_COMMON / recent.mean(), 2 * _FAMILIAR_SHARE * bags.size))
    )[bags.term]
    rare = Bags(bags.size, bags.message[useful], bags.term[useful], bags.vocabulary)
    drawn = min(round(bags.size * _share(odds * _SPLIT_WOBBLE)), bags.size - 1)
    random = np.random.default_rng(0)
    by_chance: list[float] = []
    for splits in (_FIRST_SPLITS, _SPLITS):
        while len(by_chance) < splits:
            split = np.zeros(bags.size, bool)
            split[random.choice(bags.size, drawn, replace=False, shuffle=False)] = True
            by_chance.append(_votes(rare, split, totals, odds))
        if (z := _deviate(observed, by_chance)) < _WORTH_MORE_SPLITS:
            break
    return Novelty(z, evidence)


def _share(odds: float) -> float:
    return odds / (1 + odds)


def _evidence(now: Ints, totals: Ints, odds: float) -> Floats:
    """The log of the likelihood ratio of "this word may be new" to "it is as it was"."""
    new, same = _share(odds * _RISE), _share(odds * _WOBBLE)
    ratio = now * math.log(new / same) + (totals - now) * math.log((1 - new) / (1 - same))
    mixed = np.logaddexp(math.log(1 - _NEW_WORDS), math.log(_NEW_WORDS) + ratio)
    return np.where(now > 1, np.maximum(mixed, 0), 0)


def _votes(bags: Bags, recent: Flags, totals: Ints, odds: float) -> float:
    entries = np.flatnonzero(recent[bags.message])
    terms = bags.term[entries]
    now = np.bincount(terms, minlength=len(totals))
    shared = np.flatnonzero(now > 1)
    vote = np.zeros(len(totals))
    evidence = _evidence(now[shared], totals[shared], odds)
    vote[shared] = np.minimum(evidence, _ONE_WORD + evidence / 4) / now[shared]
    best = np.zeros(bags.size)
    np.maximum.at(best, bags.message[entries], vote[terms])
    before = (totals - now)[terms]
    is_familiar = (before >= _FAMILIAR_COUNT) & (before <= _FAMILIAR_SHARE * bags.size)
    familiar = 1 + np.bincount(bags.message[entries], is_familiar, bags.size)
    return float((best / familiar).sum() * familiar[recent].mean())


def _deviate(observed: float, by_chance: list[float]) -> float:
    """Chance sums are skewed, and their cube roots nearly normal (Wilson and Hilferty)."""
    # The offset keeps a few votes from looking sure where chance gives almost none.
    roots = np.cbrt(np.array(by_chance) + 2)
    return float((np.cbrt(observed + 2) - roots.mean()) / max(_WIDER * roots.std(ddof=1), 0.08))
