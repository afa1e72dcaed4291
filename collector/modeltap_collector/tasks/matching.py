"""Decides where one call belongs.

The decision depends only on which calls exist, not on the order in which their records came.
The call that this one truly follows is always among the candidates, so wherever several
conversations fit equally well, none is joined.
"""

from collections.abc import Sequence

from modeltap.turns.turn import DISTINCTIVE_CHARS
from modeltap_collector.tasks.graph import NEIGHBOURS, Graph
from modeltap_collector.tasks.nodes import Link, Node, Relation, has_failed

SECOND = 1_000_000
# A failure, and how long after it the same request counts as its retry.
RETRY_WINDOW = 120 * SECOND
SDK_RETRY_WINDOW = 900 * SECOND
_PROMPT_RETRY = 10 * SECOND
# How long a tool, a subagent or an application's request may take.
WORK_WINDOW = 1800 * SECOND
MOST_CALLS = 1000
# A caller may act on a stream's last event before the stream closes, and clocks differ.
_OVERLAP = SECOND // 4
_FAILURE_OVERLAP = SECOND // 500
# Providers' random ids are longer; local servers' call_0 and Kimi's functions.f:0 repeat.
_RANDOM_ID_CHARS = 20


def decide(node: Node, graph: Graph) -> tuple[Link, Node | None]:
    """The call's link, and the call that it follows."""
    turn = node.turn
    parent, is_certain = _parent(node, graph) if node.seeks else (None, True)
    failure, is_only_failure = _failed_attempt(node, parent, graph)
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
            _is_common(node, root, graph),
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
        _is_common(node, root, graph),
        conversation,
    )
    return link, parent


def answers_random_id(node: Node) -> bool:
    results = node.turn.tool_results
    return bool(results) and len(results[-1].id) >= _RANDOM_ID_CHARS and ":" not in results[-1].id


def _parent(node: Node, graph: Graph) -> tuple[Node | None, bool]:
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
            and (is_sure or other.end <= node.start + _OVERLAP)
            and not _differ(other.conversation_id, node.conversation_id)
            and (is_sure or not rank or _fits_trimmed(node, other))
        ]
        if candidates and node.turn.opens_task:
            return _previous_turn(node, candidates, graph, len(earlier) == NEIGHBOURS), True
        if candidates:
            return _requester(node, candidates, earlier)
    return None, True


def _fits_trimmed(node: Node, other: Node) -> bool:
    """Whether as much history as both calls hold agrees."""
    turn = node.turn
    if not turn.last_reply:  # the provider keeps the history, under the conversation's id
        return bool(node.conversation_id)
    return (
        turn.last_reply == other.turn.reply
        and turn.earlier_reply in (0, other.turn.last_reply)
        and (turn.last_asked == other.turn.asked or other.turn.output_chars >= DISTINCTIVE_CHARS)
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
        if other.span_id not in answered and node.start - other.end <= WORK_WINDOW
    ]
    if not waiting:
        return (candidates[-1] if _one_task(candidates) else None), True
    return _single_out(node, waiting[-1:] if _one_task(waiting) else waiting, earlier)


def _single_out(node: Node, waiting: list[Node], earlier: Sequence[Node]) -> tuple[Node, bool]:
    """The one that fits, and True; else the first of those that fit alike, and False."""
    # Since a twin took one of its identical calls at random, no call from before it is certain.
    doubted_until = max((o.start for o in earlier if o.link.relation == "twin"), default=0)
    if len(waiting) > 1:
        turn = node.turn
        waiting = [
            o for o in waiting if node.group_key and o.group_key == node.group_key
        ] or waiting
        waiting = [o for o in waiting if o.turn.instructions == turn.instructions] or waiting
        waiting = [o for o in waiting if o.turn.asked == turn.last_asked] or waiting
    return waiting[0], len(waiting) == 1 and waiting[0].start > doubted_until


def _failed_attempt(node: Node, parent: Node | None, graph: Graph) -> tuple[Node | None, bool]:
    """The failure that this call retries, and whether no other task's failure fits as well."""
    earlier = graph.before(node, node.request_key) if node.request_key else ()
    if not earlier:
        return None, True
    attempt = node.turn.attempt
    window, overlap = (SDK_RETRY_WINDOW, _OVERLAP) if attempt else (RETRY_WINDOW, _FAILURE_OVERLAP)
    failures = [o for o in earlier if has_failed(o) and -overlap <= node.start - o.end <= window]
    if not failures:
        return None, True
    retried = {o.link.retry_of for o in earlier if o.turn.attempt or not attempt}
    failures = [other for other in failures if other.span_id not in retried]
    if attempt:
        failures = [o for o in failures if o.turn.attempt == attempt - 1] or [
            o for o in failures if o.turn.attempt < attempt
        ]
    else:
        # An SDK's own retry has the better claim, even if another user's request came between.
        reserved = {o.link.retry_of for o in graph.after(node, node.request_key) if o.turn.attempt}
        failures = [
            other
            for other in failures
            if other.span_id not in reserved
            and (parent is None or other.link.follows == parent.span_id)
        ]
    if not failures:
        return None, True
    failure, is_certain = _single_out(node, failures, earlier)
    same_trace = node.group_key and node.group_key == failure.group_key
    if not (attempt or parent or same_trace) and _is_common(node, failure.link.root, graph):
        # It may as well be the next user's. Straight after the failure, a retry is likelier.
        prompt = [o for o in failures if node.start - o.end <= _PROMPT_RETRY]
        return (prompt[0], False) if prompt else (None, True)
    return failure, is_certain


def _is_common(node: Node, root: str, graph: Graph) -> bool:
    """Whether a task other than `root` has lately opened with the same request, from anybody."""
    if not node.turn.opens_conversation or node.user or node.conversation_id or node.task_id:
        return False
    for other in reversed(graph.before(node, node.request_key) if node.request_key else ()):
        if other.link.root != root:
            return node.start - other.start <= WORK_WINDOW
    return False


def _delegator(node: Node, graph: Graph) -> Node | None:
    """The call whose tool, still running, was given this call's first message as an argument."""
    candidates = [
        other
        for other in graph.before(node, node.brief_key)
        if node.brief_key in other.briefs
        and -_OVERLAP <= node.start - other.end <= WORK_WINDOW
        and not _differ(other.conversation_id, node.conversation_id)
        # A model that searches for its user's own words would capture everyone who asks the same.
        and other.turn.instructions != node.turn.instructions
        and _is_running_own_brief(other, node, graph)
    ]
    return candidates[-1] if candidates and _one_task(candidates) else None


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
        _differ(member.user, node.user) or _differ(member.link.conversation, conversation)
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


def _one_task(nodes: list[Node]) -> bool:
    return all(other.link.root == nodes[0].link.root for other in nodes)


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)
