"""What is spent, on what, and how much of it is unknown."""

from grafana import queries as q
from grafana.layout import Rows
from grafana.panels import (
    COUNT,
    DOLLARS,
    SHARE,
    calls_link,
    graph,
    row_calls_link,
    stat,
    table,
)

INPUT = q.TOKENS.where('type="input"')
CACHE_READ = q.TOKENS.where('type="cache_read"')

ROWS: Rows = {
    "Spend": [
        stat("Spend", "Calls of unknown cost are not in it.", q.COST.total(), DOLLARS),
        stat(
            "Per completed task",
            "All spend, abandoned tasks included, divided by completed tasks.",
            q.TASK_COST.per(q.COMPLETED, window=q.RANGE),
            DOLLARS,
        ),
        stat(
            "On abandoned tasks",
            "Share of spend.",
            q.TASK_COST.where('state="abandoned"').share(q.TASK_COST, window=q.RANGE),
            SHARE,
        ),
        stat(
            "Cache hits",
            "Share of input tokens read from the provider's cache.",
            CACHE_READ.per(INPUT, window=q.RANGE),
            SHARE,
        ),
        stat(
            "No usage",
            "Share of replies with no token counts, and so no cost.",
            q.USAGE_MISSING.share(q.ANSWERED, window=q.RANGE),
            SHARE,
            red_from=0.1,
            calls=calls_link(missing="usage"),
        ),
        stat(
            "No price",
            "Share of replies from a model with no known price.",
            q.UNPRICED.share(q.ANSWERED, window=q.RANGE),
            SHARE,
            red_from=0.1,
            calls=calls_link(missing="price"),
        ),
        graph(
            "Spend an hour",
            "By app and model.",
            {"{{app}} {{model}}": f"3600 * {q.COST.rate('app, model')}"},
            DOLLARS,
            stacked=True,
            calls=calls_link("app", "model"),
        ),
        graph(
            "Cost per completed task",
            "Abandoned tasks' spend is added when they time out.",
            {"{{app}}": q.TASK_COST.per(q.COMPLETED, "app")},
            DOLLARS,
            calls=calls_link("app"),
        ),
        table(
            "By app and model",
            "Over the time range. Prometheus extrapolates; the console has exact totals.",
            {
                "Spend": (q.COST.total("app, model"), DOLLARS),
                "Calls": (q.CALLS.total("app, model"), COUNT),
                "Input tokens": (INPUT.total("app, model"), COUNT),
                "Output tokens": (q.TOKENS.where('type="output"').total("app, model"), COUNT),
                "Cache hits": (CACHE_READ.per(INPUT, "app, model", q.RANGE), SHARE),
            },
            row_link=row_calls_link("app", "model"),
        ),
    ],
    "Tokens": [
        graph(
            "Tokens a minute",
            "Input includes the cache counts, and output includes reasoning.",
            {"{{type}}": q.TOKENS.per_minute("type")},
            width=8,
        ),
        graph(
            "Cache hits",
            "Share of input tokens. A fall means that the prompt's start now varies.",
            {"{{app}} {{model}}": CACHE_READ.per(INPUT, "app, model")},
            SHARE,
            calls=calls_link("app", "model"),
            width=8,
        ),
        graph(
            "Calls of unknown cost a minute",
            "Spend is too low by whatever these cost.",
            {
                "{{model}}: no usage": q.USAGE_MISSING.per_minute("model"),
                "{{model}}: no price": q.UNPRICED.per_minute("model"),
            },
            calls=calls_link("model"),
            width=8,
        ),
    ],
}
