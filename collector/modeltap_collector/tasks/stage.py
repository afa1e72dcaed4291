"""The deriver's stage: links each batch, ends the tasks that are due, and writes both down."""

import math
from functools import lru_cache

from modeltap.config import Config
from modeltap_collector.deriver import Batch
from modeltap_collector.store import Store
from modeltap_collector.tasks import rows
from modeltap_collector.tasks.exact import ExactSpans, Pair
from modeltap_collector.tasks.graph import Graph, Task
from modeltap_collector.tasks.linker import Linking
from modeltap_collector.tasks.metrics import Accountant
from modeltap_collector.tasks.nodes import Node, mark_raised, microseconds, node_of
from modeltap_collector.tasks.recall import Recall

CALLS_IN_MEMORY = 20_000
# How long a record may trail those of the same task, as when another worker ships it.
_STRAGGLER_SECONDS = 5
# After a restart, the proxies first deliver what they spooled meanwhile.
_RESTART_SECONDS = 60
_LONGEST_PATIENCE = 300
_MOST_APPS = 1000


class TaskStage:
    def __init__(self, store: Store, config: Config, most_calls: int = CALLS_IN_MEMORY) -> None:
        self.next_due = math.inf  # when it next has work, even if no call comes
        self._store = store
        self._config = config
        self._most_calls = most_calls
        self._final_tools = lru_cache(_MOST_APPS)(self._find_final_tools)
        self._graph = Graph()
        self._recall = Recall(store, self._graph, self._final_tools)
        self._exact = ExactSpans(store)
        self._accountant = Accountant()
        self._waiting: dict[str, Task] = {}
        self._abandons_from = 0.0
        # By app: how long its pipelines have lately gone on after what looked like the answer.
        self._patience: dict[str, float] = {}

    def derive(self, batch: Batch) -> None:
        now, recall = batch.now.timestamp(), self._recall
        is_first = not recall.number
        recall.number = batch.number
        redone: list[Task] = []
        if is_first:
            recall.resume()
            redone = list(recall.loaded)
            self._abandons_from = now + _RESTART_SECONDS if self._graph.horizon else 0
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
        if not batch.backlog and now >= self._abandons_from:
            recall.due(now)
        self._waiting.update((task.root, task) for task in recall.loaded if task.due)
        changes.tasks.update((task.root, task) for task in recall.loaded if not task.nodes)
        changes.tasks.update((task.root, task) for task in redone)
        recall.loaded.clear()
        if not batch.backlog:
            changes.tasks.update((r, task) for r, task in self._waiting.items() if task.due <= now)

        self._write(batch, new, changes, spans, pairs)
        for task in self._graph.shrink(self._most_calls):
            if self._waiting.pop(task.root, None):
                recall.next_due = min(recall.next_due, task.due)
        stored_due = now if self._exact.has_more else max(recall.next_due, self._abandons_from)
        self.next_due = min([stored_due, *(task.due for task in self._waiting.values())])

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
        tasks = [self._task_row(task, batch) for task in changes.tasks.values()]

        # Tasks go first: their rows tell a pass that is redone which calls to look at again.
        self._store.insert("tasks", tasks)
        self._store.insert("tool_spans", spans)
        self._store.insert("link_keys_inlet", [rows.KeysRow(n.started_at, n.keys) for n in new])
        self._store.insert("call_links", links)

    def _task_row(self, task: Task, batch: Batch) -> rows.TaskRow:
        self._waiting.pop(task.root, None)
        if not task.nodes:
            del self._graph.tasks[task.root]
            return rows.TaskRow(task.started_at, task.root, version=batch.number, superseded=1)
        last = rows.last_call(task)
        row = rows.summarise(task, last)
        row.state = rows.state_of(last, self._graph)
        row.counted_before, row.version = task.counted, batch.number
        task.due = self._due(task, last, row)
        if task.due > batch.now.timestamp() or (batch.backlog and row.state == "open"):
            self._waiting[task.root] = task
        else:
            task.due = 0.0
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
            return stragglers + self._learn_patience(task, row.app)
        first = task.nodes[0]
        return stragglers if row.partial or first.link.retry else 0.0

    def _learn_patience(self, task: Task, app: str) -> float:
        """Only the application knows which call of a pipeline is its last."""
        patience = self._patience.pop(app, 0.0) * 0.999
        for call, following in zip(task.nodes, task.nodes[1:], strict=False):
            if call.ending in ("answer", "embedding") and not call.link.helper:
                patience = max(patience, 1.5 * (following.end - call.end) / 1e6)
        if len(self._patience) >= _MOST_APPS:
            del self._patience[next(iter(self._patience))]
        self._patience[app] = min(patience, _LONGEST_PATIENCE)
        return self._patience[app]

    def _find_final_tools(self, app: str) -> frozenset[str]:
        return frozenset(name for name, tool in self._config.app(app).tools.items() if tool.final)
