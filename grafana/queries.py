"""PromQL for the dashboards, under their app, environment and model filters."""

from dataclasses import dataclass, replace

STEP = "$__rate_interval"
RANGE = "$__range"
APP_FILTER = 'app=~"$app", environment=~"$environment"'
MODEL_FILTER = 'model=~"$model"'


@dataclass(frozen=True)
class Metric:
    name: str
    matchers: str = ""
    has_model: bool = False

    def where(self, matchers: str) -> "Metric":
        return replace(self, matchers=matchers)

    def selector(self, suffix: str = "") -> str:
        filters = [APP_FILTER, MODEL_FILTER if self.has_model else "", self.matchers]
        return f"modeltap_{self.name}{suffix}{{{', '.join(filter(None, filters))}}}"

    def rate(self, by: str = "", window: str = STEP, suffix: str = "") -> str:
        return f"sum by ({by}) (rate({self.selector(suffix)}[{window}]))"

    def per_minute(self, by: str = "") -> str:
        return f"60 * {self.rate(by)}"

    def total(self, by: str = "") -> str:
        """Over the dashboard's whole time range."""
        return f"sum by ({by}) (increase({self.selector()}[{RANGE}]))"

    def quantile(self, rank: float, by: str = "", window: str = STEP) -> str:
        buckets = self.rate(f"le, {by}" if by else "le", window, "_bucket")
        # The comparison drops the NaN of a window with no observation.
        return f"histogram_quantile({rank}, {buckets}) >= 0"

    def median_and_p95(self) -> dict[str, str]:
        """Two series for each app, by legend."""
        return {f"{{{{app}}}} p{rank}": self.quantile(rank / 100, "app") for rank in (50, 95)}

    def mean(self, by: str = "", window: str = STEP) -> str:
        return f"{self.rate(by, window, '_sum')} / ({self.rate(by, window, '_count')} > 0)"

    def per(self, whole: "Metric", by: str = "", window: str = STEP) -> str:
        """Unknown, and so absent, where this metric is."""
        return f"{self.rate(by, window)} / ({whole.rate(by, window)} > 0)"

    def share(self, whole: "Metric", by: str = "", window: str = STEP) -> str:
        """For events that have no series until the first one: zero wherever `whole` moves."""
        # Filtering only the whole by model would inflate the share.
        among = replace(whole, has_model=self.has_model).rate(by, window)
        return f"({self.rate(by, window)} or 0 * {among}) / ({among} > 0)"


CALLS = Metric("calls_total", has_model=True)
ANSWERED = CALLS.where('outcome!~"error|cancelled|rejected"')
TRUNCATED = CALLS.where('outcome="truncated"')
PROVIDER_ERRORS = Metric("provider_errors_total")
PROVIDER_FAULTS = PROVIDER_ERRORS.where('kind!="request"')
REFUSALS = Metric("refusals_total")
RETRIES = Metric("retries_total")
MODEL_CHECKS = Metric("model_checks_total")
SERVED_MODELS = Metric("served_models_total")
HEADROOM = Metric("rate_limit_headroom_ratio")
CALL_SECONDS = Metric("call_duration_seconds", has_model=True)
FIRST_TOKEN_SECONDS = Metric("first_token_seconds", has_model=True)
INPUT_LENGTH = Metric("input_tokens")
OUTPUT_LENGTH = Metric("output_tokens")

TOKENS = Metric("tokens_total", has_model=True)
COST = Metric("cost_usd_total", has_model=True)
USAGE_MISSING = Metric("usage_missing_total", has_model=True)
UNPRICED = Metric("unpriced_calls_total", has_model=True)
UNDECODED = Metric("undecoded_replies_total")
LATE = Metric("late_calls_total")

TASKS = Metric("tasks_total")
COMPLETED = TASKS.where('state="completed"')
TASK_SECONDS = Metric("task_duration_seconds")
TASK_TOKENS = Metric("task_tokens")
TASK_CALLS = Metric("task_calls")
TASK_COST = Metric("task_cost_usd_total")
TOOL_RESULTS = Metric("tool_results_total")
TOOL_ERRORS = TOOL_RESULTS.where('result="error"')
TOOL_SECONDS = Metric("tool_duration_seconds")
MALFORMED = Metric("malformed_tool_calls_total")

SCORE_MEAN = Metric("score_mean")
SCORE_CALLS = Metric("score_calls")

DRIFT = Metric("drift_alert")
DRIFT_INFO = Metric("drift_alert_info")

# Alerts on modeltap itself have no app, and show under every filter.
FIRING = (
    'ALERTS{alertname=~"Modeltap.+", alertstate="firing", '
    'app=~"$app|", environment=~"$environment|"}'
)
