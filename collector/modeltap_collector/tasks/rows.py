"""The rows of `call_links`, `tasks` and `tool_spans`. The migration explains their columns."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from modeltap_collector.tasks.graph import TASK_PREFIX, Counted, Task
from modeltap_collector.tasks.nodes import Node, Relation, has_failed

State = Literal["open", "completed", "abandoned", "unlinked", "auxiliary"]
# Ends a query for a few calls or links: what FINAL would give, without merging whole granules.
NEWEST_VERSIONS = "ORDER BY version DESC LIMIT 1 BY span_id SETTINGS final = 0"


class LinkRow(Struct, omit_defaults=True, gc=False):
    started_at: datetime
    span_id: str
    app: str
    task_id: str
    conversation_id: str
    task_started_at: datetime
    first_span_id: str
    first_pass: int
    version: int
    follows: str = ""
    relation: Relation = ""
    retry: bool = False
    retry_of: str = ""
    helper: bool = False
    repeated: bool = False
    common: bool = False
    raised: tuple[int, ...] = ()


class KeysRow(Struct, gc=False):
    started_at: datetime
    keys: tuple[int, ...]


class TaskRow(Struct, omit_defaults=True, gc=False):
    started_at: datetime
    first_span_id: str
    task_id: str = ""
    conversation_id: str = ""
    trace_id: str = ""
    app: str = ""
    environment: str | None = None
    release: str | None = None
    user: str | None = None
    category: str | None = None
    model: str | None = None
    state: State | None = None
    outcome: str = ""
    partial: bool = False
    last_started_at: datetime | None = None
    last_span_id: str = ""
    ended_at: datetime | None = None
    duration_seconds: float = 0.0
    model_seconds: float = 0.0
    calls: int = 0
    borrowed_calls: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    malformed_tool_calls: int = 0
    retries: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    known_cost_usd: float = 0.0
    call_times: list[int] = []
    due: float = 0.0
    counted: Counted | None = None
    counted_before: Counted | None = None
    version: int = 0
    superseded: int = 0


class ToolSpanRow(Struct, omit_defaults=True, gc=False):
    reported_at: datetime
    reported_by: str
    position: int
    version: int
    span_id: str = ""
    trace_id: str = ""
    requested_by: str = ""
    app: str = ""
    environment: str | None = None
    tool: str = ""
    tool_call_id: str = ""
    started_at: datetime | None = None
    duration_seconds: float | None = None
    error: bool = False
    malformed: bool = False
    inferred: bool = True
    superseded: int = 0


class LoneRun(Struct, gc=False):
    """An application's tool span that matches no result of any call."""

    span_id: str
    trace_id: str
    app: str
    start: int
    tool: str
    tool_call_id: str
    error: bool
    task_id: str  # as the span names it


def task_id_of(task: Task) -> str:
    return task.nodes[0].task_id or TASK_PREFIX + task.root


def link_row(node: Node, task: Task, version: int) -> LinkRow:
    link = node.link
    return LinkRow(
        node.started_at,
        node.span_id,
        node.app,
        task_id_of(task),
        task.conversation_id,
        task.started_at,
        task.root,
        node.first_pass,
        version,
        link.follows,
        link.relation,
        link.retry,
        link.retry_of,
        link.helper,
        link.repeated,
        link.common,
        node.raised,
    )


def tool_seconds(node: Node) -> float | None:
    return None if node.asked_at is None else max(node.start - node.asked_at, 0) / 1e6


def tool_span_rows(node: Node, version: int) -> list[ToolSpanRow]:
    """Its spans, or their removal if it turned out to repeat an earlier call's results."""
    if not node.results:
        return [
            ToolSpanRow(node.started_at, node.span_id, position, version, superseded=1)
            for position in range(len(node.counted_results))
        ]
    seconds = tool_seconds(node)
    started_at = node.started_at - timedelta(0, seconds) if seconds else node.started_at
    return [
        ToolSpanRow(
            node.started_at,
            node.span_id,
            position,
            version,
            xxh3_64_hexdigest(node.span_id.encode(), position),
            node.trace_id,
            "" if seconds is None else node.link.follows,
            node.app,
            node.environment,
            tool,
            node.turn.tool_results[position].id,
            started_at,
            seconds,
            verdict == "error",
            verdict == "malformed",
        )
        for position, (tool, verdict) in enumerate(node.results)
    ]


def summarise(task: Task, last: Node, runs: list[LoneRun]) -> TaskRow:
    nodes = [*task.borrowed, *task.nodes] if task.borrowed else task.nodes
    first = nodes[0]
    row = TaskRow(
        task.started_at,
        task.root,
        task_id_of(task),
        task.conversation_id,
        task.nodes[0].trace_id,
        first.app,
        first.environment,
        first.release,
        first.user,
        first.category,
        last.model,
        None,
        last.outcome,
        first.link.relation == "twin" or (bool(first.turn.tool_results) and not first.link.follows),
        last.started_at,
        last.span_id,
    )
    end = answered = last.end
    model_time = input_tokens = output_tokens = 0
    has_usage = is_priced = True
    for node in nodes:
        link = node.link
        row.call_times.append(node.start)
        row.user = row.user or node.user
        row.category = row.category or node.category
        row.retries += link.retry
        if node.end > answered:
            end = max(end, node.end)
            answered = answered if link.helper else node.end
        if not has_failed(node):
            model_time += node.end - node.start
        if node.turn.tool_calls and (not has_failed(node) or _is_followed(node, task)):
            row.tool_calls += len(node.turn.tool_calls)
        row.malformed_tool_calls += len(node.malformed)
        for _, verdict in node.results:
            row.tool_errors += verdict == "error"
            row.tool_calls += not link.follows  # the call that asked was not recorded
        if node.input_tokens is None or node.output_tokens is None:
            has_usage = False
        else:
            input_tokens += node.input_tokens
            output_tokens += node.output_tokens
        if node.cost_usd is None:
            is_priced = False
        else:
            row.known_cost_usd += node.cost_usd
    if runs:
        row.tool_calls += _unasked(runs, nodes)
        row.tool_errors += sum(run.error for run in runs)
    row.calls, row.borrowed_calls = len(nodes), len(task.borrowed)
    row.ended_at = first.started_at + timedelta(0, 0, end - first.start)
    row.duration_seconds = (answered - first.start) / 1e6
    row.model_seconds = model_time / 1e6
    if has_usage:
        row.input_tokens, row.output_tokens = input_tokens, output_tokens
    if is_priced:
        row.cost_usd = row.known_cost_usd
    return row


def _unasked(runs: list[LoneRun], nodes: list[Node]) -> int:
    """How many of the runs answer no request of a reply, since those are counted already."""
    requests = [request for n in nodes if not has_failed(n) for request in n.turn.tool_calls]
    names = {request.id: request.name for request in requests if request.id}
    unanswered = Counter(request.name for request in requests)
    unanswered -= Counter(tool for node in nodes for tool, _ in node.results)
    return (Counter(names.get(run.tool_call_id, run.tool) for run in runs) - unanswered).total()


def _is_followed(node: Node, task: Task) -> bool:
    """Some callers hang up as soon as they have read a tool call, and then carry on."""
    return any(n.link.follows == node.span_id and n.link.relation == "tool" for n in task.nodes)
