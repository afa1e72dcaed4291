"""Brings tasks back from the store, so that a decision never depends on what is in memory."""

import math
from bisect import insort
from collections.abc import Callable, Collection, Container, Iterable
from datetime import datetime
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct

from modeltap_collector.deriver import StoredCall
from modeltap_collector.store import Store, each_number, microseconds
from modeltap_collector.tasks.candidates import WORK_WINDOW
from modeltap_collector.tasks.graph import NEIGHBOURS, Counted, Graph, Task, by_order
from modeltap_collector.tasks.needs import RECENT, Needs, is_lasting
from modeltap_collector.tasks.nodes import COLUMNS, Link, Node, node_of, read_results
from modeltap_collector.tasks.rows import NEWEST_VERSIONS, LinkRow

Row = TypeVar("Row")

_DUE_AT_ONCE = 2000


_AT_TIMES = f"started_at IN (SELECT fromUnixTimestamp64Micro({each_number('times', 'Int64')}))"
_NEIGHBOURS = f"""
SELECT key, start FROM (
    SELECT DISTINCT key, toUnixTimestamp64Micro(started_at) AS start FROM link_keys
    WHERE key IN (SELECT {each_number("keys")}) AND start <= {{horizon:Int64}}
      AND (start >= {{recent:Int64}} OR key IN (SELECT {each_number("lasting")}))
    ORDER BY abs(start - {{around:Int64}}) LIMIT {NEIGHBOURS} BY key, start > {{around:Int64}}
)"""
_TASKS = """
SELECT started_at, first_span_id, call_times, due, counted, counted_before, version FROM tasks"""
_TASKS_AT = f"{_TASKS} PREWHERE {_AT_TIMES}"
_CALLS = f"SELECT {COLUMNS} FROM calls PREWHERE {_AT_TIMES} {NEWEST_VERSIONS}"
_LINKS = f"SELECT * FROM call_links PREWHERE {_AT_TIMES} {NEWEST_VERSIONS}"


class _Filed(Struct, gc=False):
    key: int
    start: int


class _Due(Struct, gc=False):
    first_span_id: str
    start: int
    due: float


class _StoredTask(Struct, gc=False):
    started_at: datetime
    first_span_id: str
    call_times: list[int]
    due: float
    counted: Counted
    counted_before: Counted
    version: int


class Recall:
    def __init__(
        self, store: Store, graph: Graph, final_tools: Callable[[str], Container[str]]
    ) -> None:
        self.number = 0  # of the pass that is running: its rows in the store are not committed
        self.next_due = 0.0  # when a task that is only in the store falls due, at the earliest
        self.loaded: list[Task] = []
        self._store = store
        self._graph = graph
        self._final_tools = final_tools

    def resume(self) -> None:
        """Start with nothing in memory but what a pass that died has touched."""
        newest = "SELECT toUnixTimestamp64Micro(max(started_at)) FROM call_links SETTINGS final = 0"
        self._graph.horizon = self._store.value(newest)
        if self._graph.horizon:  # how long those calls took is not worth a query
            self._graph.forgotten_until = self._graph.horizon + WORK_WINDOW
        touched = self._store.rows(f"{_TASKS} WHERE version >= {self.number:d}", type=_StoredTask)
        self._load({time for task in touched for time in task.call_times}, touched)

    def neighbours(self, nodes: list[Node]) -> None:
        """Load the tasks of the calls that share a key with these."""
        horizon = self._graph.horizon
        if not (horizon and nodes):
            return
        late = [node for node in nodes if node.start <= horizon]
        fresh = [node for node in nodes if node.start > horizon]
        needs = Needs(self._graph, fresh)
        self._load(self._sharing(late, attrgetter("keys")) | self._sharing(fresh, needs.keys))

    def calls_at(self, starts: set[int]) -> None:
        self._load({start for start in starts if start <= self._graph.horizon})

    def due(self, now: float) -> None:
        """Load some of the tasks whose time has come."""
        if now < self.next_due:
            return
        query = f"""
            SELECT first_span_id, toUnixTimestamp64Micro(started_at) AS start, due FROM tasks
            WHERE due > 0 ORDER BY due LIMIT {_DUE_AT_ONCE}"""
        rows = self._store.rows(query, type=_Due)
        stored = [row for row in rows if row.first_span_id not in self._graph.tasks]
        unread = rows[-1].due if len(rows) == _DUE_AT_ONCE else math.inf
        self.next_due = next((row.due for row in stored if row.due > now), unread)
        if overdue := {row.start for row in stored if row.due <= now}:
            self._load(overdue, self._tasks_at(overdue, {row.first_span_id for row in stored}))

    def _sharing(self, nodes: list[Node], keys_of: Callable[[Node], Iterable[int]]) -> set[int]:
        """The starts of the stored calls nearest in time that share a key with these."""
        wanted = [(key, node) for node in nodes for key in keys_of(node)]
        if not wanted:
            return set()
        first = min(node.start for node in nodes)
        parameters = {
            "keys": _joined({key for key, _ in wanted}),
            "lasting": _joined({key for key, node in wanted if is_lasting(key, node)}),
            "horizon": self._graph.horizon,
            "recent": first - RECENT,
            "around": first,
        }
        filed = self._store.rows(_NEIGHBOURS, parameters, type=_Filed)
        return {row.start for row in filed if not self._graph.holds(row.key, row.start)}

    def _load(self, times: set[int], tasks: Iterable[_StoredTask] = ()) -> None:
        """Load whole the tasks given, and those of the calls that started at these times."""
        links = {link.span_id: link for link in self._links_at(times)}
        stored = {task.first_span_id: task for task in tasks}
        unread = [link for link in links.values() if link.first_span_id not in stored]
        starts = {microseconds(link.task_started_at) for link in unread}
        for task in self._tasks_at(starts, {link.first_span_id for link in unread}):
            stored[task.first_span_id] = task
        other_times = {time for task in stored.values() for time in task.call_times} - times
        for link in self._links_at(other_times):
            if link.first_span_id in stored:
                links[link.span_id] = link

        self._restore(stored.values(), links)
        own_times = {microseconds(link.started_at) for link in links.values()}
        if borrowed := other_times - own_times:
            self._load(borrowed)

    def _restore(self, stored: Iterable[_StoredTask], links: dict[str, LinkRow]) -> None:
        graph = self._graph
        tasks = [self._restore_task(task) for task in stored]
        nodes = []
        starts = {microseconds(link.started_at) for link in links.values()}
        for call in self._at(_CALLS, starts, StoredCall):
            if link := links.get(call.span_id):
                if link.first_span_id not in graph.tasks:  # superseded by a pass that died
                    tasks.append(self._add_task(link.first_span_id, link.task_started_at))
                nodes.append(self._restore_node(call, link, links))
        for node in nodes:
            read_results(node, graph.nodes.get(node.link.follows))
            node.counted_retry, node.counted_results = node.link.retry, node.results
        for task in tasks:
            task.conversation_id = task.find_conversation()
        self.loaded += tasks

    def _restore_task(self, stored: _StoredTask) -> Task:
        task = self._add_task(stored.first_span_id, stored.started_at)
        task.due = stored.due
        task.counted = stored.counted if stored.version < self.number else stored.counted_before
        return task

    def _add_task(self, root: str, started_at: datetime) -> Task:
        task = self._graph.tasks[root] = Task(root, started_at, [], "")
        return task

    def _restore_node(self, call: StoredCall, row: LinkRow, links: dict[str, LinkRow]) -> Node:
        node = node_of(call, row.first_pass, self._final_tools(call.app))
        node.raised = row.raised
        parent = links.get(row.follows)
        in_task = parent is not None and parent.first_span_id == row.first_span_id
        inherits = row.relation not in ("", "twin") and not in_task
        node.link = Link(
            row.first_span_id,
            row.follows,
            row.relation,
            row.retry,
            row.retry_of,
            row.helper,
            row.repeated,
            row.common,
            node.conversation_id or (row.conversation_id if inherits else ""),
        )
        self._graph.add(node)
        insort(self._graph.task_of(node).nodes, node, key=by_order)
        return node

    def _links_at(self, times: set[int]) -> list[LinkRow]:
        return [
            link
            for link in self._at(_LINKS, times, LinkRow)
            if link.first_pass < self.number and link.first_span_id not in self._graph.tasks
        ]

    def _tasks_at(self, starts: set[int], roots: set[str]) -> list[_StoredTask]:
        return [
            task for task in self._at(_TASKS_AT, starts, _StoredTask) if task.first_span_id in roots
        ]

    def _at(self, query: str, times: set[int], row_type: type[Row]) -> list[Row]:
        if not times:
            return []
        return self._store.rows(query, {"times": _joined(times)}, type=row_type)


def _joined(numbers: Collection[int]) -> str:
    return ",".join(map(str, numbers))
