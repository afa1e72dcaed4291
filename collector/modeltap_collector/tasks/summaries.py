"""Figures per app: what a completed task takes and costs, and how each tool fares."""

from msgspec import Struct

from modeltap_collector.store import Store
from modeltap_collector.tasks.lists import Scope, TaskFilter

_MOST_ROWS = 1000


class Percentiles(Struct):
    """Null where nothing was measured."""

    p50: float | None
    p95: float | None


class AppSummary(Struct):
    app: str
    completed: int
    abandoned: int
    open: int
    retries: int
    # Per completed task.
    duration_seconds: Percentiles
    tokens: Percentiles
    calls: Percentiles
    # All spend, abandoned tasks included. Where some is unknown, the known part is a lower bound.
    cost_per_completed_task_usd: float | None
    known_cost_per_completed_task_usd: float | None
    known_cost_usd: float
    unpriced_tasks: int


class ToolSummary(Struct):
    app: str
    tool: str
    results: int
    errors: int
    malformed: int  # the model's fault, and in neither figure above
    duration_seconds: Percentiles


class TaskSummaries(Struct):
    apps: list[AppSummary]


class ToolSummaries(Struct):
    tools: list[ToolSummary]


def _percentiles(value: str, condition: str) -> str:
    """Nearest rank, so that each is a value that occurred."""
    measured = f"({condition}) AND {value} IS NOT NULL"
    both = f"quantilesExactIf(0.5, 0.95)(toFloat64(assumeNotNull({value})), {measured})"
    p50, p95 = (f"if(countIf({measured}) > 0, {both}[{place}], NULL)" for place in (1, 2))
    return f"map('p50', {p50}, 'p95', {p95})"


def summarise_tasks(store: Store, wanted: TaskFilter) -> TaskSummaries:
    where, whole = wanted.where(), "state = 'completed' AND NOT partial"
    query = f"""
        SELECT app, countIf(state = 'completed') AS completed,
            countIf(state = 'abandoned') AS abandoned, countIf(state = 'open') AS open,
            sum(t.retries) AS retries,
            {_percentiles("t.duration_seconds", whole)} AS duration_seconds,
            {_percentiles("(input_tokens + output_tokens)", whole)} AS tokens,
            {_percentiles("t.calls", whole)} AS calls,
            sum(t.known_cost_usd) AS known_cost_usd, countIf(cost_usd IS NULL) AS unpriced_tasks,
            if(known_cost_usd = 0 AND unpriced_tasks, NULL, known_cost_usd / nullIf(completed, 0))
                AS known_cost_per_completed_task_usd,
            if(unpriced_tasks = 0, known_cost_per_completed_task_usd, NULL)
                AS cost_per_completed_task_usd
        FROM (SELECT * FROM tasks WHERE {where} AND state != 'unlinked') AS t
        GROUP BY app ORDER BY count() DESC, app LIMIT {_MOST_ROWS}"""
    return TaskSummaries(store.rows(query, where.parameters, type=AppSummary))


def summarise_tools(store: Store, wanted: Scope) -> ToolSummaries:
    where = wanted.where("reported_at")
    query = f"""
        SELECT app, tool, countIf(NOT t.malformed) AS results, countIf(error) AS errors,
            countIf(t.malformed) AS malformed,
            {_percentiles("t.duration_seconds", "NOT t.malformed")} AS duration_seconds
        FROM tool_spans AS t WHERE {where}
        GROUP BY app, tool ORDER BY count() DESC, app, tool LIMIT {_MOST_ROWS}"""
    return ToolSummaries(store.rows(query, where.parameters, type=ToolSummary))
