"""The counters of tasks, tools and retries."""

from collections import Counter

from modeltap_collector.metrics.counters import Metric, Tally
from modeltap_collector.metrics.traffic import SECONDS
from modeltap_collector.tasks.exact import Arrival, Pair
from modeltap_collector.tasks.graph import Counted, Task
from modeltap_collector.tasks.nodes import UNKNOWN_TOOL, Node, Verdict
from modeltap_collector.tasks.rows import TaskRow, tool_seconds

_TASK_SECONDS = (*SECONDS[:-1], 1800, 3600, 7200)
_TOOL_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600, 1800)
_TOKENS = tuple(2**power for power in range(6, 26))
_CALLS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100, 200, 500, 1000)

TASKS = Metric("tasks", "Tasks that ended.", ("state",))
DURATION = Metric("task_duration_seconds", "Wall clock of completed tasks.", (), _TASK_SECONDS)
TOKENS = Metric("task_tokens", "Input and output tokens of completed tasks.", (), _TOKENS)
CALLS = Metric("task_calls", "Calls of completed tasks, failed attempts included.", (), _CALLS)
COST = Metric("task_cost_usd", "Known cost of the tasks that ended.", ("state",))
TOOL_RESULTS = Metric("tool_results", "Results of tools.", ("tool", "result"))
TOOL_DURATION = Metric("tool_duration_seconds", "Waits for tools.", ("tool",), _TOOL_SECONDS)
MALFORMED = Metric("malformed_tool_calls", "Tool calls whose arguments are not JSON.", ("tool",))
RETRIES = Metric("retries", "Calls that try a request again.")

_MOST_DEBTS = 1000

SeriesKey = tuple[Metric, tuple[str | None, ...]]


class Accountant:
    """A counter cannot fall, so an event that a late record undoes is taken off the next one."""

    def __init__(self) -> None:
        self._debts: Counter[SeriesKey] = Counter()

    def count_calls(self, tally: Tally, nodes: list[Node], pairs: list[Pair]) -> None:
        """Count what the counters do not hold yet of these calls and exact tool spans."""
        new = {node.span_id for node in nodes if not node.counted_results}
        for pair in pairs:
            self._count_span(tally, pair, new)
        timed = {(p.result.reported_by, p.result.position) for p in pairs if p.result}
        live = [node for node in nodes if not node.late]
        for node in live:
            if node.counted_retry is not None:
                self._take_back(node)
        for node in live:
            self._count_call(tally, node, timed)
        for who in {(node.app, node.environment) for node in live}:
            tally.count(RETRIES, who, 0)
            for state in ("completed", "abandoned"):
                tally.count(TASKS, (*who, state), 0)

    def count_task(self, tally: Tally, task: Task, row: TaskRow, *, late: bool) -> None:
        """Count a task that has ended. If it goes on after all, only what is new counts."""
        counted = task.counted
        who = (row.app, row.environment)
        completes = row.state == "completed" and not counted.completed
        abandons = row.state == "abandoned" and not (counted.abandoned or counted.completed)
        borrowed = sum(node.cost_usd or 0 for node in task.borrowed)  # their own task counts them
        cost = max(row.known_cost_usd - borrowed, counted.cost_usd)
        task.counted = Counted(counted.completed or completes, counted.abandoned or abandons, cost)
        if late:
            return
        if cost > counted.cost_usd:
            tally.count(COST, (*who, row.state), cost - counted.cost_usd)
        if completes or abandons:
            self._count(tally, TASKS, (*who, row.state), row.trace_id)
        if completes and not row.partial:
            tally.observe(DURATION, who, row.duration_seconds, row.trace_id)
            tally.observe(CALLS, who, row.calls, row.trace_id)
            if row.input_tokens is not None and row.output_tokens is not None:
                tally.observe(TOKENS, who, row.input_tokens + row.output_tokens, row.trace_id)

    def merge(self, gone: Task, heir: Task) -> None:
        old, own = gone.counted, heir.counted
        first = heir.nodes[0]
        if old.completed and own.completed and not first.late:
            self._owe(TASKS, (first.app, first.environment, "completed"))
        heir.counted = Counted(
            old.completed or own.completed,
            old.abandoned or own.abandoned,
            old.cost_usd + own.cost_usd,
        )

    def _count_span(self, tally: Tally, pair: Pair, new_calls: set[str]) -> None:
        """A pair counts as its result, and is timed by whichever of the two came first."""
        span, result = pair.span, pair.result
        tool = (span.app, span.environment, span.tool)
        labels = (*tool, "error" if span.error else "ok")
        if not isinstance(span, Arrival):
            self._owe(TOOL_RESULTS, labels)
        elif not span.late:
            if result is None:
                self._count(tally, TOOL_RESULTS, labels, span.trace_id)
            if result is None or result.reported_by in new_calls:
                tally.observe(TOOL_DURATION, tool, span.duration_seconds or 0, span.trace_id)

    def _take_back(self, node: Node) -> None:
        who = (node.app, node.environment)
        if node.counted_retry and not node.link.retry:
            self._owe(RETRIES, who)
        if node.results != node.counted_results:
            for result in filter(_is_countable, node.counted_results):
                self._owe(TOOL_RESULTS, (*who, *result))

    def _count_call(self, tally: Tally, node: Node, timed: set[tuple[str, int]]) -> None:
        who = (node.app, node.environment)
        if node.link.retry and not node.counted_retry:
            self._count(tally, RETRIES, who, node.trace_id)
        if node.counted_retry is None:
            for tool in node.malformed:
                tally.count(MALFORMED, (*who, tool), 1, node.trace_id)
        if node.results != node.counted_results:
            was_timed = any(map(_is_countable, node.counted_results))
            seconds = None if was_timed else tool_seconds(node)
            for place, result in enumerate(node.results):
                if _is_countable(result):
                    self._count(tally, TOOL_RESULTS, (*who, *result), node.trace_id)
                    if seconds is not None and (node.span_id, place) not in timed:
                        tally.observe(TOOL_DURATION, (*who, result[0]), seconds, node.trace_id)

    def _count(
        self, tally: Tally, metric: Metric, labels: tuple[str | None, ...], trace_id: str
    ) -> None:
        if self._debts and (metric, labels) in self._debts:
            self._debts -= Counter([(metric, labels)])
        else:
            tally.count(metric, labels, 1, trace_id)

    def _owe(self, metric: Metric, labels: tuple[str | None, ...]) -> None:
        if len(self._debts) < _MOST_DEBTS:
            self._debts[metric, labels] += 1


def _is_countable(result: tuple[str, Verdict]) -> bool:
    """A result without a tool's name waits for the record of the call that asked for it."""
    return result[1] != "malformed" and result[0] != UNKNOWN_TOOL
