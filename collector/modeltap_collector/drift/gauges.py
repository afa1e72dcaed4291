"""The alerts as Prometheus sees them. A scrape reads a snapshot, and so never waits for a check."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector as MetricSource

from modeltap_collector.drift.views import Overview
from modeltap_collector.drift.webhook import Notifier

_LABELS = ("app", "environment", "signal")
_MOST_QUIET_SERIES = 20_000


class Gauges(MetricSource):
    def __init__(self, public_url: str, notifier: Notifier) -> None:
        self.overview = Overview([], None)
        self._public_url = public_url
        self._notifier = notifier

    def collect(self) -> Iterator[Metric]:
        overview = self.overview
        alert = GaugeMetricFamily(
            "modeltap_drift_alert",
            "1 while a drift alert is open. Absent while the signal is still being learnt.",
            labels=_LABELS,
        )
        info = GaugeMetricFamily(
            "modeltap_drift_alert_info", "Each open drift alert.", labels=(*_LABELS, "id", "link")
        )
        for scope in overview.apps:
            for status in scope.signals:
                labels = (scope.app, scope.environment, status.signal)
                if status.state == "alert":
                    link = f"{self._public_url}/alert/{status.alert_id}"
                    alert.add_metric(labels, 1)
                    info.add_metric((*labels, str(status.alert_id), link), 1)
                elif status.state != "learning" and len(alert.samples) < _MOST_QUIET_SERIES:
                    alert.add_metric(labels, 0)
        yield from (alert, info)
        if overview.checked_at:
            yield GaugeMetricFamily(
                "modeltap_drift_checked_timestamp_seconds",
                "When the last finished drift check began.",
                overview.checked_at.timestamp(),
            )
        yield CounterMetricFamily(
            "modeltap_drift_webhook_failures",
            "Attempts to reach a drift webhook that failed.",
            self._notifier.failures,
        )
