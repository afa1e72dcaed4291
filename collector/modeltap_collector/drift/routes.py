"""The drift routes, and the jobs that check for drift and call webhooks."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field, ValidationError

from modeltap.config.drift import DetectionConfig
from modeltap.errors import reason_of
from modeltap_collector.api import ApiError, Arguments, Moment, require_order
from modeltap_collector.collector import Collector
from modeltap_collector.drift.gauges import Gauges
from modeltap_collector.drift.lifecycle import Decision
from modeltap_collector.drift.monitor import Monitor
from modeltap_collector.drift.series import DAY, WEEK
from modeltap_collector.drift.status import Status, matching
from modeltap_collector.drift.views import Alert, AlertDetail, Alerts, Backtest, Overview, State
from modeltap_collector.drift.webhook import Notifier
from modeltap_collector.metrics.leading import LeaderOnly
from modeltap_collector.store import limited_to

CHECK_SECONDS = 300
_WATCH_SECONDS = 2


class ScopeFilter(Arguments):
    app: str | None = None
    environment: str | None = None


class AlertFilter(ScopeFilter):
    signal: str | None = None
    state: State | None = None
    since: Moment | None = Field(None, description="Only alerts that had not ended by then.")
    limit: int = Field(1000, ge=1, le=10_000)


class OverviewFilter(ScopeFilter):
    hours: int = Field(WEEK, ge=DAY, le=5 * WEEK, description="How far back the charts go.")
    charts: bool = True


class OneAlert(Arguments):
    id: str = Field(max_length=100)


class BacktestRequest(Arguments):
    app: str
    since: Moment | None = Field(None, description="Default: 30 days before `until`.")
    until: Moment | None = None
    settings: dict[str, Any] = Field({}, description="Keys of [apps.APP.drift] to try.")


class Drift:
    def __init__(self, collector: Collector) -> None:
        self._deriver, self._lease = collector.deriver, collector.lease
        lock = collector.lease.lock("drift")
        self.monitor = Monitor(collector.store, collector.config, collector.public_url, lock)
        self.status = Status(collector.store, collector.config, self.monitor)
        self.notifier = Notifier(collector.store, collector.config, self.monitor.ledger)
        self.gauges = Gauges(collector.public_url, self.notifier)
        self._publishing = threading.Lock()

    async def run(self) -> None:
        await asyncio.to_thread(self._publish)
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            await asyncio.to_thread(self.monitor.check)
            await asyncio.to_thread(self._publish)

    async def watch_others(self) -> None:
        """Publish the checks and decisions that were asked of other collectors."""
        published = None
        while True:
            revision = await asyncio.to_thread(self.monitor.revision)
            if revision != published:
                await asyncio.to_thread(self._publish)
                published = revision
            await asyncio.sleep(_WATCH_SECONDS)

    def check_now(self) -> None:
        self._deriver.catch_up()
        self.monitor.check(eagerly=True)
        self._publish()

    def decide(self, alert_id: str, decision: Decision) -> Alert:
        alert = self.monitor.decide(alert_id, decision)
        self._publish()
        return alert

    def alerts(self, wanted: AlertFilter) -> Alerts:
        where = matching(**wanted.model_dump(exclude={"since", "limit"}))
        if wanted.since:
            where.add(f"ended_at IS NULL OR ended_at > {where.bind(wanted.since, 'DateTime64(6)')}")
        return Alerts(self.monitor.ledger.alerts(where, wanted.limit))

    @limited_to(None)
    def _publish(self) -> None:
        if not self._lease.held:
            return
        with self._publishing:  # or an older snapshot could overwrite a newer one
            self.gauges.overview = self.status.overview(None, None, WEEK, with_charts=False)
        self.notifier.wake()


def install(collector: Collector) -> None:
    drift = Drift(collector)
    collector.registry.register(LeaderOnly(collector.lease, drift.gauges))
    collector.jobs += map(collector.lease.while_held, (drift.run, drift.notifier.run))
    if not collector.store.embedded:
        collector.jobs.append(collector.lease.while_held(drift.watch_others))

    @collector.api.get("/api/alerts")
    def alerts(wanted: AlertFilter) -> Alerts:
        """List drift alerts: the open ones, then the newest."""
        return drift.alerts(wanted)

    @collector.api.get("/api/alerts/{id}")
    def alert(wanted: OneAlert) -> AlertDetail:
        """One alert with its chart, prompt diff, worst conversations and incident."""
        return drift.status.detail(wanted.id)

    @collector.api.post("/api/alerts/{id}/accept")
    def accept(wanted: OneAlert) -> Alert:
        """Make the alert's new level the baseline."""
        return drift.decide(wanted.id, "accepted")

    @collector.api.post("/api/alerts/{id}/dismiss")
    def dismiss(wanted: OneAlert) -> Alert:
        """Keep the baseline, and silence the signal until it recovers or worsens."""
        return drift.decide(wanted.id, "dismissed")

    @collector.api.get("/api/drift")
    def overview(wanted: OverviewFilter) -> Overview:
        """Each app's signals against their baselines, as of the last check."""
        return drift.status.overview(wanted.app, wanted.environment, wanted.hours, wanted.charts)

    @collector.api.post("/api/drift/check")
    def check(wanted: AlertFilter) -> Alerts:
        """Judge now the hours whose calls changed, up to 60 days of them, and list the alerts."""
        drift.check_now()
        return drift.alerts(wanted)

    @collector.api.post("/api/drift/backtest")
    def backtest(wanted: BacktestRequest) -> Backtest:
        """List the alerts that other settings would have raised on one app."""
        settings = _tried_settings(collector.config.app(wanted.app).drift, wanted.settings)
        until = min(wanted.until or datetime.now(UTC), datetime.now(UTC))
        since = wanted.since or until - timedelta(days=30)
        require_order(since, until)
        collector.deriver.catch_up()
        return drift.monitor.backtest(wanted.app, settings, since, until)


def _tried_settings(configured: DetectionConfig, tried: dict[str, Any]) -> DetectionConfig:
    kept = configured.model_dump(include=set(DetectionConfig.model_fields), exclude_unset=True)
    try:
        return DetectionConfig.model_validate(kept | tried)
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, ("settings", *fault["loc"])))
        raise ApiError(400, f"{name}: {reason_of(fault)}.") from None
