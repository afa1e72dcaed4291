"""The drift check: brings the rollup, the alerts and the charts up to date with the store."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from modeltap.config import Config
from modeltap.config.drift import DetectionConfig
from modeltap_collector.api import ApiError
from modeltap_collector.drift import charts, history, lifecycle, rollup
from modeltap_collector.drift.baseline import SPAN
from modeltap_collector.drift.clock import HOUR, hour_of, time_of
from modeltap_collector.drift.ledger import Case, Ledger
from modeltap_collector.drift.observations import Scope
from modeltap_collector.drift.review import Review
from modeltap_collector.drift.series import DAY
from modeltap_collector.drift.shifts import Look
from modeltap_collector.drift.views import Alert, Backtest
from modeltap_collector.store import Store, Where
from modeltap_collector.store.lease import SharedLock

LONGEST_REPLAY = 60 * DAY
_LOOKS_KEPT = LONGEST_REPLAY * HOUR
_APPS_AT_ONCE = 100
_MOST_FUTURE_HOURS = 48
_REVISION = """
SELECT (SELECT max(version) FROM drift_progress), (SELECT max(version) FROM drift_alerts)
SETTINGS final = 0"""


class Progress(Struct):
    mark: rollup.Mark = rollup.Mark()
    future_hours: list[int] = []  # have calls, from a clock that runs ahead; judged when they come
    looks: list[Look] = []
    checked_at: datetime | None = None


class Monitor:
    def __init__(self, store: Store, config: Config, public_url: str, lock: SharedLock) -> None:
        self.ledger = Ledger(store, public_url)
        self._store = store
        self._config = config
        self._lock = lock

    def progress(self) -> Progress:
        stored = self._store.value("SELECT progress FROM drift_progress WHERE name = 'check'")
        return msgspec.json.decode(stored, type=Progress) if stored else Progress()

    def revision(self) -> object:
        """Changes with each check and decision, whichever collector made it."""
        return self._store.rows(_REVISION)

    def check(self, *, eagerly: bool = False) -> None:
        """Judge every hour that has changed. A check that dies on the way is safe to redo."""
        with self._lock:
            progress, now = self.progress(), datetime.now(UTC)
            mark, changed = rollup.refresh(self._store, progress.mark)
            hours = {*changed, *progress.future_hours}
            if eagerly:
                hours.add(hour_of(now) - DAY)
            looks = {look.scope: look for look in progress.looks if now - look.at < _LOOKS_KEPT}
            if past := [hour for hour in hours if hour <= hour_of(now)]:
                newest = history.newest_hours(self._store, min(past), hour_of(now) + 1)
                for apps, start, end in _groups(newest, min(past)):
                    if watched := [app for app in apps if self._config.app(app).drift.enabled]:
                        self._review(watched, start, end, looks, eagerly)
            self._end_abandoned()
            future = sorted(hour for hour in hours if hour > hour_of(now))[:_MOST_FUTURE_HOURS]
            text = msgspec.json.encode(Progress(mark, future, list(looks.values()), now)).decode()
            self._store.insert("drift_progress", [{"name": "check", "progress": text}])

    def decide(self, alert_id: str, decision: lifecycle.Decision) -> Alert:
        with self._lock:
            case = self.case(alert_id)
            alert = case.alert
            if alert.state != decision:
                if alert.ended_at is not None:
                    ending = "recovered" if alert.state == "dismissed" else f"been {alert.state}"
                    raise ApiError(409, f"Alert {alert.id} has already {ending}.")
                lifecycle.decide(case, decision)
                self.ledger.save([case])
            return alert

    def case(self, alert_id: str) -> Case:
        where = Where()
        cases = self.ledger.cases(where.add(f"id = {where.bind(alert_id.strip().lower())}"))
        if not cases:
            raise ApiError(404, "No alert has this id.")
        return cases[0]

    def backtest(
        self, app: str, settings: DetectionConfig, since: datetime, until: datetime
    ) -> Backtest:
        """Judge the app's history as if no alert had ever been stored."""
        with self._lock:  # the mark stays, so that the next check judges these hours too
            rollup.refresh(self._store, self.progress().mark)
        newest = history.newest_hours(self._store, hour_of(since), hour_of(until) + 1)
        if app not in newest:
            raise ApiError(404, "No calls of this app are stored for that time.")
        alerts: list[Alert] = []
        for apps, start, end in _groups({app: newest[app]}, hour_of(since)):
            period = history.period_ending(self._store, start - SPAN, end)
            review = Review(self._store, lambda app: settings, apps, period, [])
            review.run(start)
            review.look_at_inputs(start, {}, eagerly=True)
            alerts = sorted((case.alert for case in review.cases), key=lambda alert: alert.since)
            since, until = time_of(start), period.newest
        incidents = len({alert.incident for alert in alerts})
        return Backtest(since=since, until=until, incidents=incidents, alerts=alerts)

    def _review(
        self, apps: Sequence[str], start: int, end: int, looks: dict[Scope, Look], eagerly: bool
    ) -> None:
        period = history.period_ending(self._store, start - SPAN, end)
        where = Where()
        where.add(f"app IN {where.bind(apps, 'Array(String)')}")
        oldest = where.bind(time_of(period.first_hour), "DateTime64(6)")
        cases = self.ledger.cases(where.add(f"ended_at IS NULL OR ended_at > {oldest}"))
        stored = set(map(msgspec.msgpack.encode, cases))
        review = Review(self._store, lambda app: self._config.app(app).drift, apps, period, cases)
        review.run(start)
        review.look_at_inputs(start, looks, eagerly=eagerly)
        self.ledger.save([c for c in review.cases if msgspec.msgpack.encode(c) not in stored])
        charts.save(self._store, review.drawings, start)

    def _end_abandoned(self) -> None:
        ended = [
            case
            for case in self.ledger.cases(Where().add("ended_at IS NULL"))
            if lifecycle.is_abandoned(case)
            or not self._config.app(case.alert.app).drift.watches(case.alert.signal)
        ]
        for case in ended:
            lifecycle.end(case, case.alert.until)
        self.ledger.save(ended)


def _groups(newest: dict[str, int], changed: int) -> Iterator[tuple[list[str], int, int]]:
    """Apps whose traffic ends at about the same time, with the hours to judge: start and end."""
    waiting = sorted(newest, key=lambda app: (-newest[app], app))
    while waiting:
        end = newest[waiting[0]] + 1
        apps = [app for app in waiting[:_APPS_AT_ONCE] if newest[app] > end - SPAN]
        yield apps, max(changed, end - LONGEST_REPLAY) // DAY * DAY, end
        waiting = waiting[len(apps) :]
