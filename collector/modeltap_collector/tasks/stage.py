"""The deriver's stage: links each batch, ends the tasks that are due, and writes both down."""

import math
from functools import lru_cache, partial

from modeltap.config import Config
from modeltap_collector.deriver import Batch
from modeltap_collector.store import Store, microseconds
from modeltap_collector.tasks import rows, twins
from modeltap_collector.tasks.exact import ExactSpans, Pair
from modeltap_collector.tasks.graph import Graph, Task
from modeltap_collector.tasks.linker import Linking
from modeltap_collector.tasks.lone_runs import LoneRuns
from modeltap_collector.tasks.metrics import Accountant
from modeltap_collector.tasks.needs import stored_keys
from modeltap_collector.tasks.nodes import Node, mark_raised, node_of
from modeltap_collector.tasks.pipelines import Pauses, is_pipeline, with_ended_request
from modeltap_collector.tasks.recall import Recall

CALLS_IN_MEMORY = 20_000
# How long a record may trail those of the same task, as when another worker ships it.
_STRAGGLER_SECONDS = 5
# After a restart, the proxies first deliver what they spooled meanwhile.
_RESTART_SECONDS = 60
_MOST_APPS = 1000


class TaskStage:
    def __init__(self, store: Store, config: Config, most_calls: int = CALLS_IN_MEMORY) -> None:
        self.next_due = math.inf  # when it next has work, even if no call comes
        self._store = store
        self._config = config
        self._most_calls = most_calls
        # Not a method: that cycle would keep a dropped stage's calls in memory.
        self._final_tools = lru_cache(_MOST_APPS)(partial(_final_tools, config))
        self._graph = Graph()
        self._recall = Recall(store, self._graph, self._final_tools)
        self._exact = ExactSpans(store)
        self._lone_runs = LoneRuns(store, self._graph, self._recall)
        self._accountant = Accountant()
        self._waiting: dict[str, Task] = {}
        self._abandons_from = 0.0
        self._pauses = Pauses()
        self._settled: set[str] = set()

    def derive(self, batch: Batch) -> None:
        now, recall = batch.now.timestamp(), self._recall
        is_first = not recall.number
        recall.number = batch.number
        self._settled = set()
        redone: list[Task] = []
        if is_first:
            recall.resume()
            redone = list(recall.loaded)
            if self._graph.horizon:
                self._abandons_from = now + _RESTART_SECONDS
                recall.next_due = now + _STRAGGLER_SECONDS
        new = [
            node_of(call, batch.number, self._final_tools(call.app))
            for call in batch.calls
            if call.operation != "side"
        ]
        changes = Linking(self._graph, recall.neighbours)
        changes.add(new)
        spans = [
            span
            for node in changes.nodes.values()
            if node.results or node.counted_results
            for span in rows.tool_span_rows(node, batch.number)
        ]
        pairs = self._exact.pair(spans, batch.number)
        self._take_exact_errors(pairs, changes)
        spans += [row for pair in pairs for row in pair.rows(batch.number)]
        if not batch.backlog:
            recall.due(now)
        self._take_loaded(changes)
        changes.tasks.update((task.root, task) for task in redone)
        if not batch.backlog:
            changes.tasks.update((r, task) for r, task in self._waiting.items() if task.due <= now)
            self._settle(now)
            changes.tasks.update((root, self._waiting[root]) for root in self._settled)
        twins.add_borrowers(changes.tasks, self._graph)
        runs = self._lone_runs.by_task(changes.tasks, pairs) if self._exact.has_any else {}
        self._take_loaded(changes)

        self._write(batch, new, changes, spans, pairs, runs)
        for task in self._graph.shrink(self._most_calls):
            if self._waiting.pop(task.root, None):
                recall.next_due = min(recall.next_due, task.due)
        stored_due = now if self._exact.has_more else recall.next_due
        self.next_due = min([stored_due, *(_next_look(t, now) for t in self._waiting.values())])

    def _take_loaded(self, changes: Linking) -> None:
        loaded = self._recall.loaded
        self._waiting.update((task.root, task) for task in loaded if task.due)
        changes.tasks.update((task.root, task) for task in loaded if not task.nodes)
        loaded.clear()

    def _settle(self, now: float) -> None:
        """Find the pipelines that need not wait for another step: their request has ended."""
        pipelines = [task for task in self._waiting.values() if is_pipeline(task)]
        quiet = [task for task in pipelines if _quiet_from(task) <= now < task.due]
        self._settled = with_ended_request(self._store, quiet)

    def _take_exact_errors(self, pairs: list[Pair], changes: Linking) -> None:
        results = [pair.result for pair in pairs if pair.result and pair.span.error]
        self._recall.calls_at({microseconds(result.reported_at) for result in results})
        for result in results:
            node, place = self._graph.nodes.get(result.reported_by), result.position
            if node and place < len(node.results) and node.results[place][1] == "ok":
                mark_raised(node, place)
                changes.nodes[node.span_id] = node
                changes.tasks[node.link.root] = self._graph.task_of(node)

    def _write(
        self,
        batch: Batch,
        new: list[Node],
        changes: Linking,
        spans: list[rows.ToolSpanRow],
        pairs: list[Pair],
        runs: dict[str, list[rows.LoneRun]],
    ) -> None:
        graph, version = self._graph, batch.number
        for gone, first_call in changes.merges:
            if not gone.nodes:
                self._accountant.merge(gone, graph.task_of(first_call))
        nodes = list(changes.nodes.values())
        self._accountant.count_calls(batch.tally, nodes, pairs)
        links = []
        for node in nodes:
            links.append(rows.link_row(node, graph.task_of(node), version))
            node.counted_retry, node.counted_results = node.link.retry, node.results
        tasks = [self._task_row(t, batch, runs.get(t.root, [])) for t in changes.tasks.values()]

        # Tasks go first: their rows tell a pass that is redone which calls to look at again.
        self._store.insert("tasks", tasks)
        self._store.insert("tool_spans", spans)
        keys = [rows.KeysRow(node.started_at, stored_keys(node)) for node in new]
        self._store.insert("link_keys_inlet", keys)
        self._store.insert("call_links", links)

    def _task_row(self, task: Task, batch: Batch, runs: list[rows.LoneRun]) -> rows.TaskRow:
        self._waiting.pop(task.root, None)
        if not task.nodes:
            del self._graph.tasks[task.root]
            return rows.TaskRow(task.started_at, task.root, version=batch.number, superseded=1)
        last = task.last_call()
        task.borrowed = twins.borrowed_calls(task, self._graph)
        row = rows.summarise(task, last, runs)
        row.state = twins.state_of(last, self._graph)
        row.counted_before, row.version = task.counted, batch.number
        task.due = self._due(task, last, row)
        if task.due > batch.now.timestamp() or (batch.backlog and row.state == "open"):
            self._waiting[task.root] = task
        else:
            task.due = 0.0
            if last.group_key and row.state == "completed" and not last.late:
                self._pauses.learn_end(task)
            row.state = "abandoned" if row.state == "open" else row.state
            self._accountant.count_task(batch.tally, task, row, late=last.late)
        row.due, row.counted = task.due, task.counted
        return row

    def _due(self, task: Task, last: Node, row: rows.TaskRow) -> float:
        """When to take the task as ended, if no call follows."""
        stragglers = last.received + _STRAGGLER_SECONDS
        if row.state == "open":
            timeout = self._config.app(row.app).task_timeout_seconds
            return max(last.end / 1e6 + timeout, stragglers, self._abandons_from)
        if last.late:
            return 0.0
        if last.group_key:
            self._pauses.learn(task)
            return 0.0 if task.root in self._settled else last.received + self._pauses.after(task)
        return stragglers if row.partial or task.borrowed or task.nodes[0].link.retry else 0.0


def _final_tools(config: Config, app: str) -> frozenset[str]:
    return frozenset(name for name, tool in config.app(app).tools.items() if tool.final)


def _quiet_from(task: Task) -> float:
    return task.nodes[-1].received + _STRAGGLER_SECONDS


def _next_look(task: Task, now: float) -> float:
    may_settle = now < _quiet_from(task) < task.due and is_pipeline(task)
    return _quiet_from(task) if may_settle else task.due
