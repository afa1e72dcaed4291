"""Finds the call whose reply a call continues."""

from collections.abc import Sequence

from modeltap_collector.tasks.candidates import OVERLAP, WORK_WINDOW, differ, one_task, single_out
from modeltap_collector.tasks.graph import NEIGHBOURS, Graph
from modeltap_collector.tasks.nodes import Node

# Providers' random ids are longer; local servers' call_0 and Kimi's functions.f:0 repeat.
_RANDOM_ID_CHARS = 20
# A reply this long identifies its call even if the question was rewritten, as retrieval does.
_DISTINCTIVE_CHARS = 80


def find_parent(node: Node, graph: Graph) -> tuple[Node | None, bool]:
    """The call whose reply this one continues; if it is not certain, one of those it may be."""
    for rank, key in enumerate(node.seeks):
        earlier = graph.before(node, key)
        if not earlier:
            continue
        is_sure = node.by_response_id or answers_random_id(node)
        if is_sure and len(earlier) == 1 and key in earlier[0].offers:
            return earlier[0], True
        candidates = [
            other
            for other in earlier
            if key in other.offers
            and (is_sure or other.end <= node.start + OVERLAP)
            and not differ(other.conversation_id, node.conversation_id)
            and (is_sure or not rank or _fits_trimmed(node, other))
        ]
        if candidates and node.turn.opens_task:
            return _previous_turn(node, candidates, graph, len(earlier) == NEIGHBOURS), True
        if candidates:
            return _requester(node, candidates, earlier)
    return None, True


def may_precede(other: Node, node: Node) -> bool:
    """Enough to make it a candidate, if it offers the first key that `node` seeks."""
    return (
        other.order < node.order
        and other.end <= node.start + OVERLAP
        and not differ(other.conversation_id, node.conversation_id)
    )


def answers_random_id(node: Node) -> bool:
    results = node.turn.tool_results
    return bool(results) and len(results[-1].id) >= _RANDOM_ID_CHARS and ":" not in results[-1].id


def _fits_trimmed(node: Node, other: Node) -> bool:
    """Whether as much history as both calls hold agrees."""
    turn = node.turn
    if not turn.last_reply:  # the provider keeps the history, under the conversation's id
        return bool(node.conversation_id)
    return (
        turn.last_reply == other.turn.reply
        and turn.earlier_reply in (0, other.turn.last_reply)
        and (turn.last_asked == other.turn.asked or other.turn.output_chars >= _DISTINCTIVE_CHARS)
    )


def _previous_turn(node: Node, candidates: list[Node], graph: Graph, crowded: bool) -> Node | None:
    """Any candidate may be the one: users walk away, and come back to edit an old message."""
    if len(candidates) > 1:
        asked = node.turn.last_asked
        candidates = [other for other in candidates if other.turn.asked == asked] or candidates
        if len({graph.task_of(other).conversation_id for other in candidates}) > 1:
            return None
    chosen = candidates[-1]
    if node.by_response_id:
        return chosen
    return None if crowded or _is_stock_exchange(chosen, node, graph) else chosen


def _is_stock_exchange(first: Node, node: Node, graph: Graph) -> bool:
    """A common question with a canned reply also fits histories that were trimmed or rewritten."""
    if node.turn.earlier_reply:
        return False
    if first.conversation_id:  # its caller names conversations, and would have named this one
        return True
    reply_key, own = node.seeks[-1], graph.task_of(first).conversation_id
    return any(
        reply_key in other.offers
        and (first.link.common or other.turn.asked == node.turn.last_asked)
        and graph.task_of(other).conversation_id != own
        for other in graph.before(node, reply_key)
    )


def _requester(
    node: Node, candidates: list[Node], earlier: Sequence[Node]
) -> tuple[Node | None, bool]:
    """A tool call is answered once, so those still waiting come first."""
    if len(candidates) == 1:
        return candidates[0], True
    answered = {other.link.follows for other in earlier}
    waiting = [
        other
        for other in candidates
        if other.span_id not in answered
        # A server that gives all replies one id offers those that asked for nothing, too.
        and (other.turn.tool_calls or not node.turn.tool_results)
        and node.start - other.end <= WORK_WINDOW
    ]
    if not waiting:
        return (candidates[-1] if one_task(candidates) else None), True
    return single_out(node, waiting[-1:] if one_task(waiting) else waiting, earlier)
