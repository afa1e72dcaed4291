"""Is it healthy? If not, which app?"""

from grafana import queries as q
from grafana.layout import Rows
from grafana.panels import (
    COUNT,
    DOLLARS,
    SECONDS,
    SHARE,
    calls_link,
    graph,
    row_calls_link,
    stat,
    table,
)

ROWS: Rows = {
    "Is it healthy?": [
        stat(
            "Alerts firing",
            "Now, including those on modeltap itself.",
            f"count({q.FIRING}) or 0 * count(modeltap:console)",
            red_from=1,
            absent="no rules",
        ),
        stat(
            "Provider errors",
            "Share of calls. A caller's own invalid requests are left out.",
            q.PROVIDER_FAULTS.share(q.CALLS, window=q.RANGE),
            SHARE,
            red_from=0.1,
            calls=calls_link(outcome="error"),
        ),
        stat(
            "Truncated",
            "Share of replies that stopped at a token limit.",
            q.TRUNCATED.share(q.ANSWERED, window=q.RANGE),
            SHARE,
            red_from=0.05,
            calls=calls_link(outcome="truncated"),
        ),
        stat(
            "Refused",
            "Share of replies that decline.",
            q.REFUSALS.share(q.ANSWERED, window=q.RANGE),
            SHARE,
            red_from=0.1,
            calls=calls_link(refusal="any"),
        ),
        stat(
            "Wrong model",
            "Share of replies that another model than the requested one served.",
            q.MODEL_CHECKS.where('result="mismatch"').share(q.MODEL_CHECKS, window=q.RANGE),
            SHARE,
            red_from=1e-9,
            calls=calls_link(model_check="mismatch"),
        ),
        stat(
            "Tool errors",
            "Share of tool results. It has no colour, as some tools often fail by design.",
            q.TOOL_ERRORS.share(q.TOOL_RESULTS, window=q.RANGE),
            SHARE,
            absent="no tools",
            calls=calls_link(tool_error="1"),
        ),
        table(
            "Firing now",
            "Each alert's notification links to its calls and its runbook.",
            {"": (f"max without (alertstate, job) ({q.FIRING})", COUNT)},
            absent="-",
        ),
        table(
            "By app",
            "Over the time range. The model filter applies to calls and truncation only.",
            {
                "Calls": (q.CALLS.total("app"), COUNT),
                "Provider errors": (q.PROVIDER_FAULTS.share(q.CALLS, "app", q.RANGE), SHARE),
                "Truncated": (q.TRUNCATED.share(q.ANSWERED, "app", q.RANGE), SHARE),
                "Refused": (q.REFUSALS.share(q.ANSWERED, "app", q.RANGE), SHARE),
                "Tool errors": (q.TOOL_ERRORS.share(q.TOOL_RESULTS, "app", q.RANGE), SHARE),
                "Task p95": (q.TASK_SECONDS.quantile(0.95, "app", q.RANGE), SECONDS),
                "Cost per task": (q.TASK_COST.per(q.COMPLETED, "app", q.RANGE), DOLLARS),
            },
            row_link=row_calls_link("app"),
        ),
    ],
    "Traffic and providers": [
        graph(
            "Calls a minute",
            "By how they ended.",
            {"{{outcome}}": q.CALLS.per_minute("outcome")},
            stacked=True,
            calls=calls_link("outcome"),
        ),
        graph(
            "Failed calls a minute",
            "The kind `request` is the caller's own fault.",
            {"{{upstream}} {{kind}}": q.PROVIDER_ERRORS.per_minute("upstream, kind")},
            calls=calls_link("upstream", error_kind="${__field.labels.kind}"),
        ),
        graph(
            "Model latency, p95",
            "Successful attempts only. Each dot opens a trace.",
            {"{{model}}": q.CALL_SECONDS.quantile(0.95, "model")},
            SECONDS,
            exemplars=True,
            calls=calls_link("model"),
            width=8,
        ),
        graph(
            "Time to first token, p95",
            "Streamed replies. Each dot opens a trace.",
            {"{{model}}": q.FIRST_TOKEN_SECONDS.quantile(0.95, "model")},
            SECONDS,
            exemplars=True,
            calls=calls_link("model"),
            width=8,
        ),
        graph(
            "Rate-limit headroom",
            "What is left of each limit, by the provider's reply headers.",
            {"{{upstream}} {{limit}}": f"min by (upstream, limit) ({q.HEADROOM.selector()})"},
            SHARE,
            calls=calls_link("upstream"),
            width=8,
        ),
    ],
}
