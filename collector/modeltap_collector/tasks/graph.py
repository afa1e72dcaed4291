"""The tasks in memory, and an index from each key to the calls that have it, in order of start."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter

from msgspec import Struct

from modeltap_collector.tasks.nodes import Node

# How many calls with one key are compared. It bounds the work on a key that many calls share.
NEIGHBOURS = 32
TASK_PREFIX, CONVERSATION_PREFIX = "task_", "conv_"

by_order = attrgetter("order")


class Counted(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the counters hold of a task."""

    completed: bool = False
    abandoned: bool = False
    cost_usd: float = 0.0


class Task(Struct, eq=False, gc=False):
    root: str
    started_at: datetime
    nodes: list[Node]  # in order of start; empty once superseded
    conversation_id: str
    due: float = 0.0
    counted: Counted = Counted()
    borrowed: Sequence[Node] = ()  # other tasks' calls that stand for its own first ones

    def last_call(self) -> Node:
        """The call that decides its state: the last that is no helper's, nor an embedding."""
        fallback = None
        for node in reversed(self.nodes):
            if node.ending != "embedding":
                if not node.link.helper:
                    return node
                fallback = fallback or node
        return fallback or self.nodes[-1]

    def find_conversation(self) -> str:
        named = next((node.conversation_id for node in self.nodes if node.conversation_id), "")
        followed = (node.link.conversation for node in self.nodes if node.link.conversation)
        return named or next(followed, "") or CONVERSATION_PREFIX + self.root


class Graph:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.tasks: dict[str, Task] = {}  # by root, least recently used first
        self.index: dict[int, list[Node]] = {}
        # Every call that started after this is in memory.
        self.horizon = 0
        self.forgotten_until = 0  # and so is every call that ended after this

    def add(self, node: Node) -> bool:
        """Index a call, and tell whether a later one shares a key with it."""
        self.nodes[node.span_id] = node
        index = self.index
        has_later = False
        for key in node.keys:
            sharing = index.get(key)
            if sharing is None:
                index[key] = [node]
            elif sharing[-1].order < node.order:
                sharing.append(node)
            else:
                insort(sharing, node, key=by_order)
                has_later = True
        return has_later

    def before(self, node: Node, key: int) -> Sequence[Node]:
        sharing = self.index[key]
        if sharing[0] is node:
            return ()
        place = _place(sharing, node)
        return sharing[max(place - NEIGHBOURS, 0) : place]

    def after(self, node: Node, key: int) -> Sequence[Node]:
        sharing = self.index[key]
        place = _place(sharing, node) + 1
        return sharing[place : place + NEIGHBOURS]

    def holds(self, key: int, start: int) -> bool:
        """Whether the call with this key that started then is in memory."""
        sharing = self.index.get(key, [])
        place = bisect_left(sharing, (start, ""), key=by_order)
        return place < len(sharing) and sharing[place].start == start

    def task_of(self, node: Node) -> Task:
        return self.tasks[node.link.root]

    def shrink(self, most_nodes: int) -> list[Task]:
        """Forget whole tasks, least recently used first, and give them."""
        excess = len(self.nodes) - most_nodes
        forgotten = []
        for task in self.tasks.values():
            if excess <= 0:
                break
            excess -= len(task.nodes)
            forgotten.append(task)
        index = self.index
        for task in forgotten:
            del self.tasks[task.root]
            for node in task.nodes:
                del self.nodes[node.span_id]
                self.forgotten_until = max(self.forgotten_until, node.end)
                for key in node.keys:
                    sharing = index[key]
                    if len(sharing) == 1:
                        del index[key]
                    else:
                        del sharing[0 if sharing[0] is node else _place(sharing, node)]
            self.horizon = max(self.horizon, task.nodes[-1].start)
        return forgotten


def _place(nodes: list[Node], node: Node) -> int:
    return len(nodes) - 1 if nodes[-1] is node else bisect_left(nodes, node.order, key=by_order)
