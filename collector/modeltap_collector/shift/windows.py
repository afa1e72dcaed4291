"""Chooses the recent window and the baseline that input shift compares, and words a finding."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from modeltap_collector.drift.findings import Cause, Finding
from modeltap_collector.drift.wording import day_and_time
from modeltap_collector.shift.samples import DAY, Period, Sampled, Traffic, has_users, votes
from modeltap_collector.shift.terms import Flags

HISTORY_DAYS = 22
FEWEST_RECENT, FEWEST_EARLIER = 40, 100
_RECENT_SAMPLE, _EARLIER_SAMPLE = 1200, 5000
_ENOUGH_RECENT = 300  # a quiet app's window grows by days until it holds this many
_LONGEST_WINDOW_DAYS = 7


@dataclass(frozen=True)
class Windows:
    traffic: Traffic
    start: datetime  # of the recent window
    recent: list[Sampled]  # one for each user, oldest first
    earlier: list[Sampled]

    def finding(
        self, signal: str, sample: Sequence[Sampled], hits: Flags, before: float
    ) -> Finding:
        """The move in the share of `sample` that `hits` marks, from its likeliest start."""
        first, after = 0, float(hits.mean())
        for _ in range(3):
            gain = (hits - (before + after) / 2) * np.sign(after - before)
            first = len(hits) - 1 - int(np.cumsum(gain[::-1])[FEWEST_RECENT - 1 :].argmax())
            first -= FEWEST_RECENT - 1
            after = float(hits[first:].mean())
        since, traffic = sample[first].started_at, self.traffic
        scope = {"app": traffic.app, "environment": traffic.environment or ""}
        return Finding(
            signal=signal,
            summary="",
            since=since,
            until=traffic.end,
            calls=traffic.conversations(since),
            before=before,
            after=after,
            filter=scope | {"since": since.isoformat()},
        )


class Sampler:
    """Signals with the same baseline share one sample."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._days = traffic.days(traffic.end - HISTORY_DAYS * DAY)
        self._drawn: dict[object, Windows | None] = {}

    def windows(self, learn_from: datetime | None, skip: Sequence[Period]) -> Windows | None:
        """None where there is too little traffic, or too little history."""
        key = (learn_from, *skip)
        if key not in self._drawn:
            self._drawn[key] = self._draw(learn_from, skip)
        return self._drawn[key]

    def _draw(self, learn_from: datetime | None, skip: Sequence[Period]) -> Windows | None:
        traffic, end = self._traffic, self._traffic.end
        oldest = max(end - HISTORY_DAYS * DAY, learn_from or end - HISTORY_DAYS * DAY)
        days = [day for day in self._days if end - day.day * DAY > oldest]
        by_user = has_users([day for day in days if day.day])
        longest = min(_LONGEST_WINDOW_DAYS, (days[-1].day + 1) // 3) if days else 0
        if not longest:
            return None
        sizes = [votes([d for d in days if d.day <= n], by_user) for n in range(longest)]
        length = next((n + 1 for n, size in enumerate(sizes) if size >= _ENOUGH_RECENT), longest)
        start = end - length * DAY
        usual = [
            day
            for day in days
            if day.day >= length
            and not any(
                a <= end - (day.day + 1) * DAY and end - day.day * DAY <= b for a, b in skip
            )
        ]
        if sizes[length - 1] < FEWEST_RECENT or votes(usual, by_user) < FEWEST_EARLIER:
            return None
        drawn = traffic.sample((start, end), _RECENT_SAMPLE, sizes[length - 1], by_user)
        recent = sorted({each.actor: each for each in drawn}.values(), key=lambda s: s.microsecond)
        earlier = traffic.sample(
            (oldest, start), _EARLIER_SAMPLE, votes(usual, by_user), by_user, skip
        )
        return Windows(traffic, start, recent, earlier)


def put_in_words(
    finding: Finding, subject: str, causes: Sequence[Cause], whole: str = "conversations"
) -> Finding:
    finding.causes = list(causes)
    move = f"{finding.before:.1%} → {finding.after:.1%} of {whole}"
    finding.summary = f"{subject} {move} {_period(finding)}"
    return finding


def start_at(finding: Finding, since: datetime, traffic: Traffic) -> None:
    """One look sees only its own window. Give the finding the start that its alert has."""
    if since == finding.since:
        return
    move = finding.summary.removesuffix(_period(finding))
    growth = traffic.conversations(since) / max(traffic.conversations(finding.since), 1)
    calls = round(finding.calls * growth)
    for cause in finding.causes:
        cause.calls = round(cause.calls * growth)
        cause.filter["since"] = since.isoformat()
    finding.since, finding.calls, finding.filter["since"] = since, calls, since.isoformat()
    finding.summary = move + _period(finding)


def _period(finding: Finding) -> str:
    return f"since {day_and_time(finding.since)} UTC, over {finding.calls:,} conversations."
