"""Finds the failed attempt that a call tries again."""

from collections.abc import Sequence

from modeltap_collector.tasks.candidates import OVERLAP, PROMPTLY, SECOND, WORK_WINDOW, single_out
from modeltap_collector.tasks.graph import Graph
from modeltap_collector.tasks.nodes import Node, has_failed

# How long after a failure the same request is its retry: with an SDK's header, and without.
_SDK_WINDOW = 900 * SECOND
_WINDOW = 120 * SECOND
# Without a header, only a request that was sent after the failure can be its retry.
_FAILURE_OVERLAP = SECOND // 500


def retry_window(node: Node) -> int:
    return _SDK_WINDOW if node.turn.attempt else _WINDOW


def find_failure(node: Node, parent: Node | None, graph: Graph) -> tuple[Node | None, bool]:
    """The failure that this call retries, and whether no other task's failure fits as well."""
    earlier = graph.before(node, node.request_key) if node.request_key else ()
    if not earlier:
        return None, True
    attempt = node.turn.attempt
    window, overlap = retry_window(node), OVERLAP if attempt else _FAILURE_OVERLAP
    failures = [o for o in earlier if has_failed(o) and -overlap <= node.start - o.end <= window]
    if not failures:
        return None, True
    retried = {o.link.retry_of for o in earlier if o.turn.attempt or not attempt}
    failures = [other for other in failures if other.span_id not in retried]
    failures = (
        _sdk_attempts(node, failures, earlier)
        if attempt
        else _own_attempts(node, failures, parent, graph)
    )
    if not failures:
        return None, True
    failure, is_certain = single_out(node, failures, earlier)
    if not (attempt or parent or node.group_key) and is_common(node, failure.link.root, graph):
        # It may as well be the next user's. Straight after a first attempt, a retry is likelier.
        prompt = [o for o in failures if _is_prompt(node.start, o) and not o.turn.attempt]
        return (prompt[0], False) if prompt else (None, True)
    return failure, is_certain


def _sdk_attempts(node: Node, failures: list[Node], earlier: Sequence[Node]) -> list[Node]:
    attempt = node.turn.attempt
    failures = [o for o in failures if o.turn.attempt == attempt - 1] or [
        o for o in failures if o.turn.attempt < attempt
    ]
    # An SDK mostly waits for seconds, and seldom obeys a longer retry-after than the window.
    failures = [o for o in failures if node.start - o.end <= _WINDOW] or failures
    failures.sort(key=lambda other: not _is_prompt(node.start, other))
    # An old failure that was soon sent again without the header had a caller with its own loop.
    resent = [other.start for other in earlier if not other.turn.attempt]
    return [
        other
        for other in failures
        if _is_prompt(node.start, other)
        or not any(_is_prompt(start, other) for start in resent if start > other.start)
    ] or failures


def _own_attempts(
    node: Node, failures: list[Node], parent: Node | None, graph: Graph
) -> list[Node]:
    """For a request without the header, which an application's own loop may have sent."""
    # An SDK's retry has the better claim, even if another user's request came between.
    reserved = {o.link.retry_of for o in graph.after(node, node.request_key) if o.turn.attempt}
    # The same first words under another request's span are another user's.
    by_trace = node.turn.opens_conversation and not node.user
    return [
        other
        for other in failures
        if other.span_id not in reserved
        and (parent is None or other.link.follows == parent.span_id)
        and not (by_trace and other.group_key != node.group_key)
    ]


def _is_prompt(start: int, failure: Node) -> bool:
    return start - failure.end <= PROMPTLY


def may_be_common(node: Node) -> bool:
    is_known = node.user or node.conversation_id or node.task_id
    return node.turn.opens_conversation and not is_known


def is_common(node: Node, root: str, graph: Graph) -> bool:
    """Whether a task other than `root` has lately opened with the same request, from anybody."""
    if not may_be_common(node):
        return False
    for other in reversed(graph.before(node, node.request_key) if node.request_key else ()):
        if other.link.root != root:
            return node.start - other.start <= WORK_WINDOW
    return False
