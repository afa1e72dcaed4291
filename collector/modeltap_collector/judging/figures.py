"""What the judge has done and cost, as metrics and for `modeltap judge status`."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector as MetricSource

from modeltap.config.judge import JudgeConfig
from modeltap.scores import Calibration
from modeltap_collector.judging.budget import Budget, Spent
from modeltap_collector.judging.calibrations import standings
from modeltap_collector.metrics.counters import LABEL_CAPS
from modeltap_collector.store import Store, StoreError

_BUSIEST = f"ORDER BY count() DESC LIMIT {10 * LABEL_CAPS['app']}"
_SPENDING = f"""
SELECT app, purpose, sum(cost_usd) AS usd, sum(input_tokens) AS input, sum(output_tokens) AS output
FROM judge_spending WHERE settled GROUP BY app, purpose {_BUSIEST}
"""
_RESULTS = f"SELECT app, result, count() AS n FROM judge_results GROUP BY app, result {_BUSIEST}"
_AGREEMENT = """
SELECT app, argMax(agreement, checked_at) AS share FROM judge_calibrations
WHERE isNotNull(agreement) GROUP BY app
"""
_SCORES = """
SELECT app, name, any(newest) AS newest_series,
    avg(value) AS mean, count(value) AS scored, count() - scored AS unscored,
    topKIf(1)(assumeNotNull(reason), isNull(value))[1] AS usual_reason
FROM (
    SELECT app, name, value, reason, series,
        argMax(series, (isNotNull(value), written_at)) OVER (PARTITION BY app, name) AS newest
    FROM scores WHERE source = 'judge' AND written_at > now() - INTERVAL 1 DAY
)
WHERE isNull(value) OR series = newest GROUP BY app, name ORDER BY app, name LIMIT 1000
"""


class ScoreSummary(Struct):
    app: str
    name: str
    newest_series: str  # the mean is of this one alone
    mean: float | None
    scored: int
    unscored: int
    usual_reason: str  # for being unscored
    calibration: Calibration = "uncalibrated"


class Status(Struct):
    model: str | None  # None: the collector's settings name no judge
    budget_usd: float | None
    budget_tokens: int | None
    today: Spent
    scores: list[ScoreSummary]  # given in the last 24 hours


def status(store: Store, budget: Budget, settings: JudgeConfig | None) -> Status:
    scores = store.rows(_SCORES, type=ScoreSummary)
    found = standings(store, {score.app for score in scores})
    for score in scores:
        score.calibration = found.get((score.app, score.newest_series), "uncalibrated")
    return Status(
        settings.model if settings else None,
        settings.daily_budget_usd if settings else None,
        settings.daily_budget_tokens if settings else None,
        budget.spent(),
        scores,
    )


class JudgeMetrics(MetricSource):
    def __init__(self, store: Store, budget: Budget, settings: JudgeConfig | None) -> None:
        self._store = store
        self._budget = budget
        self._settings = settings

    def collect(self) -> list[Metric]:
        try:
            return list(self._families())
        except StoreError:
            return []

    def _families(self) -> Iterator[Metric]:
        cost = CounterMetricFamily(
            "modeltap_judge_cost_usd", "What the judge has cost.", labels=("app", "purpose")
        )
        tokens = CounterMetricFamily(
            "modeltap_judge_tokens", "The judge's tokens.", labels=("app", "purpose", "type")
        )
        for row in self._rows(_SPENDING):
            if row["usd"] is not None:
                cost.add_metric([row["app"], row["purpose"]], row["usd"])
            for kind in ("input", "output"):
                tokens.add_metric([row["app"], row["purpose"], kind], row[kind])
        replies = CounterMetricFamily(
            "modeltap_judge_replies",
            "Replies that the judge is done with.",
            labels=("app", "result"),
        )
        for row in self._rows(_RESULTS):
            replies.add_metric([row["app"], row["result"]], row["n"])
        agreement = GaugeMetricFamily(
            "modeltap_judge_agreement_ratio", "At the last calibration.", labels=("app",)
        )
        for row in self._rows(_AGREEMENT):
            agreement.add_metric([row["app"]], row["share"])
        used = GaugeMetricFamily("modeltap_judge_budget_used_ratio", "Of today's budget.")
        if self._settings:
            used.add_metric([], _share_used(self._budget.spent(), self._settings))
        yield from (cost, tokens, replies, agreement, used)

    def _rows(self, query: str) -> list[dict[str, Any]]:
        """A scrape pays nothing for a judge that is not set up."""
        return self._store.rows(query) if self._settings else []


def _share_used(spent: Spent, settings: JudgeConfig) -> float:
    if not settings.daily_budget_usd:
        return 1
    of_tokens = spent.unpriced_tokens / max(settings.daily_budget_tokens, 1)
    return max(spent.usd / settings.daily_budget_usd, of_tokens)
