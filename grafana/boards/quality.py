"""Failures that return 200."""

from grafana import queries as q
from grafana.layout import Rows
from grafana.panels import (
    SHARE,
    calls_link,
    graph,
)

LEVEL = f"modeltap:level{{{q.APP_FILTER}}}"

SCORE_LINK = calls_link("app", score="${__field.labels.name:percentencode}")
SCORED = q.SCORE_CALLS.where('status="scored"').selector()
UNSCORED = q.SCORE_CALLS.where('status="unscored"').selector()


def mean_score(matchers: str) -> dict[str, str]:
    """Each environment's mean weighs as much as it has scored calls."""
    points = f"{q.SCORE_MEAN.where(matchers).selector()} * ignoring (status) {SCORED}"
    return {"{{app}} {{name}}": f"sum by (app, name) ({points}) / sum by (app, name) ({SCORED})"}


ROWS: Rows = {
    "Replies": [
        graph(
            "Truncated",
            "Share of replies that stopped at a token limit.",
            {"{{app}} {{model}}": q.TRUNCATED.share(q.ANSWERED, "app, model")},
            SHARE,
            calls=calls_link("app", "model", outcome="truncated"),
            width=8,
        ),
        graph(
            "Refused",
            "Share of replies that decline.",
            {"{{app}}": q.REFUSALS.share(q.ANSWERED, "app")},
            SHARE,
            calls=calls_link("app", refusal="any"),
            width=8,
        ),
        graph(
            "Refusals a minute",
            "`provider`: it said so. `text`: the reply's words decline.",
            {"{{source}}": q.REFUSALS.per_minute("source")},
            stacked=True,
            calls=calls_link(refusal="${__field.labels.source}"),
            width=8,
        ),
        graph(
            "Input length",
            "Tokens in a request, cached ones included.",
            q.INPUT_LENGTH.median_and_p95(),
            exemplars=True,
            calls=calls_link("app"),
        ),
        graph(
            "Output length",
            "Tokens in a reply, reasoning included.",
            q.OUTPUT_LENGTH.median_and_p95(),
            exemplars=True,
            calls=calls_link("app"),
        ),
    ],
    "Which model answered": [
        graph(
            "Model checks a minute",
            "`unverified`: no version was named. `fallback`: the caller allowed another model.",
            {"{{result}}": q.MODEL_CHECKS.per_minute("result")},
            stacked=True,
            calls=calls_link(model_check="${__field.labels.result}"),
        ),
        graph(
            "Snapshots behind each name",
            "Calls a minute. One line giving way to another is a new snapshot.",
            {"{{requested}} as {{served}}": q.SERVED_MODELS.per_minute("requested, served")},
            calls=calls_link(model="${__field.labels.served:percentencode}"),
        ),
    ],
    "Checks and scores": [
        graph(
            "Checks passed",
            "Share of the calls checked in the hour before.",
            mean_score('source="check"'),
            SHARE,
            calls=SCORE_LINK,
        ),
        graph(
            "Other scores",
            "Mean over the hour before, each on its own scale. The judge's is 0 to 100.",
            mean_score('source!="check"'),
            calls=SCORE_LINK,
        ),
        graph(
            "Calls left unscored",
            "In the hour before. They are in no mean.",
            {"{{app}} {{name}}": f"sum by (app, name) ({UNSCORED})"},
            calls=SCORE_LINK,
        ),
        graph(
            "Rejected by modeltap",
            "Share of calls stopped by an enforced check or a model mismatch.",
            {"{{app}}": q.CALLS.where('outcome="rejected"').share(q.CALLS, "app")},
            SHARE,
            calls=calls_link("app", outcome="rejected"),
        ),
    ],
    "Alerts": [
        graph(
            "Closeness to the limit",
            "Each signal's level in its long window, divided by its limit. Over 100% it can fire.",
            {"{{app}} {{signal}}": f"max by (app, signal) ({LEVEL} / (modeltap:limit > 0)) > 0"},
            SHARE,
            calls=calls_link("app"),
            width=24,
        ),
    ],
}
