"""The `category_mix` signal: the shares of the caller's categories, or else of topics, moved."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeltap_collector.drift.findings import MOST_CAUSES, Cause, Finding
from modeltap_collector.shift.mix import Mix, compare_mix
from modeltap_collector.shift.samples import Sampled
from modeltap_collector.shift.terms import Bags, Ints
from modeltap_collector.shift.topics import Topics
from modeltap_collector.shift.windows import FEWEST_EARLIER, FEWEST_RECENT, Windows, put_in_words

SIGNAL = "category_mix"
_MOST_CATEGORIES = 200
_EXAMPLES = 10
_LONGEST_NAME = 80
_FLOOD = 5  # times its share in the other period


@dataclass(frozen=True)
class Labelled:
    """The two samples, with a category for each conversation."""

    dimension: str  # "category" or "topic"
    names: list[str]  # "" stands for all the rest
    recent: list[Sampled]
    now: Ints  # positions in `names`
    earlier: list[Sampled]
    before: Ints

    def compare(self, false_alarm_rate: float) -> Mix:
        _, day = np.unique([each.day for each in self.earlier], return_inverse=True)
        days = np.zeros((day.max() + 1, len(self.names)))
        np.add.at(days, (day, self.before), 1)
        now = np.bincount(self.now, minlength=len(self.names)).astype(float)
        return compare_mix(days, now, false_alarm_rate)


def has_categories(sample: Sequence[Sampled]) -> bool:
    """Whether the mix goes by the caller's categories, and not by topics."""
    given = sum(bool(each.category) for each in sample)
    return given >= FEWEST_RECENT or 2 * given > len(sample)


def labelled(windows: Windows) -> Labelled | None:
    """None where too few conversations have a category or a topic."""
    recent, earlier = _without_flood(windows.recent, windows.earlier)
    samples = [[each for each in sample if each.category] for sample in (recent, earlier)]
    dimension, labels = "category", [each.category for sample in samples for each in sample]
    if not (has_categories(recent) and _suffice(*samples)):
        samples = [[each for each in sample if each.terms] for sample in (recent, earlier)]
        if not _suffice(*samples):
            return None
        topics = Topics.load(windows.traffic.store, windows.traffic.app)
        bags = Bags.of([each.terms for sample in samples for each in sample])
        dimension, labels = "topic", topics.names(bags)
    names = ["", *(name for name, _ in Counter(filter(None, labels)).most_common(_MOST_CATEGORIES))]
    places = {name: place for place, name in enumerate(names)}
    codes = np.array([places.get(label, 0) for label in labels])
    now, before = np.split(codes, [len(samples[0])])
    return Labelled(dimension, names, samples[0], now, samples[1], before) if names[1:] else None


def find(windows: Windows, given: Labelled, false_alarm_rate: float) -> Finding | None:
    mix = given.compare(false_alarm_rate)
    moves = mix.after - mix.before
    # Whatever grows makes the others shrink, so growth is the likelier news.
    moved = sorted((n for n in mix.moved if n), key=lambda n: (moves[n] < 0, -abs(moves[n])))
    if not moved:
        return None
    first = moved[0]
    finding = windows.finding(SIGNAL, given.recent, given.now == first, float(mix.before[first]))
    lately = given.now[[each.started_at >= finding.since for each in given.recent]]
    # `given` holds only the conversations that have a label.
    window = [each for each in windows.recent if each.started_at >= finding.since]
    weight = finding.calls / len(window)
    causes = [
        Cause(
            dimension=given.dimension,
            value=given.names[n],
            share=float(2 * abs(moves[n]) / np.abs(moves).sum()),
            calls=round(int(np.sum(lately == n)) * weight),
            filter=finding.filter | {given.dimension: given.names[n]},
        )
        for n in moved[:MOST_CAUSES]
        if moves[n] * moves[first] > 0
    ]
    finding.filter = causes[0].filter
    newest = np.flatnonzero(given.now == first)[::-1][:_EXAMPLES]
    finding.examples = windows.traffic.texts([given.recent[n] for n in newest])
    subject = f"{given.dimension.capitalize()} {given.names[first][:_LONGEST_NAME]!r}"
    whole, categorised = "conversations", sum(bool(each.category) for each in window)
    if given.dimension == "category" and categorised < len(window):
        whole, finding.calls = "categorised conversations", round(categorised * weight)
    return put_in_words(finding, subject, causes, whole)


def _suffice(recent: Sequence[Sampled], earlier: Sequence[Sampled]) -> bool:
    has_days = len({each.day for each in earlier}) > 1
    return has_days and len(recent) >= FEWEST_RECENT and len(earlier) >= FEWEST_EARLIER


def _without_flood(
    recent: list[Sampled], earlier: list[Sampled]
) -> tuple[list[Sampled], list[Sampled]]:
    """Leave out the one message that most floods either period. A staple of both may stay."""
    now, before = (Counter(each.message for each in sample) for sample in (recent, earlier))
    moves = {}
    for message, _ in (*now.most_common(3), *before.most_common(3)):
        shares = now[message] / max(len(recent), 1), before[message] / max(len(earlier), 1)
        if message and max(shares) > _FLOOD * min(shares):
            moves[message] = max(shares) - min(shares)
    flood = max(moves, key=lambda message: moves[message], default=None)
    recent, earlier = ([e for e in sample if e.message != flood] for sample in (recent, earlier))
    return recent, earlier
