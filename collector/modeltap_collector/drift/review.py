"""Runs the detectors over the tracks of some apps, and carries the episodes into their alerts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from modeltap.config.drift import DetectionConfig
from modeltap_collector.drift import breakdown, detector, explain, history, lifecycle, shifts, sigma
from modeltap_collector.drift.charts import Drawing
from modeltap_collector.drift.clock import HOUR, time_of
from modeltap_collector.drift.episodes import Episode
from modeltap_collector.drift.evidence import threshold
from modeltap_collector.drift.history import Period, Track
from modeltap_collector.drift.ledger import Case, Stretch
from modeltap_collector.drift.observations import Scope
from modeltap_collector.drift.series import WEEK, Buckets, stacked
from modeltap_collector.drift.shifts import SHIFT_SIGNALS, Look
from modeltap_collector.drift.signals import tail_tokens
from modeltap_collector.store import Store

_GROWTH_TO_EXPLAIN_AGAIN = 1.25
_SUPERSEDED_AFTER_HOURS = 6


class _Seen(NamedTuple):
    track: Track
    episode: Episode


class Review:
    """One pass over the hours from `start` on. It changes `cases`, and stores nothing."""

    def __init__(
        self,
        store: Store,
        settings: Callable[[str], DetectionConfig],
        apps: Sequence[str],
        period: Period,
        cases: Iterable[Case],
    ) -> None:
        self._store, self._settings, self._period = store, settings, period
        self.drawings: list[Drawing] = []
        self._cases: defaultdict[Scope, list[Case]] = defaultdict(list)
        for case in cases:
            self._cases[case.scope].append(case)
        self._loaded = history.load(store, apps, period, self._fixed_tails())
        self._tracks = [
            self._as_remembered(track)
            for track in self._loaded
            if track.measure.signal not in settings(track.scope.app).ignore
        ]
        self._seen: dict[int, _Seen] = {}  # by the id of the stretch
        scopes = Counter(scope.app for scope in {track.scope for track in self._tracks})
        self._series_count = Counter(track.scope.app for track in self._tracks)
        self._series_count.update({app: n * len(SHIFT_SIGNALS) for app, n in scopes.items()})

    @property
    def cases(self) -> list[Case]:
        return [case for cases in self._cases.values() for case in cases]

    def run(self, start: int) -> None:
        alike = defaultdict(list)
        for track in self._tracks:
            series, rule = track.series, self._rule(track.scope.app)
            alike[series.kind, series.least_change, series.directions, rule].append(track)
        new = [seen for tracks in alike.values() for seen in self._judge(tracks, start)]
        known = {id(case) for case in self.cases}
        for seen in sorted(new, key=lambda s: (s.episode.opened, s.track.measure.variant)):
            self._file(seen)
        for cases in self._cases.values():
            for position, case in enumerate(cases):
                if case.memory.stretches and case.alert.ended_at is None:
                    self._update(case)
                if id(case) not in known:
                    lifecycle.join_incident(case.alert, (each.alert for each in cases[:position]))

    def look_at_inputs(self, start: int, looks: dict[Scope, Look], *, eagerly: bool) -> None:
        """Look for input shift wherever there are new calls, and note that in `looks`."""
        due = [
            (look, last)
            for look in self._new_looks()
            if shifts.is_due(look, last := looks.get(look.scope), eagerly=eagerly)
        ]
        for look, last in due:
            app, since = look.scope.app, last.at if last and last.judged else time_of(start)
            signals = [name for name in SHIFT_SIGNALS if name not in self._settings(app).ignore]
            cases, allowance = self._cases[look.scope], self._allowance(app)
            for at in shifts.moments(since, look.at, scopes=len(due)) if signals else ():
                look.judged = shifts.look(self._store, look.scope, at, cases, signals, allowance)
            looks[look.scope] = look

    def _new_looks(self) -> Iterator[Look]:
        for track in self._loaded:
            if track.measure.signal == "retry":  # which is measured on every call
                at = min(time_of(track.last_hour + 1), self._period.newest + HOUR.resolution)
                last_week = track.items[: track.last_hour + 1 - track.series.first_hour][-WEEK:]
                yield Look(track.scope, at, int(last_week.sum()))

    def _judge(self, tracks: Sequence[Track], start: int) -> list[_Seen]:
        """Follow the tracks' known episodes, and give back the new ones."""
        series = stacked([track.series for track in tracks])
        known = {
            stretch.episode(row, case.alert): stretch
            for row, track in enumerate(tracks)
            for case, stretch in self._stretches(track)
        }

        def top_contributor(episode: Episode) -> tuple[str, Buckets] | None:
            return breakdown.top_contributor(self._store, tracks[episode.row], episode)

        if rule := self._rule(tracks[0].scope.app):
            watch = sigma.watch(series, rule, start, list(known), top_contributor)
        else:
            thresholds = np.array([threshold(self._allowance(t.scope.app)) for t in tracks])
            watch = detector.watch(series, thresholds, start, list(known), top_contributor)
        self.drawings += map(Drawing, tracks, watch.level, watch.margin)
        for episode, stretch in known.items():
            stretch.closed = episode.closed
            self._seen[id(stretch)] = _Seen(tracks[episode.row], episode)
        return [_Seen(tracks[found.row], found) for found in watch.episodes if found not in known]

    def _file(self, seen: _Seen) -> None:
        """Open an alert, unless another variant of the signal has one for the same move."""
        track, episode = seen
        stretch = Stretch.of(episode, track.measure.variant, track.series.kind)
        self._seen[id(stretch)] = seen
        for case in self._cases[track.scope]:
            if case.alert.signal == track.measure.signal and _belongs(stretch, case):
                if case.alert.state != "open":
                    stretch.decided = episode.opened + 1
                if case.alert.state == "accepted":
                    stretch.closed = stretch.decided
                case.memory.stretches.append(stretch)
                return
        finding = explain.measure_move(track, episode, self._period.newest)
        opened_at = min(time_of(episode.opened + 1), self._period.newest)
        case = lifecycle.open_case(track.scope, finding, opened_at)
        case.memory.stretches.append(stretch)
        self._cases[track.scope].append(case)

    def _update(self, case: Case) -> None:
        stretches = case.memory.stretches
        followed = [self._seen[id(each)] for each in stretches if id(each) in self._seen]
        # The signal's main series speaks for the alert wherever it has moved.
        followed.sort(key=lambda seen: seen.track.measure.variant)
        for stretch in stretches:
            seen = self._seen.get(id(stretch))
            if seen and stretch.closed is None and self._is_superseded(seen.track):
                stretch.closed = seen.episode.closed = seen.track.last_hour + 1
        if not followed:
            return
        lead = next((seen for seen in followed if seen.episode.closed is None), None)
        self._restate(case, *(lead or followed[0]))
        ends = [stretch.closed for stretch in stretches if stretch.closed is not None]
        if len(ends) == len(stretches):
            lifecycle.end(case, min(time_of(max(ends)), self._period.newest))

    def _restate(self, case: Case, track: Track, episode: Episode) -> None:
        finding = explain.measure_move(track, episode, self._period.newest)
        if episode.since < self._period.first_hour:  # its start is no longer loaded
            lifecycle.extend(case, finding.until)
            return
        causes, memory = case.alert.causes, case.memory
        if self._needs_causes(case, finding.calls) or memory.variant != track.measure.variant:
            abnormal = self._abnormal(case)
            causes = explain.find_causes(self._store, track, finding, episode.direction, abnormal)
            memory.explained_calls, memory.variant = finding.calls, track.measure.variant
        explain.put_in_words(track, finding, causes)
        lifecycle.restate(case, finding)
        explain.note_calibration(self._store, case.alert, track.measure)

    def _needs_causes(self, case: Case, calls: int) -> bool:
        explained = case.memory.explained_calls
        is_young = case.alert.until - case.alert.since < explain.CAUSES_WINDOW
        return not explained or (is_young and calls > _GROWTH_TO_EXPLAIN_AGAIN * explained)

    def _abnormal(self, case: Case) -> list[tuple[datetime, datetime]]:
        """The times of the signal's earlier alerts; for an accepted one, all time before it."""
        return [
            (time_of(self._period.first_hour), other.since)
            if other.state == "accepted"
            else (other.since, other.ended_at or other.until)
            for other in (each.alert for each in self._cases[case.scope] if each is not case)
            if other.signal == case.alert.signal and other.since <= case.alert.since
        ]

    def _is_superseded(self, track: Track) -> bool:
        """Whether a score has gone on in a new series, as after a change of judge."""
        return track.measure.source == "scores" and any(
            (other.scope, other.measure.signal) == (track.scope, track.measure.signal)
            and other.first_hour > track.first_hour
            and other.last_hour >= track.last_hour + _SUPERSEDED_AFTER_HOURS
            for other in self._tracks
        )

    def _stretches(self, track: Track) -> list[tuple[Case, Stretch]]:
        found = [
            (case, stretch)
            for case in self._cases[track.scope]
            if case.alert.signal == track.measure.signal
            for stretch in case.memory.stretches
            if stretch.variant == track.measure.variant
        ]
        return sorted(found, key=lambda pair: pair[1].opened)

    def _as_remembered(self, track: Track) -> Track:
        """A pass-or-fail score stays a rate while an alert's baseline says so."""
        for _, stretch in self._stretches(track):
            track.series = replace(track.series, kind=stretch.kind)
        return track

    def _fixed_tails(self) -> dict[Scope, int]:
        return {
            case.scope: tokens
            for case in self.cases
            for stretch in case.memory.stretches
            if (tokens := tail_tokens(case.alert.signal, stretch.variant))
        }

    def _allowance(self, app: str) -> float:
        """The false alarms a month that each of the app's series may raise."""
        return self._settings(app).false_alarms_per_month / max(self._series_count[app], 1)

    def _rule(self, app: str) -> sigma.Rule | None:
        settings = self._settings(app)
        if settings.method != "sigma":
            return None
        return sigma.Rule(settings.threshold, settings.window_hours, settings.baseline_days)


def _belongs(stretch: Stretch, case: Case) -> bool:
    """Whether the stretch shows, in another variant, the move that the case is about."""
    alert, others = case.alert, case.memory.stretches
    if alert.state == "resolved" or not others:
        return False
    if alert.state != "open" and any(other.variant == stretch.variant for other in others):
        return False  # it has worsened, or moved again
    ends = [other.closed for other in others if other.closed is not None]
    # An accepted move may show in a slower variant only afterwards.
    start = stretch.since if alert.state == "accepted" else stretch.opened
    return len(ends) < len(others) or start < max(ends)
