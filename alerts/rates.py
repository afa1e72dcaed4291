"""Alerts on the share of calls or tool results that go wrong."""

from alerts.model import APP, Alert, Link, Signal, fixed, increase, label, still_over_limit, usual

CALLS = "calls_total"
ANSWERED = 'calls_total{outcome!~"error|cancelled|rejected"}'
SHARE = "{{ $value | humanizePercentage }}"


def rate(
    signal: str,
    *,
    alert: str,
    summary: str,
    events: str,
    among: str,
    limit: float | str,
    filters: dict[str, str],
    per: tuple[str, ...] = (),
    by_kind: bool = False,
    at_least: int = 10,
    page: bool = False,
) -> Signal:
    """Fires when `events` pass the limit in both windows, `at_least` of them in the long one."""
    long, short = (30, 5) if page else (60, 15)
    whole = (*APP, *per)
    part = (*whole, "kind") if by_kind else whole

    def share(minutes: int, smallest: str) -> str:
        count, total = increase(events, f"{minutes}m", part), increase(among, f"{minutes}m", whole)
        if by_kind:
            return f"{count}\n/ ignoring (kind) group_left () ({total} {smallest})"
        # What has never failed has no series of failures, yet its usual share is known: zero.
        return f"({count}\n  or 0 * {total})\n/ ({total} {smallest})"

    return Signal(
        name=signal,
        level=share(long, f">= {at_least}"),
        default_limit=limit if isinstance(limit, str) else fixed(signal, limit),
        alert=Alert(
            name=alert,
            expr=(
                f"{still_over_limit(signal, share(short, '> 0'))}\n"
                f"and ignoring (signal) {increase(events, f'{long}m', part)} >= {at_least}"
            ),
            summary=summary,
            link=Link(long, filters | {name: label(name) for name in per}),
            severity="page" if page else "ticket",
            wait="2m" if page else "5m",
            keep="10m" if page else "30m",
        ),
    )


def odds_times(factor: int, share: str) -> str:
    """The share whose odds are `factor` times those of `share`. It never passes 1."""
    return f"{factor} * {share} / (1 + {factor - 1} * {share})"


SIGNALS = [
    rate(
        "error",
        alert="ModeltapProviderErrors",
        summary=SHARE + " of calls to {{ $labels.upstream }} fail ({{ $labels.kind }})",
        events='provider_errors_total{kind!="request"}',
        among=CALLS,
        per=("upstream",),
        by_kind=True,
        # SDKs ride out some throttling, and one bad key is no outage: those wake nobody
        # until most calls fail.
        limit=fixed("error", 0.5, 'kind=~"rate_limit|auth"') + "\nor " + fixed("error", 0.1),
        # One request that a coding agent retries ten times is eleven failures.
        at_least=20,
        filters={"error_kind": label("kind")},
        page=True,
    ),
    rate(
        "bad_request",
        alert="ModeltapBadRequests",
        summary="{{ $labels.upstream }} rejects " + SHARE + " of requests as invalid",
        events='provider_errors_total{kind="request"}',
        among=CALLS,
        per=("upstream",),
        limit=0.25,
        at_least=20,
        filters={"error_kind": "request"},
    ),
    rate(
        "truncation",
        alert="ModeltapTruncation",
        summary=SHARE + " of replies from {{ $labels.model }} are cut off",
        events='calls_total{outcome="truncated"}',
        among=ANSWERED,
        per=("model",),
        limit=0.05,
        filters={"outcome": "truncated"},
    ),
    rate(
        "refusal",
        alert="ModeltapRefusals",
        summary=SHARE + " of replies are refusals",
        events="refusals_total",
        among=ANSWERED,
        limit=0.1,
        filters={"refusal": "any"},
    ),
    rate(
        "tool_error",
        alert="ModeltapToolErrors",
        summary=SHARE + " of runs of the tool {{ $labels.tool }} fail",
        events='tool_results_total{result="error"}',
        among="tool_results_total",
        per=("tool",),
        # Failing is part of some tools' job, such as running tests, so each is held to its own
        # past. One with no past has to fail nearly always.
        limit=(
            f"clamp_min({odds_times(10, usual('tool_error'))}, 0.25)\nor {fixed('tool_error', 0.9)}"
        ),
        at_least=20,
        filters={"tool_error": "1"},
    ),
    rate(
        "retry",
        alert="ModeltapRetryStorm",
        summary=SHARE + " of calls are retries",
        events="retries_total",
        among=CALLS,
        limit=0.25,
        at_least=30,
        filters={"retry": "1"},
    ),
    rate(
        "usage_missing",
        alert="ModeltapUsageMissing",
        summary=SHARE + " of replies from {{ $labels.model }} report no usage",
        events='usage_missing_total{stream="false"}',
        among=ANSWERED,
        per=("model",),
        limit=0.1,
        filters={"missing": "usage", "stream": "false"},
    ),
    rate(
        "stream_usage_missing",
        alert="ModeltapStreamUsageLost",
        summary=SHARE + " of replies from {{ $labels.model }} are now streams with no usage",
        events='usage_missing_total{stream="true"}',
        among=ANSWERED,
        per=("model",),
        # Many streams never carry usage. It is news only where they used to.
        limit=f"0 * ({usual('stream_usage_missing')} < 0.01) + 0.25",
        filters={"missing": "usage", "stream": "true"},
    ),
    rate(
        "price_missing",
        alert="ModeltapPricesMissing",
        summary=SHARE + " of calls to {{ $labels.model }} have no price",
        events="unpriced_calls_total",
        among=ANSWERED,
        per=("model",),
        limit=0.1,
        filters={"missing": "price"},
    ),
    rate(
        "undecoded",
        alert="ModeltapUndecodedReplies",
        summary="modeltap cannot read " + SHARE + " of replies",
        events="undecoded_replies_total",
        among=CALLS,
        limit=0.05,
        filters={"missing": "reply"},
    ),
]
