"""Recent scores as gauges. A score can be replaced, so a counter could not follow it."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector as MetricSource

from modeltap_collector.calls.conditions import ENVIRONMENT_SQL
from modeltap_collector.metrics.counters import LABEL_CAPS
from modeltap_collector.store import Store, StoreError

_LABELS = ("app", "environment", "name", "source")
# By when the score was written, since a judge or a person comes long after the call.
_LAST_HOUR = f"""
SELECT app, {ENVIRONMENT_SQL} AS environment, name, source,
    avg(value) AS mean, count(value) AS scored, count() - scored AS unscored
FROM scores WHERE written_at > now() - INTERVAL 1 HOUR AND started_at > now() - INTERVAL 30 DAY
    AND (source = 'feedback' OR started_at > now() - INTERVAL 1 DAY)
GROUP BY ALL ORDER BY scored DESC LIMIT {LABEL_CAPS["name"]} BY app LIMIT 5000
"""


class RecentScores(MetricSource):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        means = GaugeMetricFamily(
            "modeltap_score_mean", "Mean of the scores given in the last hour.", labels=_LABELS
        )
        counts = GaugeMetricFamily(
            "modeltap_score_calls",
            "Calls scored, or left unscored, in the last hour.",
            labels=(*_LABELS, "status"),
        )
        try:
            rows = self._store.rows(_LAST_HOUR)
        except StoreError:
            rows = []
        for row in rows:
            labels = [row[label] for label in _LABELS]
            if row["mean"] is not None:
                means.add_metric(labels, row["mean"])
            for status in ("scored", "unscored"):
                counts.add_metric([*labels, status], row[status])
        yield from (means, counts)
