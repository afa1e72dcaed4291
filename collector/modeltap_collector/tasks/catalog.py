"""What tasks add to finding and showing calls: their ids, filters and tool spans."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from modeltap.otel import names
from modeltap.privacy.pseudonyms import stored_forms
from modeltap_collector.calls.catalog import MAX_LOOKUP_CALLS, CallKey, SpanView
from modeltap_collector.calls.filters import CallFilter
from modeltap_collector.calls.view import CallView
from modeltap_collector.store import KEYS_TYPE, Store, Where
from modeltap_collector.tasks.graph import CONVERSATION_PREFIX, TASK_PREFIX
from modeltap_collector.tasks.rows import NEWEST_VERSIONS, ToolSpanRow

_INFERRED_ID = re.compile(f"({TASK_PREFIX}|{CONVERSATION_PREFIX})[0-9a-f]{{16}}", re.IGNORECASE)
_SPAN_ID = re.compile("[0-9a-f]{16}", re.IGNORECASE)


class _Key(Struct):
    started_at: datetime
    span_id: str


class _Link(_Key):
    task_id: str
    conversation_id: str
    retry: bool


def _links(condition: str) -> str:
    columns = ", ".join(_Link.__struct_fields__)
    return f"SELECT {columns} FROM call_links PREWHERE {condition} {NEWEST_VERSIONS}"


def _once_had(any_id: str, limit: str = "") -> str:
    """The condition for calls that have or had this id, and any that began at the same moment."""
    times = f"SELECT DISTINCT started_at FROM link_ids WHERE id_hash = cityHash64({any_id})"
    return f"started_at IN ({times} {limit} SETTINGS final = 0)"


_LINKS_OF_ID = _links(
    _once_had("{id:String}", f"ORDER BY started_at DESC LIMIT {MAX_LOOKUP_CALLS}")
)
_LINKS_OF_CALLS = _links(f"(started_at, span_id) IN {{keys:{KEYS_TYPE}}}")


class TaskCatalog:
    def __init__(self, store: Store) -> None:
        self._store = store

    def resolve(self, any_id: str) -> list[CallKey]:
        """The calls behind the id of a task, a conversation or a tool span."""
        links = self._links_of(any_id)
        if keys := _keys_with(any_id, links):
            return keys
        if _INFERRED_ID.fullmatch(any_id):
            # The id names a call, so it still resolves after a late record has changed it.
            inferred = any_id.lower()
            for link in links if inferred == any_id else self._links_of(inferred):
                if inferred.endswith(link.span_id):
                    is_task = inferred.startswith(TASK_PREFIX)
                    current = link.task_id if is_task else link.conversation_id
                    return _keys_with(current, self._links_of(current))
        if not _SPAN_ID.fullmatch(any_id):
            return []
        query = """
            SELECT reported_at AS started_at, reported_by AS span_id FROM tool_spans
            WHERE tool_spans.span_id = lower({id:String}) AND tool_spans.span_id != reported_by"""
        return _keys_of(self._store.rows(query, {"id": any_id}, type=_Key))

    def attach(self, calls: Sequence[CallView]) -> None:
        rows = self._store.rows(_LINKS_OF_CALLS, {"keys": _keys_of(calls)}, type=_Link)
        links = {row.span_id: row for row in rows}
        for call in calls:
            if link := links.get(call.span_id):
                call.task_id, call.conversation_id = link.task_id, link.conversation_id
                call.retry = link.retry

    def tool_spans(self, any_id: str, calls: Sequence[CallView]) -> list[SpanView]:
        """The tools whose results these calls brought."""
        if not calls:
            return []
        query = f"""
            SELECT * FROM tool_spans
            PREWHERE (reported_at, reported_by) IN {{keys:{KEYS_TYPE}}}
            ORDER BY reported_at, reported_by, position"""
        rows = self._store.rows(query, {"keys": _keys_of(calls)}, type=ToolSpanRow)
        parents = {call.span_id: call.parent_span_id for call in calls}
        # An exact span in one of these traces is shown with the rest of its trace.
        traces = {call.trace_id for call in calls}
        return [
            _span_view(row, parents[row.reported_by] if row.inferred else "")
            for row in rows
            if row.inferred or row.trace_id not in traces
        ]

    def _links_of(self, any_id: str) -> list[_Link]:
        return self._store.rows(_LINKS_OF_ID, {"id": any_id}, type=_Link)


def add_conditions(wanted: CallFilter, where: Where) -> None:
    def scope(time_column: str, until: datetime | None = wanted.until) -> Where:
        """The filter's app and times again, so that a subquery reads no more than it must."""
        inner = Where()
        inner.parameters = where.parameters
        inner.between(time_column, wanted.since, until)
        return inner if wanted.app is None else inner.add(f"app = {inner.bind(wanted.app)}")

    for column in ("task_id", "conversation_id"):
        if (value := getattr(wanted, column)) is not None:
            forms = map(where.bind, stored_forms(value))
            is_meant = " OR ".join(f"({_once_had(form)} AND {column} = {form})" for form in forms)
            where.keyed_in(f"SELECT started_at, span_id FROM call_links WHERE {is_meant}")
    if wanted.retry is not None:
        retries = "SELECT started_at, span_id FROM call_links WHERE retry"
        where.keyed_in(f"{retries} AND {scope('started_at')}", negated=not wanted.retry)
    tool = where.bind(wanted.tool) if wanted.tool is not None else None
    if wanted.tool_error is not None:
        of_tool = f"AND tool = {tool}" if tool else ""
        errors = f"FROM tool_spans WHERE error {of_tool} AND {scope('reported_at')}"
        # A run that no call reported is known only by its trace. Most stores have none.
        failed = f"""
            SELECT reported_at AS started_at, reported_by AS span_id {errors}
            UNION ALL
            SELECT started_at, span_id FROM calls WHERE {scope("started_at")} AND trace_id IN (
                SELECT trace_id {errors} AND span_id = reported_by AND reported_at IN (
                    SELECT reported_at {errors} AND NOT inferred SETTINGS final = 0))"""
        where.keyed_in(failed, negated=not wanted.tool_error)
    if tool and not wanted.tool_error:
        where.add(f"has(turn.tool_calls.name, {tool})")
    for column, least in (
        ("duration_seconds", wanted.min_task_seconds),
        ("known_cost_usd", wanted.min_task_cost_usd),
    ):
        if least is not None:
            # A task that began before `since` may still have calls after it.
            large = scope("ended_at", None).add(f"{column} >= {where.bind(least, 'Float64')}")
            tasks = f"SELECT first_span_id FROM tasks WHERE {large}"
            links = f"SELECT started_at, span_id FROM call_links WHERE {scope('started_at')}"
            where.keyed_in(f"{links} AND first_span_id IN ({tasks})")


def _keys_with(any_id: str, links: list[_Link]) -> list[CallKey]:
    return _keys_of([link for link in links if any_id in (link.task_id, link.conversation_id)])


def _keys_of(calls: Sequence[CallView | _Key]) -> list[CallKey]:
    return [(call.started_at, call.span_id) for call in calls]


def _span_view(row: ToolSpanRow, parent_span_id: str) -> SpanView:
    attributes: dict[str, Any] = {
        names.OPERATION: names.EXECUTE_TOOL,
        names.TOOL_NAME: row.tool,
        names.TOOL_CALL_ID: row.tool_call_id or None,
        names.ERROR_TYPE: "tool_error" if row.error else None,
        "modeltap.duration.inferred": row.inferred,
        "modeltap.tool.malformed_arguments": row.malformed,
        "modeltap.tool.requested_by": row.requested_by or None,
        "modeltap.tool.reported_by": row.reported_by,
    }
    return SpanView(
        row.trace_id,
        row.span_id,
        parent_span_id,
        f"{names.EXECUTE_TOOL} {row.tool}",
        row.started_at or row.reported_at,
        row.duration_seconds,
        "error" if row.error else "unset" if row.malformed else "ok",
        {name: value for name, value in attributes.items() if value is not None},
    )
