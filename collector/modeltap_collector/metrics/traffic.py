"""The metrics that each call adds to."""

import time
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector as MetricSource

from modeltap.call import billed
from modeltap_collector.calls.conditions import ANSWERED, error_kind
from modeltap_collector.deriver import Batch, StoredCall
from modeltap_collector.metrics.counters import Labels, Metric, Tally

SECONDS = (
    *(0.1, 0.25, 0.5, 1, 2, 3, 5, 7.5, 10, 15, 20, 30, 45),
    *(60, 90, 120, 180, 300, 600, 1200, 3600),
)
TOKENS = tuple(2**power for power in range(4, 22))

CALLS = Metric("calls", "Model calls.", ("upstream", "model", "outcome"))
MODEL_CHECKS = Metric("model_checks", "Checks of the served model.", ("result",))
SERVED_MODELS = Metric("served_models", "What a name was served as.", ("requested", "served"))
PROVIDER_ERRORS = Metric("provider_errors", "Failed calls.", ("upstream", "kind"))
TOKENS_USED = Metric("tokens", "Tokens that providers reported.", ("model", "type"))
COST = Metric("cost_usd", "Cost of the calls that could be priced.", ("model",))
REFUSALS = Metric("refusals", "Replies that decline.", ("source",))
LATE_CALLS = Metric("late_calls", "Calls that arrived too late for the other counters.")
SIDE_REQUESTS = Metric("side_requests", "Requests that are not inference.")
USAGE_MISSING = Metric("usage_missing", "Answered calls with no usage.", ("model", "stream"))
UNPRICED = Metric("unpriced_calls", "Calls with usage but no known price.", ("model",))
UNDECODED = Metric("undecoded_replies", "Replies that could not be read.")
DURATION = Metric("call_duration_seconds", "Duration of answered calls.", ("model",), SECONDS)
FIRST_TOKEN = Metric("first_token_seconds", "Time to a stream's first output.", ("model",), SECONDS)
INPUT_LENGTH = Metric("input_tokens", "Input length of a call.", (), TOKENS)
OUTPUT_LENGTH = Metric("output_tokens", "Output length of a call.", (), TOKENS)

_RATE_LIMITS = {
    limit: (f"anthropic-ratelimit-{limit}-%s", f"x-ratelimit-%s-{limit}")
    for limit in ("requests", "tokens", "input-tokens", "output-tokens")
}
_HEADROOM_FRESH_SECONDS = 300
_MAX_HEADROOM_SERIES = 2000


class Headroom(MetricSource):
    """The share of each provider limit that was left at the last call, while that is recent."""

    def __init__(self) -> None:
        self._latest: dict[Labels, tuple[float, float]] = {}

    def note(self, labels: Labels, call: StoredCall) -> None:
        for limit, patterns in _RATE_LIMITS.items():
            for pattern in patterns:
                left = call.response_headers.get(pattern % "remaining", "")[:18]
                whole = call.response_headers.get(pattern % "limit", "")[:18]
                if left.isdecimal() and whole.isdecimal() and int(whole):
                    ended_at = call.started_at.timestamp() + call.duration_seconds
                    self._latest[(*labels, limit)] = (int(left) / int(whole), ended_at)
        while len(self._latest) > _MAX_HEADROOM_SERIES:
            del self._latest[next(iter(self._latest))]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(
            "modeltap_rate_limit_headroom_ratio",
            "Share of a provider's rate limit that was left at the last call.",
            labels=("app", "environment", "upstream", "limit"),
        )
        for labels, (ratio, seen_at) in sorted(self._latest.copy().items()):
            if time.time() - seen_at < _HEADROOM_FRESH_SECONDS:
                family.add_metric(labels, ratio)
        yield family


class TrafficStage:
    def __init__(self, headroom: Headroom) -> None:
        self._headroom = headroom

    def derive(self, batch: Batch) -> None:
        tally = batch.tally
        routes: dict[tuple[str, str | None, str], StoredCall] = {}
        for call in batch.calls:
            if call.operation == "side":
                if not call.late:
                    tally.count(SIDE_REQUESTS, (call.app, call.environment))
            elif call.late:
                tally.count(LATE_CALLS, (call.app, call.environment))
            else:
                _count_call(tally, call)
                routes[call.app, call.environment, call.upstream] = call
        for route, newest in routes.items():
            _open_series(tally, newest)
            self._headroom.note(tally.capped(PROVIDER_ERRORS, (*route, ""))[:3], newest)


def _open_series(tally: Tally, call: StoredCall) -> None:
    """Start at 0 the series whose very first event matters."""
    who = (call.app, call.environment)
    for result in ("match", "mismatch", "unverified"):
        tally.count(MODEL_CHECKS, (*who, result), 0)
    for source in ("provider", "text"):
        tally.count(REFUSALS, (*who, source), 0)
    tally.count(LATE_CALLS, who, 0)
    tally.count(UNDECODED, who, 0)


def _count_call(tally: Tally, call: StoredCall) -> None:
    who, trace_id = (call.app, call.environment), call.trace_id
    model = call.served_model or call.requested_model or "unknown"
    answered = call.outcome in ANSWERED
    if not (answered or call.served_model):
        model = tally.unproven(call.app, "model", model)
    by_model = (*who, model)
    tally.count(CALLS, (*who, call.upstream, model, call.outcome), 1, trace_id)
    if answered or call.served_model:
        result = "fallback" if call.fallback else call.model_check
        tally.count(MODEL_CHECKS, (*who, result), 1, trace_id)
        if result == "match":
            tally.count(SERVED_MODELS, (*who, call.requested_model, model))
    if call.outcome == "error":
        tally.count(PROVIDER_ERRORS, (*who, call.upstream, error_kind(call)), 1, trace_id)
    if call.refusal:
        tally.count(REFUSALS, (*who, call.refusal), 1, trace_id)
    if "reply_undecoded" in call.gaps:
        tally.count(UNDECODED, who, 1, trace_id)
    if answered:
        tally.observe(DURATION, by_model, call.duration_seconds, trace_id)
        if call.first_token_seconds is not None:
            tally.observe(FIRST_TOKEN, by_model, call.first_token_seconds, trace_id)
    _count_usage(tally, call, by_model)


def _count_usage(tally: Tally, call: StoredCall, by_model: tuple[str | None, ...]) -> None:
    bill = billed(call)
    if not bill.has_usage:
        if call.outcome in ANSWERED:
            tally.count(USAGE_MISSING, (*by_model, "true" if call.stream else "false"))
    elif bill.cost_usd is None:
        tally.count(UNPRICED, by_model)
    for kind, tokens in (
        ("input", call.input_tokens),
        ("output", call.output_tokens),
        ("cache_read", call.cache_read_tokens),
        ("cache_write", call.cache_write_tokens),
        ("reasoning", call.reasoning_tokens),
    ):
        if tokens is not None:
            tally.count(TOKENS_USED, (*by_model, kind), max(tokens, 0))
    if call.cost_usd is not None:
        tally.count(COST, by_model, max(call.cost_usd, 0))
    if call.outcome in ANSWERED and call.operation != "embeddings":
        for metric, tokens in (
            (INPUT_LENGTH, call.input_tokens),
            (OUTPUT_LENGTH, call.output_tokens),
        ):
            if tokens is not None:
                tally.observe(metric, by_model[:2], max(tokens, 0), call.trace_id)
