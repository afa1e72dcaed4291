"""The `new_topic` signal: users have started to ask about something else."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist, median
from zlib import crc32

import numpy as np

from modeltap_collector.drift.findings import Cause, Finding
from modeltap_collector.shift.novelty import Novelty, novelty
from modeltap_collector.shift.samples import Sampled
from modeltap_collector.shift.terms import Bags, Flags, Ints, words_of
from modeltap_collector.shift.topics import is_filler, name_of, spellings
from modeltap_collector.shift.windows import FEWEST_EARLIER, FEWEST_RECENT, Windows, put_in_words

SIGNAL = "new_topic"
_FEWEST_USERS = 6
_FEWEST_IN_CAUSE = 3
_MOST_CAUSES = 5
_EXAMPLES_A_CAUSE = 4
_CONTROL_DAYS = 5
_USUAL_Z = 1.2


def can_judge(windows: Windows) -> bool:
    recent, earlier = (
        {each.terms for each in sample if each.terms}
        for sample in (windows.recent, windows.earlier)
    )
    return len(recent) >= FEWEST_RECENT and len(earlier) >= FEWEST_EARLIER


def find(windows: Windows, false_alarm_rate: float) -> Finding | None:
    pool, recent = _distinct(windows)
    if min(recent.sum(), (~recent).sum()) < FEWEST_RECENT:
        return None
    bags = Bags.of([each.terms for each in pool])
    found, limit = novelty(bags, recent), -NormalDist().inv_cdf(false_alarm_rate)
    if found.z < limit or found.z < limit * _restlessness(pool, recent):
        return None
    is_new = bags.holding(found.terms)
    if np.count_nonzero(is_new & recent) < _FEWEST_USERS:
        return None
    now = np.flatnonzero(recent)
    before = float(is_new[~recent].mean())
    finding = windows.finding(SIGNAL, [pool[n] for n in now], is_new[now], before)
    groups = list(_groups(bags, found, recent))
    shown = [pool[n] for _, members in groups for n in members[:_EXAMPLES_A_CAUSE]]
    finding.examples = windows.traffic.texts(shown)
    spelling = spellings(words_of(example.text) for example in finding.examples)
    causes = []
    for terms, members in groups:
        if words := [spelling[term] for term in terms if term in spelling]:
            share = len(members) / np.count_nonzero(is_new & recent)
            cause = Cause(dimension="topic", value=name_of(words), share=float(share))
            cause.calls = round(share * finding.after * finding.calls)
            cause.filter = finding.filter | {"q": words[0]}
            causes.append(cause)
    finding.filter = causes[0].filter if causes else finding.filter
    names = "; ".join(cause.value for cause in causes[:3])
    return put_in_words(finding, f"New topic ({names})" if names else "A new topic", causes)


def _distinct(windows: Windows) -> tuple[list[Sampled], Flags]:
    """Each message once, oldest first. A random copy stays, so that neither side is favoured."""
    both = [each for each in (*windows.earlier, *windows.recent) if each.terms]
    both.sort(key=lambda each: crc32(each.span_id.encode()))
    pool = sorted({each.terms: each for each in both}.values(), key=lambda each: each.microsecond)
    start = windows.start.timestamp() * 1e6
    return pool, np.array([each.microsecond >= start for each in pool], bool)


def _restlessness(pool: Sequence[Sampled], recent: Flags) -> float:
    """How much to raise the bar for an app whose ordinary days bring new words, as news does."""
    earlier = [each for each, is_recent in zip(pool, recent, strict=True) if not is_recent]
    days = np.array([each.day for each in earlier])
    bags = Bags.of([each.terms for each in earlier])
    sizes = np.bincount(days)
    controls = np.flatnonzero((sizes >= FEWEST_RECENT) & (2 * sizes <= len(days)))[:_CONTROL_DAYS]
    if len(controls) < 3:
        return 1
    # A day's sample is smaller than the window's, so the same unrest shows less in it.
    usual = median(novelty(bags, days == day).z for day in controls)
    return 1 if usual < _USUAL_Z else usual * max(recent.sum() / sizes[controls].mean(), 1) ** 0.5


def _groups(bags: Bags, found: Novelty, recent: Flags) -> Iterator[tuple[list[int], Ints]]:
    """The messages around each of the surest words, with the terms that mark them out."""
    left, given = recent.copy(), 0
    rarity = np.log(bags.size / bags.counts())
    for term in found.terms[: 4 * _MOST_CAUSES]:
        members = bags.holding(np.array([term])) & left
        if given < _MOST_CAUSES and members.sum() >= _FEWEST_IN_CAUSE:
            left &= ~members
            given += 1
            counts = bags.counts(members)
            telling = np.where((counts > 1) & ~is_filler(bags.vocabulary), counts * rarity, 0)
            telling[term] = np.inf
            ranked = np.argsort(-telling, kind="stable")[: np.count_nonzero(telling)]
            yield bags.vocabulary[ranked].tolist(), np.flatnonzero(members)[::-1]
