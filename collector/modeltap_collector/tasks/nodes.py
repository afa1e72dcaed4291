"""A call as the linker holds it: a few figures, and the keys that tie it to other calls."""

from collections.abc import Container
from datetime import datetime
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from modeltap.call import Call, Outcome, billed
from modeltap.turns import Turn
from modeltap.turns.facts import digest
from modeltap_collector.deriver import StoredCall
from modeltap_collector.store import microseconds

Relation = Literal["", "tool", "turn", "subagent", "twin"]
Verdict = Literal["ok", "error", "malformed"]
# What a call means for its task, if no other follows.
Ending = Literal["answer", "wait", "failure", "embedding"]

# pydantic-ai and smolagents deliver a structured answer as a call to these.
_FINAL_TOOLS = ("final_result", "final_answer")
UNKNOWN_TOOL = "unknown"
# Gemini and Bedrock withhold a malformed tool call, and say so.
_MALFORMED_REASONS = frozenset({"MALFORMED_FUNCTION_CALL", "malformed_tool_use"})
_FAILED = frozenset({"error", "cancelled", "rejected"})
# With any other API, the next request may name a reply instead of repeating it.
_STATELESS_APIS = frozenset({"openai.chat", "gemini.generate", "bedrock.converse"})
_REQUEST, _RESPONSE, _BRIEF, _TASK, _TRACE, _SESSION = range(1, 7)


class Link(Struct, frozen=True, gc=False):
    """The linker's decision about one call. `call_links` explains the fields."""

    root: str = ""  # the span id of its task's first call
    follows: str = ""
    relation: Relation = ""
    retry: bool = False
    retry_of: str = ""
    helper: bool = False
    repeated: bool = False
    common: bool = False
    conversation: str = ""  # as the caller named it, or of the task that it follows


UNLINKED = Link()


class Node(Struct, eq=False, gc=False):
    """Times are Unix microseconds. Keys are scoped, so that apps and users never share one."""

    order: tuple[int, str]
    span_id: str
    trace_id: str
    started_at: datetime
    start: int
    end: int
    received: float  # Unix seconds
    late: bool
    first_pass: int
    app: str
    environment: str | None
    release: str | None
    user: str | None
    category: str | None
    model: str | None
    outcome: Outcome
    ending: Ending
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    task_id: str
    conversation_id: str
    turn: Turn
    malformed: tuple[str, ...]  # the tools that the reply called with broken arguments

    offers: tuple[int, ...]  # for the call that continues this one
    seeks: tuple[int, ...]
    by_response_id: bool
    request_key: int
    briefs: tuple[int, ...]  # for the subagents that this call starts
    brief_key: int
    group_key: int  # the caller's task id, else the application's trace
    session_key: int
    keys: tuple[int, ...]  # all of the above

    link: Link = UNLINKED
    asked_at: int | None = None  # when the reply that asked for its tool results ended
    results: tuple[tuple[str, Verdict], ...] = ()  # tool and verdict; none if they are repeats
    raised: tuple[int, ...] = ()  # the places of the results whose exact span reports an error
    # What the counters and `tool_spans` hold of this call.
    counted_retry: bool | None = None  # None: nothing yet
    counted_results: tuple[tuple[str, Verdict], ...] = ()


# The columns of `calls` that `node_of` reads, or that a call cannot be made without.
COLUMNS = """
    trace_id, span_id, parent_span_id, started_at, duration_seconds, received_at, app, environment,
    release, user, category, caller_conversation_id, caller_task_id, upstream, api, operation,
    status, requested_model, served_model, parameters, outcome, finish_reason, response_id,
    previous_response_id, input_tokens, output_tokens, cost_usd, turn"""


def node_of(call: StoredCall, first_pass: int, final_tools: Container[str]) -> Node:
    turn = call.turn
    app_scope, scope = _scopes(call.app, call.environment, call.user)
    conversation_id = call.caller_conversation_id or turn.session
    task_id = call.caller_task_id or turn.prompt_id
    previous = call.previous_response_id
    ending = _ending(call, final_tools)

    offers: tuple[int, ...] = ()
    if turn.offers_reply:
        offers = (turn.offers_reply ^ scope,)
        if not previous:  # else its history is only the newest part
            offers += (turn.offers_history ^ scope,)
    if call.response_id and call.api not in _STATELESS_APIS:
        offers += (digest(call.response_id, _RESPONSE) ^ app_scope,)
    briefs: tuple[int, ...] = ()
    if turn.tool_calls:
        briefs = tuple([b ^ scope ^ _BRIEF for request in turn.tool_calls for b in request.briefs])

    seeks: tuple[int, ...] = ()
    if turn.opens_task and conversation_id:
        pass  # nothing is left to infer
    elif previous:
        seeks = (digest(previous, _RESPONSE) ^ app_scope,)
    elif turn.seeks:
        # Past the second, keys are for tool calls that came without ids, as only Gemini's do.
        has_ids = turn.last_reply and call.operation != "generate_content"
        seeks = tuple([key ^ scope for key in (turn.seeks[:2] if has_ids else turn.seeks)])

    request_key = turn.request and turn.request ^ scope ^ _REQUEST
    if request_key and (previous or conversation_id or task_id):
        request_key ^= digest(f"{previous} {conversation_id} {task_id}")
    brief_key = 0
    if turn.opens_conversation and turn.question and not previous:
        brief_key = turn.question ^ scope ^ _BRIEF
    group_key = 0
    if task_id:
        group_key = digest(task_id, _TASK) ^ app_scope
    elif call.parent_span_id:
        # The whole trace, since an SDK may wrap each call in a span of its own.
        group_key = digest(call.trace_id, _TRACE) ^ app_scope
    session_key = digest(turn.session, _SESSION) ^ app_scope if turn.session else 0
    keys = {*offers, *seeks, *briefs, request_key, brief_key, group_key, session_key}
    keys.discard(0)

    start = microseconds(call.started_at)
    input_tokens, output_tokens, cost_usd = astuple(billed(call))
    return Node(
        (start, call.span_id),
        call.span_id,
        call.trace_id,
        call.started_at,
        start,
        start + round(call.duration_seconds * 1e6),
        call.received_at.timestamp(),
        call.late,
        first_pass,
        call.app,
        call.environment,
        call.release,
        call.user,
        call.category,
        call.served_model or call.requested_model,
        call.outcome,
        ending,
        input_tokens,
        output_tokens,
        cost_usd,
        task_id,
        conversation_id,
        turn,
        _malformed_tools(call) if turn.tool_calls or ending == "failure" else (),
        offers,
        seeks,
        bool(previous),
        request_key,
        briefs,
        brief_key,
        group_key,
        session_key,
        tuple(keys),
    )


def has_failed(node: Node) -> bool:
    return node.outcome in _FAILED


def read_results(node: Node, parent: Node | None) -> None:
    """Judge the tool results that `node` brings, with what the call that asked for them knows."""
    answers = node.turn.tool_results
    if not answers or node.link.repeated:
        node.results = ()
        return
    requests = parent.turn.tool_calls if parent else ()
    by_id = {request.id: request for request in requests}
    results: list[tuple[str, Verdict]] = []
    for place, answer in enumerate(answers):
        request = by_id.get(answer.id) if answer.id else None
        tool = request.name if request else answer.name or UNKNOWN_TOOL
        if request and request.malformed:
            results.append((tool, "malformed"))
        else:
            failed = answer.is_error_of(tool) or place in node.raised
            results.append((tool, "error" if failed else "ok"))
    node.results = tuple(results)
    node.asked_at = parent.end if parent and node.link.relation != "twin" else None


def mark_raised(node: Node, place: int) -> None:
    node.raised += (place,)
    results = list(node.results)
    results[place] = (results[place][0], "error")
    node.results = tuple(results)


def _ending(call: Call, final_tools: Container[str]) -> Ending:
    if call.operation == "embeddings":
        return "embedding"
    if call.outcome in _FAILED:
        return "failure"
    if call.outcome == "paused":
        return "wait"
    if call.outcome not in ("tool_call", "unknown"):
        return "answer"
    # A request that names the one tool to call is extracting data, and runs nothing.
    if call.parameters.get("tool_choice") in ('"tool"', '"function"'):
        return "answer"
    for request in call.turn.tool_calls:
        if request.name.startswith(_FINAL_TOOLS) or request.name in final_tools:
            return "answer"
    return "wait" if call.turn.tool_calls or call.outcome == "tool_call" else "answer"


def _malformed_tools(call: Call) -> tuple[str, ...]:
    if call.outcome in _FAILED:
        # A broken stream cuts arguments short through no fault of the model.
        return (UNKNOWN_TOOL,) if call.finish_reason in _MALFORMED_REASONS else ()
    return tuple([request.name for request in call.turn.tool_calls if request.malformed])


@lru_cache(maxsize=4096)
def _scopes(app: str, environment: str | None, user: str | None) -> tuple[int, int]:
    app_scope = digest(environment or "", digest(app))
    return app_scope, digest(user, app_scope) if user else app_scope
