"""The default method: add up capped hourly evidence against a seasonal baseline.

A verdict on an hour depends only on earlier hours and earlier episodes. So history that is judged
in one go and history that is judged as it arrives give the same episodes.
"""

from collections.abc import Sequence

import numpy as np

from modeltap_collector.drift.baseline import SPAN, Baseline, fit, unknown_hours
from modeltap_collector.drift.episodes import Bystanders, Episode, TopContributor, Watch
from modeltap_collector.drift.evidence import HOUR_CAP, LOOKBACK, STEPS, Hours, moved, strongest
from modeltap_collector.drift.series import DAY, WEEK, Buckets, Flags, Floats, Ints, Series

LEARNING_HOURS = 2 * DAY
LEAST_OBSERVATIONS = 20
MOST_LAG = 3 * DAY  # the newest hours stay out of the baseline, lest it follow a slow slide
RECOVERY = 7.0  # the evidence for the old level that ends an episode


def watch(
    series: Series,
    thresholds: Floats,
    start: int = 0,
    known: Sequence[Episode] = (),
    top_contributor: TopContributor | None = None,
) -> Watch:
    """Judge the hours from `start` on, which is a midnight. `thresholds` has one value a row."""
    walk = _Walk(series, thresholds, start, top_contributor)
    for episode in known:
        walk.follow(episode)
    for day in range(max(start, series.first_hour) // DAY * DAY, series.end_hour, DAY):
        walk.judge_day(day)
    for episode in walk.result.episodes:
        end = series.end_hour if episode.closed is None else episode.closed
        walk.draw([episode.row], episode.baseline, episode.since, end)
    return walk.result


class _Walk:
    def __init__(
        self, series: Series, thresholds: Floats, start: int, top_contributor: TopContributor | None
    ) -> None:
        self.result = Watch(series, [])
        self._series = series
        self._thresholds = thresholds
        self._start = start
        self._bystanders = Bystanders(top_contributor)
        self._learnable = np.ones_like(series.buckets.n)
        self._free_from = np.full(series.rows, series.first_hour)  # no episode covers later hours
        self._accepted: dict[int, Episode] = {}

    def follow(self, episode: Episode) -> None:
        """Find where the episode ends, and keep its hours out of the baseline."""
        row, worse = episode.row, None
        if episode.closed is None:
            episode.closed = self._recovery(episode)
            if episode.decision == "dismissed" and (worse := self._worsening(episode)):
                episode.closed = worse.since
        self.result.episodes.append(episode)
        if episode.decision == "accepted":
            self._learnable[row, self.result.columns(0, episode.since)] = 0
            self._accepted[row] = episode
        else:
            self._learnable[row, self.result.columns(episode.since, episode.closed)] = 0
        end = self._series.end_hour if episode.closed is None else episode.closed
        self._free_from[row] = max(self._free_from[row], end)
        if worse:
            self.follow(worse)

    def judge_day(self, day: int) -> None:
        end = min(day + DAY, self._series.end_hour)
        baseline, ready_from = self._baseline(day)
        ready = np.arange(day, end) >= ready_from[:, None]
        self.draw(range(self._series.rows), baseline, day, end, ready)
        # The hours of learning are no evidence either.
        self._free_from = np.where(
            ready.any(axis=1), np.maximum(self._free_from, ready_from), self._free_from
        ).astype(int)
        score = _score(self._series, baseline, self._free_from, day, end)
        is_alarming = (score > self._thresholds[:, None]) & ready
        for row in np.flatnonzero(is_alarming.any(axis=1)).tolist():
            series, usual = self._series.row(row), baseline.row(row)
            while episode := self._opening(series, row, usual, self._free_from[row], day, end):
                self.follow(episode)

    def draw(
        self,
        rows: Sequence[int],
        baseline: Baseline,
        start: int,
        end: int,
        ready: Flags | bool = True,
    ) -> None:
        usual = baseline.between(start, end)
        margin = 2 * np.sqrt(usual.doubt**2 + usual.noise + usual.spread / usual.volume)
        skipped = max(self._series.first_hour - start, 0)
        kept = slice(skipped, max(min(end, self._series.end_hour) - start, skipped))
        for target, values in ((self.result.level, usual.level), (self.result.margin, margin)):
            target[rows, self.result.columns(start, end)] = np.where(ready, values, np.nan)[:, kept]

    def _baseline(self, day: int) -> tuple[Baseline, Floats]:
        """The day's baseline, and the hour from which each row has learnt enough."""
        series, oldest = self._series, day - SPAN
        history = np.array(series.between(oldest, day)) * series.cut(self._learnable, oldest, day)
        first_seen = oldest + (history[0] > 0).argmax(axis=1)
        lag = np.minimum((day - first_seen) // 4, MOST_LAG)
        history *= np.arange(oldest, day) < (day - lag)[:, None]
        past = Buckets(*history)
        baseline = fit(past, oldest, series.kind, series.least_change)
        is_enough = past.n.sum(axis=1) >= LEAST_OBSERVATIONS
        ready_from = np.where(is_enough, first_seen + LEARNING_HOURS, np.inf)

        for row, episode in self._accepted.items():
            if day < episode.since + WEEK:  # too soon for a fit of its own: keep the old rhythm
                usable = series.row(row).weighted(self._learnable[row])
                carried = _new_level(usable, episode, max(episode.decided, day - int(lag[row])))
                for target, values in zip(baseline, carried, strict=True):
                    target[row] = values[0]
                ready_from[row] = episode.decided
        for period, is_unknown in unknown_hours(past.n, oldest).items():
            rows = set(np.flatnonzero(is_unknown.any(axis=1)).tolist())
            for episode in self.result.episodes:
                if episode.row in rows and episode.since >= oldest:
                    _allow_for_rhythm(series, episode, baseline, is_unknown, period, day)
        return baseline, ready_from

    def _opening(
        self, series: Series, row: int, baseline: Baseline, free_from: int, start: int, end: int
    ) -> Episode | None:
        """The first episode that one row's hours from `start` up to `end` prove."""
        if max(start, free_from) >= end:
            return None

        def alarming(series: Series) -> Flags:
            score = _score(series, baseline, np.array([free_from]), start, end)
            flags: Flags = score[0] > self._thresholds[row]
            return flags

        def episode_at(index: int) -> Episode:
            opened = start + index
            oldest = max(opened + 1 - LOOKBACK, free_from)
            hours = Hours(series, baseline, oldest, opened + 1)
            to_the_end = np.cumsum(hours.for_each_step()[:, 0, ::-1], axis=1)
            step, length = np.unravel_index(to_the_end.argmax(), to_the_end.shape)
            direction = hours.step_direction(int(step))
            return Episode(row, opened - int(length), opened, direction, baseline)

        return self._bystanders.first_shared(series, row, alarming, episode_at)

    def _recovery(self, episode: Episode) -> int | None:
        """The hour after the one that shows the series to be back at its baseline."""
        series, direction = self._series.row(episode.row), episode.direction
        if episode.opened + 1 >= series.end_hour:
            return None
        hours = Hours(series, episode.baseline, episode.since, series.end_hour)
        hours.allow_for_own_spread()
        step = direction * np.maximum(direction * hours.step_so_far()[0], STEPS[0])
        later = slice(episode.opened + 1 - episode.since, None)
        for_new_level = hours.evidence(np.roll(step, 1), from_edge=False)[0, later]
        for_old_level = np.minimum(-for_new_level, HOUR_CAP)
        for_small_move = hours.evidence(direction * STEPS[0])[0, later]
        back = lingering = 0.0
        pairs = zip(for_old_level.tolist(), for_small_move.tolist(), strict=True)
        for hour, (old, small) in enumerate(pairs, start=episode.opened + 1):
            back, lingering = back + old, lingering + small
            if back >= RECOVERY and lingering <= 0 and hour >= self._start:
                return hour + 1
            if not 0 < back < RECOVERY:
                back = lingering = 0.0
        return None

    def _worsening(self, dismissed: Episode) -> Episode | None:
        """A further move in the same direction, from the level at which it was dismissed."""
        series = self._series.row(dismissed.row).only(dismissed.direction)
        level = _new_level(series, dismissed, dismissed.decided)
        end = series.end_hour if dismissed.closed is None else dismissed.closed
        start = max(dismissed.decided, self._start)
        worse = self._opening(series, dismissed.row, level, dismissed.decided, start, end)
        if worse:
            worse.baseline = dismissed.baseline
        return worse


def _allow_for_rhythm(
    series: Series, episode: Episode, baseline: Baseline, is_unknown: Flags, period: int, day: int
) -> None:
    """An episode on first sight of some hours of the day or week may have been their rhythm.

    Those hours tolerate the same move until they have been learnt twice. Otherwise a strong
    weekend effect would raise an alert every week, and so never enter the baseline.
    """
    row, start, end = episode.row, episode.since, episode.closed
    if end is None or end > day + DAY or end - start >= period or episode.decision == "accepted":
        return
    returns = np.arange(start, end) + period * np.arange(1, SPAN // period + 1)[:, None]
    in_view = (returns >= day + DAY - WEEK) & (returns < day + DAY)
    in_view &= is_unknown[row, returns % WEEK]
    if not in_view.any():
        return
    n, total, _ = (part[0] for part in series.row(row).between(start, end))
    seen = np.where(n > 0, total / np.maximum(n, 1), total.sum() / max(n.sum(), 1))
    hours_of_week = returns[in_view] % WEEK
    move = np.abs(seen[np.nonzero(in_view)[1]] - baseline.level[row, hours_of_week])
    baseline.doubt[row, hours_of_week] += np.maximum(move, move.mean())


def _new_level(series: Series, episode: Episode, end: int) -> Baseline:
    """The level that an episode had reached. Its first hour has only partly moved."""
    start = max(min(episode.since + 1, episode.opened), episode.decided - MOST_LAG)
    return moved(series, episode.baseline, start, end)


def _score(series: Series, baseline: Baseline, free_from: Ints, start: int, end: int) -> Floats:
    hours = Hours(series, baseline, start - LOOKBACK, end)
    counted = (hours.n > 0) & (np.arange(start - LOOKBACK, end) >= free_from[:, None])
    return strongest(hours.for_each_step(), 1.0 * counted, end - start)
