"""Puts calls into tasks, and revises the decisions that a late record overturns."""

from bisect import insort
from collections.abc import Callable, Iterable

from modeltap_collector.tasks.graph import CONVERSATION_PREFIX, Graph, Task, by_order
from modeltap_collector.tasks.matching import decide
from modeltap_collector.tasks.nodes import UNLINKED, Link, Node, read_results


class Linking:
    """The linking of one batch, and what it changed."""

    def __init__(self, graph: Graph, recall: Callable[[list[Node]], None]) -> None:
        """`recall` brings into memory every call that shares a key with those it is given."""
        self.nodes: dict[str, Node] = {}
        self.tasks: dict[str, Task] = {}
        self.merges: list[tuple[Task, Node]] = []  # a task that lost its first call, and that call
        self._graph = graph
        self._recall = recall
        self._recalled: set[str] = set()
        self._doubted: dict[str, Node] = {}
        self._renamed: list[Node] = []  # their conversation changed, which those after must learn

    def add(self, new: list[Node]) -> None:
        self._recall_once(new)
        for node in sorted(new, key=by_order):
            has_later = self._graph.add(node)
            self._place(node)
            if has_later:
                self._doubt_later(node)
        # A decision rests on earlier calls, so doubts move forward in time and come to an end.
        while self._doubted or self._renamed:
            renamed, self._renamed = self._renamed, []
            self._recall_once(n for n in renamed if n.start <= self._graph.horizon)
            for node in renamed:
                self._doubt_later(node)
            wave = sorted(self._doubted.values(), key=by_order)
            self._recall_once(wave)
            for node in wave:
                del self._doubted[node.span_id]
                if self._place(node):
                    self._doubt_later(node)

    def _recall_once(self, nodes: Iterable[Node]) -> None:
        fresh = [node for node in nodes if node.span_id not in self._recalled]
        self._recalled.update([node.span_id for node in fresh])
        self._recall(fresh)

    def _place(self, node: Node) -> bool:
        """Decide about a call, and tell whether that changed anything."""
        graph, old = self._graph, node.link
        new, parent = decide(node, graph)
        if new == old:
            return False
        node.link = new
        read_results(node, parent)
        self.nodes[node.span_id] = node
        if new.retry_of or new.relation == "twin" or old.relation == "twin":
            self._revisit_earlier(node, old)

        # Taken out and put back, which makes it the most recently used.
        task = graph.tasks.pop(new.root, None) or Task(
            new.root, node.started_at, [], new.conversation or CONVERSATION_PREFIX + new.root
        )
        graph.tasks[new.root] = self.tasks[new.root] = task
        if old.root != new.root:
            self._join(task, node)
            if old is not UNLINKED:
                self._leave(graph.tasks[old.root], node)
        if new.conversation not in ("", task.conversation_id) or old is not UNLINKED:
            self._update_conversation(task)
        return True

    def _revisit_earlier(self, node: Node, old: Link) -> None:
        graph = self._graph
        for link in (old, node.link):
            for span_id in (link.follows, link.retry_of) if link.relation == "twin" else ():
                if twin := graph.nodes.get(span_id):
                    self.tasks[twin.link.root] = graph.task_of(twin)
        if node.turn.attempt and node.link.retry_of != old.retry_of:
            # An SDK's retry takes its failure back from a request that only looked the same.
            self._doubt(n for n in graph.before(node, node.request_key) if n.link.retry_of)

    def _join(self, task: Task, node: Node) -> None:
        if task.nodes and task.nodes[-1].order > node.order:
            insort(task.nodes, node, key=by_order)
            # Those after it may repeat its results, or be another user's.
            self._doubt(member for member in task.nodes if member.order > node.order)
        else:
            task.nodes.append(node)

    def _leave(self, task: Task, node: Node) -> None:
        task.nodes.remove(node)
        self.tasks[task.root] = task
        if node.span_id == task.root:
            self.merges.append((task, node))
            self._doubt(task.nodes)
        elif task.nodes and task.nodes[0].span_id == task.root:
            self._update_conversation(task)

    def _update_conversation(self, task: Task) -> None:
        conversation_id = task.find_conversation()
        if conversation_id != task.conversation_id:
            task.conversation_id = conversation_id
            self.nodes.update((member.span_id, member) for member in task.nodes)
            self._renamed += task.nodes

    def _doubt_later(self, node: Node) -> None:
        for key in node.keys:
            self._doubt(self._graph.after(node, key))

    def _doubt(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._doubted[node.span_id] = node
