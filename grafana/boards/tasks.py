"""What a user waits for, and whether the model or a tool is to blame."""

from grafana import queries as q
from grafana.layout import Rows
from grafana.panels import (
    COUNT,
    SECONDS,
    SHARE,
    calls_link,
    graph,
    row_calls_link,
    stat,
    table,
)

ROWS: Rows = {
    "Tasks": [
        stat("Completed", "Tasks that reached a final answer.", q.COMPLETED.total()),
        stat(
            "Abandoned",
            "Share of tasks that never did.",
            q.TASKS.where('state="abandoned"').share(q.TASKS, window=q.RANGE),
            SHARE,
        ),
        stat(
            "Duration, p50",
            "Wall clock of completed tasks.",
            q.TASK_SECONDS.quantile(0.5, window=q.RANGE),
            SECONDS,
        ),
        stat(
            "Duration, p95",
            "Wall clock of completed tasks.",
            q.TASK_SECONDS.quantile(0.95, window=q.RANGE),
            SECONDS,
        ),
        stat("Calls per task", "Mean of completed tasks.", q.TASK_CALLS.mean(window=q.RANGE)),
        stat("Tokens per task", "Mean of completed tasks.", q.TASK_TOKENS.mean(window=q.RANGE)),
        graph(
            "Task duration",
            "Completed tasks, with their tools, failed attempts and waiting.",
            q.TASK_SECONDS.median_and_p95(),
            SECONDS,
            exemplars=True,
            calls=calls_link("app"),
        ),
        graph(
            "Seconds spent each second",
            "Where the time goes. Parallel tools are each counted.",
            {
                "model {{model}}": q.CALL_SECONDS.rate("model", suffix="_sum"),
                "tool {{tool}}": q.TOOL_SECONDS.rate("tool", suffix="_sum"),
            },
            stacked=True,
        ),
        graph(
            "Calls per task",
            "A rise often means that an agent loops.",
            q.TASK_CALLS.median_and_p95(),
            calls=calls_link("app"),
            width=8,
        ),
        graph(
            "Tokens per task",
            "Input and output of a completed task's calls.",
            q.TASK_TOKENS.median_and_p95(),
            calls=calls_link("app"),
            width=8,
        ),
        graph(
            "Retries",
            "Share of calls that repeat a failed one.",
            {"{{app}}": q.RETRIES.share(q.CALLS, "app")},
            SHARE,
            calls=calls_link("app", retry="1"),
            width=8,
        ),
    ],
    "Tools": [
        table(
            "By tool",
            "Over the time range.",
            {
                "Runs": (q.TOOL_RESULTS.total("app, tool"), COUNT),
                "Errors": (q.TOOL_ERRORS.share(q.TOOL_RESULTS, "app, tool", q.RANGE), SHARE),
                "p50": (q.TOOL_SECONDS.quantile(0.5, "app, tool", q.RANGE), SECONDS),
                "p95": (q.TOOL_SECONDS.quantile(0.95, "app, tool", q.RANGE), SECONDS),
            },
            row_link=row_calls_link("app", "tool"),
        ),
        graph(
            "Tool errors",
            "Share of each tool's results.",
            {"{{app}} {{tool}}": q.TOOL_ERRORS.share(q.TOOL_RESULTS, "app, tool")},
            SHARE,
            calls=calls_link("app", "tool", tool_error="1"),
            width=8,
        ),
        graph(
            "Tool duration, p95",
            "Inferred from the gap between calls, unless the app reports it.",
            {"{{app}} {{tool}}": q.TOOL_SECONDS.quantile(0.95, "app, tool")},
            SECONDS,
            calls=calls_link("app", "tool"),
            width=8,
        ),
        graph(
            "Malformed tool calls a minute",
            "Arguments that do not parse: the model's failure, not the tool's.",
            {"{{app}} {{tool}}": q.MALFORMED.per_minute("app, tool")},
            calls=calls_link("app", "tool"),
            width=8,
        ),
    ],
}
