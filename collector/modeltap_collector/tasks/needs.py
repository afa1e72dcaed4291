"""Which keys of a new call must be sought in the store, because memory cannot decide alone."""

from collections.abc import Iterator

from modeltap_collector.tasks.candidates import SECOND, WORK_WINDOW
from modeltap_collector.tasks.graph import NEIGHBOURS, Graph
from modeltap_collector.tasks.history import answers_random_id, may_precede
from modeltap_collector.tasks.nodes import Node
from modeltap_collector.tasks.retries import may_be_common, retry_window

# A call's keys are filed under its start, but windows are measured from its end.
RECENT = WORK_WINDOW + 3600 * SECOND
# Filed apart, so that seeking a delegator does not load everyone who asked the same question.
_GIVES_BRIEF = 1 << 62


def stored_keys(node: Node) -> tuple[int, ...]:
    if not node.briefs:
        return node.keys
    return (*node.keys, *(brief ^ _GIVES_BRIEF for brief in node.briefs))


def is_lasting(key: int, node: Node) -> bool:
    """Whether a call of any age may matter, and not only a recent one."""
    return key in node.seeks or (key == node.group_key and bool(node.task_id))


class Needs:
    """For a batch of calls that started after every forgotten one."""

    def __init__(self, graph: Graph, nodes: list[Node]) -> None:
        self._graph = graph
        self._offered = {key: node for node in nodes for key in node.offers}
        self._first = min((node.start for node in nodes), default=0)

    def keys(self, node: Node) -> list[int]:
        return [key for key in self._keys(node) if key and not self._is_crowded(key)]

    def _keys(self, node: Node) -> Iterator[int]:
        turn = node.turn
        if answers_random_id(node) and any(self._has_parent(node, key) for key in node.seeks):
            return  # that call's task holds all that this one depends on
        # Weaker keys are tried if the first finds nothing, and to see if an opening is a stock one.
        is_second_turn = turn.opens_task and not turn.earlier_reply
        if len(node.seeks) > 1 and not is_second_turn and self._has_parent(node, node.seeks[0]):
            yield node.seeks[0]
        else:
            yield from node.seeks
        is_recent = node.start - self._graph.horizon <= RECENT
        if is_recent or node.task_id:
            yield node.group_key
        if not is_recent:
            return
        if node.brief_key:
            yield node.brief_key ^ _GIVES_BRIEF
        if turn.helper:
            yield node.session_key
        may_retry = node.start - self._graph.forgotten_until <= retry_window(node)
        if may_retry or (may_be_common(node) and not self._is_known_common(node)):
            yield node.request_key

    def _has_parent(self, node: Node, key: int) -> bool:
        if (other := self._offered.get(key)) and may_precede(other, node):
            return True
        sharing = self._graph.index.get(key, [])[-NEIGHBOURS:]
        return any(key in other.offers and may_precede(other, node) for other in sharing)

    def _is_known_common(self, node: Node) -> bool:
        latest = self._graph.index.get(node.request_key, [])[-4:]
        return len({o.link.root for o in latest if 0 < node.start - o.start <= WORK_WINDOW}) > 1

    def _is_crowded(self, key: int) -> bool:
        """Whether memory holds as many of its newest calls as are ever compared."""
        sharing = self._graph.index.get(key, [])
        return (
            len(sharing) >= NEIGHBOURS
            and self._graph.horizon < sharing[-NEIGHBOURS].start
            and sharing[-1].start <= self._first
        )
