"""Finds the task of each run of a tool that only an application's span reports."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct

from modeltap.otel.names import TASK
from modeltap_collector.store import Store, microseconds
from modeltap_collector.tasks.candidates import WORK_WINDOW
from modeltap_collector.tasks.exact import Pair
from modeltap_collector.tasks.graph import Graph, Task
from modeltap_collector.tasks.recall import Recall
from modeltap_collector.tasks.rows import LoneRun

_SINCE = "fromUnixTimestamp64Micro({since:Int64})"
_UNPAIRED = f"""
SELECT span_id, trace_id, app, toUnixTimestamp64Micro(started_at) AS start, tool, tool_call_id,
    toBool(status = 'Error') AS error, JSONExtractString(attributes, '{TASK}') AS task_id
FROM spans WHERE started_at >= {_SINCE} AND tool != '' AND span_id NOT IN (
    SELECT span_id FROM tool_spans
    WHERE reported_at >= {_SINCE} - toIntervalSecond(1) AND NOT inferred AND span_id != reported_by
) AND (trace_id IN {{traces:Array(String)}} OR task_id IN {{names:Array(String)}})
SETTINGS final = 0"""
_CALLS = """
SELECT span_id, toUnixTimestamp64Micro(started_at) AS start FROM calls
WHERE trace_id IN {traces:Array(String)} SETTINGS final = 0"""
_FIRST_CALLS = """
SELECT first_span_id AS span_id, toUnixTimestamp64Micro(started_at) AS start FROM tasks
WHERE task_id IN {names:Array(String)} SETTINGS final = 0"""


class _Call(Struct, gc=False):
    span_id: str
    start: int


class LoneRuns:
    """They are read anew whenever a task is written, so the order of arrival plays no part."""

    def __init__(self, store: Store, graph: Graph, recall: Recall) -> None:
        self._store = store
        self._graph = graph
        self._recall = recall

    def by_task(self, changed: dict[str, Task], pairs: list[Pair]) -> dict[str, list[LoneRun]]:
        """The runs of each root. Adds to `changed` the tasks that may gain or lose one."""
        paired = {pair.span.span_id for pair in pairs if pair.result}
        runs: dict[str, LoneRun] = {}
        owned = defaultdict(list)
        asked: set[str] = set()
        while (tasks := [changed[root] for root in changed.keys() - asked]) or pairs:
            asked.update(changed)
            new = {r.span_id: r for r in self._unpaired(tasks, pairs) if r.span_id not in runs}
            runs |= new
            pairs = []
            for run, candidates in self._candidates(new.values(), changed):
                changed.update((task.root, task) for task in candidates)
                if run.span_id not in paired and (owner := _owner(run, candidates)):
                    owned[owner.root].append(run)
        return owned

    def _unpaired(self, tasks: list[Task], pairs: list[Pair]) -> list[LoneRun]:
        nodes = [node for task in tasks for node in task.nodes]
        starts = [node.start for node in nodes] + [microseconds(p.span.reported_at) for p in pairs]
        if not starts:
            return []
        parameters = {
            "since": min(starts) - WORK_WINDOW,
            "traces": {node.trace_id for node in nodes} | {pair.span.trace_id for pair in pairs},
            "names": {node.task_id for node in nodes if node.task_id},
        }
        return self._store.rows(_UNPAIRED, parameters, type=LoneRun)

    def _candidates(
        self, runs: Collection[LoneRun], changed: dict[str, Task]
    ) -> list[tuple[LoneRun, set[Task]]]:
        """Each run with its app's tasks of the name that it gives, and those of its trace."""
        if not runs:
            return []
        graph = self._graph
        calls = self._store.rows(_CALLS, {"traces": {run.trace_id for run in runs}}, type=_Call)
        if names := {run.task_id for run in runs if run.task_id}:
            calls += self._store.rows(_FIRST_CALLS, {"names": names}, type=_Call)
        self._recall.calls_at({call.start for call in calls if call.span_id not in graph.nodes})
        traced: defaultdict[tuple[str, str], set[Task]] = defaultdict(set)
        named: defaultdict[tuple[str, str], set[Task]] = defaultdict(set)
        for span_id in {call.span_id for call in calls} | changed.keys():
            if node := graph.nodes.get(span_id):
                traced[node.app, node.trace_id].add(graph.task_of(node))
                if node.task_id:
                    named[node.app, node.task_id].add(graph.task_of(node))
        return [(r, named[r.app, r.task_id] | traced[r.app, r.trace_id]) for r in runs]


def _owner(run: LoneRun, candidates: set[Task]) -> Task | None:
    tasks = [task for task in candidates if task.nodes[0].start - WORK_WINDOW <= run.start]
    if run.task_id:
        named = [task for task in tasks if task.nodes[0].task_id == run.task_id]
        tasks = named or [task for task in tasks if not task.nodes[0].task_id]
    if len(tasks) > 1:  # several users may give their tasks one name
        tasks = [task for task in tasks if any(n.trace_id == run.trace_id for n in task.nodes)]
    return tasks[0] if len(tasks) == 1 else None
