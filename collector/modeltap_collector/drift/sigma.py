"""The plain rule: a window's mean against the same window on earlier days."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeltap_collector.drift.baseline import SPAN, fit
from modeltap_collector.drift.episodes import Bystanders, Episode, TopContributor, Watch
from modeltap_collector.drift.series import DAY, Flags, Floats, Series, trailing

QUIET_HOURS = 6  # an episode ends after this long within the threshold


class Rule(NamedTuple):
    threshold: float = 2.0  # in standard deviations
    window_hours: int = DAY
    baseline_days: int = 7


class Comparison(NamedTuple):
    """By row and hour; NaN where the window is empty or has under two days to compare with."""

    mean: Floats
    centre: Floats
    margin: Floats

    def moved(self, direction: int) -> Flags:
        return direction * (self.mean - self.centre) > self.margin


def compare(series: Series, rule: Rule) -> Comparison:
    n, total, _ = series.buckets
    count = trailing(n, rule.window_hours)
    age = np.cumsum(np.cumsum(n, axis=1) > 0, axis=1)
    is_whole = (count > 1e-6) & (age >= rule.window_hours)
    mean = np.where(is_whole, trailing(total, rule.window_hours) / np.maximum(count, 1e-6), np.nan)

    nearest = -(-rule.window_hours // DAY)  # the first earlier window that does not overlap
    past = np.full((rule.baseline_days, *n.shape), np.nan)
    for earlier, lag in zip(past, range(nearest * DAY, n.shape[1], DAY), strict=False):
        earlier[:, lag:] = mean[:, :-lag]
    days = np.isfinite(past).sum(axis=0).astype(float)
    days[days < 2] = np.nan
    centre = np.nansum(past, axis=0) / days
    deviation = np.sqrt(np.nansum((past - centre) ** 2, axis=0) / (days - 1))
    return Comparison(mean, centre, np.maximum(rule.threshold * deviation, series.least_change))


def watch(
    series: Series,
    rule: Rule,
    start: int = 0,
    known: Sequence[Episode] = (),
    top_contributor: TopContributor | None = None,
) -> Watch:
    """Judge the hours from `start` on."""
    result, bystanders = Watch(series, []), Bystanders(top_contributor)
    for row in range(series.rows):
        own = [episode for episode in known if episode.row == row]
        accepted = max((e.since for e in own if e.decision == "accepted"), default=-1)
        is_relevant = np.arange(series.first_hour, series.end_hour) > accepted
        walk = _Walk(series.row(row).weighted(1.0 * is_relevant), row, rule, bystanders)
        result.episodes += walk.run(own, start)
        result.level[row], result.margin[row] = walk.whole.centre[0], walk.whole.margin[0]
    return result


class _Walk:
    def __init__(self, series: Series, row: int, rule: Rule, bystanders: Bystanders) -> None:
        self._series, self._row, self._rule, self._bystanders = series, row, rule, bystanders
        self._hours = np.arange(series.first_hour, series.end_hour)
        self.whole = compare(series, rule)

    def run(self, episodes: list[Episode], start: int) -> list[Episode]:
        last, end = episodes[-1] if episodes else None, self._series.end_hour
        while True:
            following = None
            if last and last.closed is None:
                last.closed = self._recovery(last)
                if following := self._worsening(last):
                    last.closed = following.opened
            free_from = last.closed if last else 0
            if free_from is None:
                return episodes
            if not (following := following or self._opening(max(start, free_from), end)):
                return episodes
            following.since = max(following.since, free_from)
            episodes.append(last := following)

    def _recovery(self, episode: Episode) -> int | None:
        calm = (self._hours > episode.opened) & ~self.whole.moved(episode.direction)[0]
        is_over = trailing(1.0 * calm, QUIET_HOURS) == QUIET_HOURS
        return int(self._hours[is_over.argmax()]) + 1 if is_over.any() else None

    def _worsening(self, last: Episode) -> Episode | None:
        """A further move of one threshold, once the window holds only hours of the episode."""
        settled = max(last.decided, last.since + 2 * self._rule.window_hours)
        end = self._series.end_hour if last.closed is None else last.closed
        if last.decision != "dismissed" or not self._series.first_hour < settled < end:
            return None
        column = settled - 1 - self._series.first_hour
        bar = self.whole.mean[0, column] + last.direction * self.whole.margin[0, column]
        return self._opening(settled, end, beyond=(last.direction, bar))

    def _opening(
        self, start: int, end: int, beyond: tuple[int, float] | None = None
    ) -> Episode | None:
        def alarming(series: Series) -> Flags:
            found = compare(series, self._rule)
            flags = np.any([found.moved(direction) for direction in series.directions], axis=0)
            if beyond:
                flags &= beyond[0] * (found.mean - beyond[1]) > 0
            in_range: Flags = flags[0] & (self._hours >= start) & (self._hours < end)
            return in_range

        return self._bystanders.first_shared(self._series, self._row, alarming, self._episode_at)

    def _episode_at(self, column: int) -> Episode:
        series, opened = self._series, int(self._hours[column])
        since = opened + 1 - self._rule.window_hours
        usual = fit(
            series.between(since - SPAN, since), since - SPAN, series.kind, series.least_change
        )
        centre = self.whole.centre[0, column]
        direction = 1 if self.whole.mean[0, column] > centre else -1
        usual = usual._replace(level=np.full_like(usual.level, centre))
        return Episode(self._row, since, opened, direction, usual)
