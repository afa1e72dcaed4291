"""Decides where one call belongs.

The decision depends only on which calls exist, not on the order in which their records came.
"""

from modeltap_collector.tasks.candidates import OVERLAP, WORK_WINDOW, differ, one_task
from modeltap_collector.tasks.graph import Graph
from modeltap_collector.tasks.history import find_parent
from modeltap_collector.tasks.nodes import Link, Node, Relation
from modeltap_collector.tasks.retries import find_failure, is_common

MOST_CALLS = 1000  # in one task; the next call starts another


def decide(node: Node, graph: Graph) -> tuple[Link, Node | None]:
    """The call's link, and the call that it follows."""
    turn = node.turn
    parent, is_certain = find_parent(node, graph) if node.seeks else (None, True)
    failure, is_only_failure = find_failure(node, parent, graph)
    if failure and is_only_failure:
        # The same request, so it stands where the failed attempt stood.
        tried = failure.link
        repeats = bool(turn.tool_results)
        root = tried.root if _has_room(node, failure, graph) else node.span_id
        link = Link(
            root,
            tried.follows,
            tried.relation,
            True,
            failure.span_id,
            tried.helper,
            repeats,
            is_common(node, root, graph),
            tried.conversation,
        )
        return link, None

    relation: Relation = ""
    if parent is None:
        if failure:
            parent, relation = failure, "twin"
        elif node.brief_key and (parent := _delegator(node, graph)):
            relation = "subagent"
    elif not is_certain:
        relation = "twin"
    elif turn.opens_task or (turn.user_chars and parent.ending == "answer"):
        relation = "turn"
    else:
        relation = "tool"

    conversation = node.conversation_id
    if parent and relation != "twin" and not conversation:
        conversation = graph.task_of(parent).conversation_id
    host = _host(node, parent if relation in ("tool", "subagent") else None, conversation, graph)
    root = host.link.root if host and _has_room(node, host, graph) else node.span_id
    if parent and parent.link.root == root:
        conversation = node.conversation_id
    helper = turn.helper or relation == "subagent"
    repeats = failure is not None and bool(turn.tool_results)
    if parent and relation == "tool":
        helper = helper or parent.link.helper
        repeats = repeats or _repeats_results(node, parent, graph)
    link = Link(
        root,
        parent.span_id if parent else "",
        relation,
        bool(failure or turn.attempt),
        failure.span_id if failure else "",
        helper,
        repeats,
        is_common(node, root, graph),
        conversation,
    )
    return link, parent


def _delegator(node: Node, graph: Graph) -> Node | None:
    """The call whose tool, still running, was given this call's first message as an argument."""
    candidates = [
        other
        for other in graph.before(node, node.brief_key)
        if node.brief_key in other.briefs
        and -OVERLAP <= node.start - other.end <= WORK_WINDOW
        and not differ(other.conversation_id, node.conversation_id)
        # A model that searches for its user's own words would capture everyone who asks the same.
        and other.turn.instructions != node.turn.instructions
        and _is_running_own_brief(other, node, graph)
    ]
    return candidates[-1] if candidates and one_task(candidates) else None


def _is_running_own_brief(delegator: Node, node: Node, graph: Graph) -> bool:
    for other in graph.task_of(delegator).nodes:
        if other.order >= node.order:
            break
        if other.turn.question == node.turn.question and not other.link.helper:
            return False
        if other.link.follows == delegator.span_id and other.link.relation == "tool":
            return False
    return True


def _host(node: Node, parent: Node | None, conversation: str, graph: Graph) -> Node | None:
    """An earlier call of the task that this one joins."""
    if parent and not node.task_id:
        return parent
    if node.group_key:
        for other in reversed(graph.before(node, node.group_key)):
            in_time = node.task_id or node.start - other.end <= WORK_WINDOW
            if in_time and not _is_somebody_elses(other, node, conversation, graph):
                return other
    if node.turn.helper and not node.task_id:
        earlier = graph.before(node, node.session_key)
        # An agent's unmarked chores, such as naming the session, call no tools.
        busy = [o for o in earlier if o.turn.tool_calls or o.turn.tool_results] or earlier
        if busy and node.start - busy[-1].end <= WORK_WINDOW:
            return busy[-1]
    return None


def _is_somebody_elses(other: Node, node: Node, conversation: str, graph: Graph) -> bool:
    """A batch job serves many users under one trace, and callers reuse task ids."""
    if not (node.user or conversation):
        return False
    task = graph.task_of(other)
    if conversation == task.conversation_id and node.user == other.user is not None:
        return False
    return any(
        differ(member.user, node.user) or differ(member.link.conversation, conversation)
        for member in task.nodes
        if member.order < node.order
    )


def _repeats_results(node: Node, parent: Node, graph: Graph) -> bool:
    ids = [result.id for result in node.turn.tool_results]
    for other in reversed(graph.task_of(parent).nodes):
        if other is parent:
            break
        is_sibling = other.order < node.order and other.link.follows == parent.span_id
        if is_sibling and ids and [result.id for result in other.turn.tool_results] == ids:
            return True
    return False


def _has_room(node: Node, host: Node, graph: Graph) -> bool:
    members = graph.task_of(host).nodes
    return len(members) < MOST_CALLS or members[MOST_CALLS - 1].order >= node.order
