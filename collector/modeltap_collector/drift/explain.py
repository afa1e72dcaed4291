"""Turns an episode into a finding: what moved, from what to what, since when, and why."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from modeltap_collector.drift import breakdown, causes, wording
from modeltap_collector.drift.clock import HOUR, time_of
from modeltap_collector.drift.episodes import Episode
from modeltap_collector.drift.findings import Cause, Finding
from modeltap_collector.drift.history import Track
from modeltap_collector.drift.series import DAY, Floats
from modeltap_collector.drift.signals import Measure
from modeltap_collector.drift.views import Alert
from modeltap_collector.judging.calibrations import standing
from modeltap_collector.prompts.sightings import FILTER_NAMES
from modeltap_collector.store import Store

# Causes are read from an alert's first days. Later changes would only blur them.
CAUSES_WINDOW = 3 * DAY * HOUR
_JUDGE_PREFIX = "score:judge."


def measure_move(track: Track, episode: Episode, newest: datetime) -> Finding:
    """The finding without its causes."""
    series, measure = track.series, track.measure
    end = track.last_hour + 1 if episode.closed is None else episode.closed
    end = max(end, episode.opened + 1)
    n, total, _ = (part[0] for part in series.between(episode.since, end))
    expected = n * episode.baseline.between(episode.since, end).level[0]
    excess = episode.direction * (total - expected)
    first, last = _moved_hours(excess, n, episode.opened - episode.since)
    hours = slice(first, len(n) if episode.closed is None else last + 1)
    since = time_of(episode.since + hours.start)
    until = min(time_of(episode.since + hours.stop), newest)
    count = max(n[hours].sum(), 1e-9)
    items = series.cut(track.items[None] * 1.0, episode.since, end)[0]
    finding = Finding(
        signal=measure.signal,
        summary="",
        since=since,
        until=until,
        calls=int(items[hours].sum()),
        before=measure.shown(float(expected[hours].sum() / count)),
        after=measure.shown(float(total[hours].sum() / count)),
        unit=measure.unit,
        filter={**track.scope._asdict(), "since": since.isoformat(), **measure.filter},
    )
    if episode.closed is not None:
        finding.filter["until"] = time_of(episode.since + hours.stop).isoformat()
    return finding


def find_causes(
    store: Store,
    track: Track,
    finding: Finding,
    direction: int,
    abnormal: Sequence[tuple[datetime, datetime]],
) -> list[Cause]:
    level = np.log(finding.before) if track.measure.is_logarithmic else finding.before
    window = first_days(finding)
    parts = breakdown.slices(store, track, window, float(level), direction, abnormal)
    subject = "tool" if track.measure.source == "tools" else ""
    return causes.rank(parts[0], parts[1:], direction, subject) if parts else []


def put_in_words(track: Track, finding: Finding, found: Sequence[Cause]) -> None:
    for cause in found:
        name = FILTER_NAMES.get(cause.dimension, cause.dimension)
        if cause.dimension == "served_model" and not track.measure.is_about_failed_calls:
            name = "counted_model"  # `model` would add what was asked of it and served by another
        cause.filter = finding.filter | {name: cause.value}
    finding.causes = list(found)
    finding.summary = wording.summary(
        track.measure, finding.before, finding.after, finding.since, finding.calls, found
    )


def note_calibration(store: Store, alert: Alert, measure: Measure) -> None:
    """A judge's score means little until the judge has been compared with people."""
    if measure.signal.startswith(_JUDGE_PREFIX):
        alert.calibration = standing(store, alert.app).get(measure.variant, "uncalibrated")
        alert.summary += f" Calibration of the judge: {alert.calibration}."


def first_days(finding: Finding) -> tuple[datetime, datetime]:
    """`until` may be the start of the newest call, which belongs to the window."""
    return finding.since, min(finding.until + HOUR.resolution, finding.since + CAUSES_WINDOW)


def _moved_hours(excess: Floats, n: Floats, opened: int) -> tuple[int, int]:
    """The first and last hour, around `opened`, that lie nearer the new level than the old."""
    first, last = 0, opened
    for _ in range(3):
        move = excess[first : last + 1].sum() / max(n[first : last + 1].sum(), 1e-9)
        gain = excess - n * max(move, 0) / 2
        first = opened - int(np.cumsum(gain[opened::-1]).argmax())
        last = opened + int(np.cumsum(gain[opened:]).argmax())
    return first, last
