"""Lists of tasks and of conversations."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct
from pydantic import Field

from modeltap_collector.api import Period
from modeltap_collector.calls.conditions import ENVIRONMENT_SQL
from modeltap_collector.cursors import Place, next_cursor, read_cursor
from modeltap_collector.store import KEYS_TYPE, Store, Where
from modeltap_collector.tasks.rows import State


class Scope(Period):
    app: str | None = None
    environment: str | None = None

    def where(self, time_column: str = "started_at") -> Where:
        where = Where()
        where.between(time_column, self.since, self.until)
        if self.app is not None:
            where.add(f"app = {where.bind(self.app)}")
        if self.environment is not None:
            where.add(f"{ENVIRONMENT_SQL} = {where.bind(self.environment)}")
        return where


class TaskFilter(Scope):
    release: str | None = None
    user: str | None = None
    category: str | None = None
    model: str | None = Field(None, description="Served or requested in its last call.")
    conversation_id: str | None = None
    state: State | None = None
    tool_error: bool | None = None
    retry: bool | None = None

    def where(self, time_column: str = "started_at") -> Where:
        where = super().where(time_column)
        for column in ("user", "category", "conversation_id"):
            if (value := getattr(self, column)) is not None:
                where.add(f"{column} IN {where.bind_label(value)}")
        for column in ("release", "state"):
            if (value := getattr(self, column)) is not None:
                where.add(f"{column} = {where.bind(value)}")
        if self.model is not None:
            model = where.bind(self.model)
            # A task holds only the served name. Its last call may start after `until`.
            renamed = Where().add(f"requested_model = {model} AND served_model != {model}")
            renamed.parameters = where.parameters
            renamed.between("started_at", self.since, None)
            if self.app is not None:
                renamed.add(f"app = {where.bind(self.app)}")
            where.add(f"""model = {model} OR cityHash64(last_span_id) IN (
                SELECT cityHash64(span_id) FROM calls WHERE {renamed} SETTINGS final = 0
            )""")
        for column, wanted in (("tool_errors", self.tool_error), ("retries", self.retry)):
            if wanted is not None:
                where.add(f"{column} {'>' if wanted else '='} 0")
        return where


class TaskList(TaskFilter):
    sort: Literal["time", "cost", "duration"] = "time"
    limit: int = Field(50, ge=1, le=10_000)
    cursor: str | None = None


class Totals(Struct, kw_only=True):
    app: str
    environment: str | None
    user: str | None
    started_at: datetime
    ended_at: datetime
    duration_seconds: float  # of a conversation: its tasks' added up
    calls: int
    tool_calls: int
    tool_errors: int
    retries: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    known_cost_usd: float
    first_span_id: str
    preview: str = ""  # the start of the first user message


class TaskView(Totals, kw_only=True):
    task_id: str
    conversation_id: str
    trace_id: str
    completed: bool
    state: State
    outcome: str
    partial: bool
    release: str | None
    category: str | None
    model: str | None
    model_seconds: float
    malformed_tool_calls: int
    borrowed_calls: int
    opened_at: datetime  # where `duration_seconds` begins: earlier if calls are borrowed


class ConversationView(Totals, kw_only=True):
    conversation_id: str
    tasks: int
    completed_tasks: int
    outcomes: list[str]  # of its tasks' last calls, each once


class TaskPage(Struct):
    tasks: list[TaskView]
    total: int
    next: str | None


class ConversationPage(Struct):
    conversations: list[ConversationView]
    next: str | None


class _Ranked(Place):
    app: str = ""
    conversation_id: str = ""


class _Preview(Struct):
    span_id: str
    preview: str


class _Opening(Struct):
    started_at: datetime
    app: str
    preview: str


_RANKS = {"time": "0", "cost": "known_cost_usd", "duration": "duration_seconds"}
_COMPUTED = {
    "completed": "toBool(state = 'completed')",
    "opened_at": "fromUnixTimestamp64Micro(call_times[1])",
}
_TASK_COLUMNS = ", ".join(
    f"{_COMPUTED[name]} AS {name}" if name in _COMPUTED else name
    for name in TaskView.__struct_fields__
    if name != "preview"
)
_SUMS = ("duration_seconds", "calls", "tool_calls", "tool_errors", "retries", "known_cost_usd")
_SUMS_IF_KNOWN = ("input_tokens", "output_tokens", "cost_usd")
_SHOWN = "state NOT IN ('auxiliary', 'unlinked')"
# Another task has borrowed an unlinked one's figures.
_SUMMED = "(state != 'unlinked' OR state = {state:String})"
_CONVERSATIONS = f"""
SELECT app, conversation_id, any(t.environment) AS environment, any(t.user) AS user,
    min(t.started_at) AS started_at, max(t.ended_at) AS ended_at,
    argMin(t.first_span_id, t.started_at) AS first_span_id,
    countIf({_SHOWN} OR state = {{state:String}}) AS tasks,
    countIf(state = 'completed') AS completed_tasks,
    arraySort(groupUniqArray(toString(outcome))) AS outcomes,
    {", ".join(f"sum(t.{name}) AS {name}" for name in _SUMS)},
    {", ".join(f"if(count(t.{n}) = count(), sum(t.{n}), NULL) AS {n}" for n in _SUMS_IF_KNOWN)}
FROM tasks AS t
WHERE {_SUMMED} AND conversation_id IN {{ids:Array(String)}} AND t.started_at IN (
    SELECT started_at FROM link_ids
    WHERE id_hash IN (SELECT cityHash64(arrayJoin({{ids:Array(String)}}))) SETTINGS final = 0
) GROUP BY app, conversation_id"""


def list_tasks(store: Store, wanted: TaskList) -> TaskPage:
    where = _listed(wanted)
    total = store.value(f"SELECT count() FROM tasks WHERE {where}", where.parameters)
    rank = f"toFloat64({_RANKS[wanted.sort]})"
    if wanted.cursor:
        where.add(
            f"({rank}, started_at, first_span_id) < {read_cursor(wanted.cursor).bound(where)}"
        )
    order = f"{'' if wanted.sort == 'time' else 'rank DESC, '}started_at DESC, span_id DESC"

    def query(period: str) -> str:
        return f"""
            SELECT {rank} AS rank, started_at, first_span_id AS span_id FROM tasks
            WHERE {where} AND {period} ORDER BY {order}"""

    places = _places(store, wanted, where, query) if total else []
    shown = {(place.started_at, place.span_id): n for n, place in enumerate(places[: wanted.limit])}
    tasks = []
    if shown:
        details = f"""
            SELECT {_TASK_COLUMNS} FROM tasks
            WHERE (started_at, first_span_id) IN {{keys:{KEYS_TYPE}}}"""
        tasks = store.rows(details, {"keys": list(shown)}, type=TaskView)
        tasks.sort(key=lambda task: shown[task.started_at, task.first_span_id])
        _add_previews(store, tasks)
        _add_borrowed_previews(store, [task for task in tasks if task.borrowed_calls])
    return TaskPage(tasks, total, next_cursor(places, wanted.limit))


def list_conversations(store: Store, wanted: TaskList) -> ConversationPage:
    """The conversations that have a matching task, each with all its tasks added up."""
    where = _listed(wanted)
    cursor = read_cursor(wanted.cursor).bound(where) if wanted.cursor else None
    state = where.parameters["state"] = wanted.state or ""

    def query(period: str) -> str:
        if wanted.sort == "time":
            return _newest_conversations(where, cursor, period)
        return _largest_conversations(where, cursor, wanted)

    places = _places(store, wanted, where, query)
    shown = {(p.app, p.conversation_id): n for n, p in enumerate(places[: wanted.limit])}
    conversations = []
    if shown:
        ids = [conversation_id for _, conversation_id in shown]
        found = store.rows(_CONVERSATIONS, {"ids": ids, "state": state}, type=ConversationView)
        conversations = [each for each in found if (each.app, each.conversation_id) in shown]
        conversations.sort(key=lambda each: shown[each.app, each.conversation_id])
        _add_previews(store, conversations)
    return ConversationPage(conversations, next_cursor(places, wanted.limit))


def _places(
    store: Store, wanted: TaskList, where: Where, query: Callable[[str], str]
) -> list[_Ranked]:
    """One more than a page holds. FINAL reads every day, so the newest are first sought in one."""
    periods = ["1"]
    if wanted.sort == "time":
        newest = read_cursor(wanted.cursor).started_at if wanted.cursor else wanted.until
        since = (newest or datetime.now(UTC)) - timedelta(days=1)
        periods.insert(0, f"started_at >= {where.bind(since, 'DateTime64(6)')}")
    for period in periods:
        limited = f"{query(period)} LIMIT {wanted.limit + 1}"
        places = store.rows(limited, where.parameters, type=_Ranked)
        if len(places) > wanted.limit:
            break
    return places


def _newest_conversations(where: Where, cursor: str | None, period: str) -> str:
    """Each stands where its newest task does, which needs no grouping of every task."""
    unseen = "1"
    if cursor:
        place = "(0, started_at, first_span_id)"
        seen = f"SELECT app, conversation_id FROM tasks WHERE {where} AND {place} >= {cursor}"
        unseen = f"{place} < {cursor} AND (app, conversation_id) NOT IN ({seen})"
    return f"""
        SELECT app, conversation_id, started_at, first_span_id AS span_id FROM tasks
        WHERE {where} AND {period} AND {unseen}
        ORDER BY started_at DESC, span_id DESC LIMIT 1 BY app, conversation_id"""


def _largest_conversations(where: Where, cursor: str | None, wanted: TaskList) -> str:
    """Ranked by all their tasks, as they are shown, and not only by those that match."""
    of_app = "1" if wanted.app is None else f"app = {where.bind(wanted.app)}"
    key = "cityHash64(app, conversation_id)"
    # Rounded, since a sum of floats may differ in its last bits from one page to the next.
    return f"""
        SELECT app, conversation_id, rank, newest AS started_at, conversation_id AS span_id
        FROM (
            SELECT app, conversation_id, max(started_at) AS newest,
                round(sum({_RANKS[wanted.sort]}), 9) AS rank
            FROM tasks
            WHERE {of_app} AND {_SUMMED} AND {key} IN (SELECT {key} FROM tasks WHERE {where})
            GROUP BY app, conversation_id
        ) WHERE {f"(rank, started_at, span_id) < {cursor}" if cursor else 1}
        ORDER BY rank DESC, started_at DESC, span_id DESC"""


def _listed(wanted: TaskList) -> Where:
    where = wanted.where()
    return where if wanted.state else where.add(_SHOWN)


def _add_previews(store: Store, rows: Sequence[Totals]) -> None:
    query = (
        f"SELECT span_id, preview FROM calls WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}"
    )
    keys = [(row.started_at, row.first_span_id) for row in rows]
    previews = {
        row.span_id: row.preview for row in store.rows(query, {"keys": keys}, type=_Preview)
    }
    for row in rows:
        row.preview = previews.get(row.first_span_id, "")


def _add_borrowed_previews(store: Store, tasks: list[TaskView]) -> None:
    query = f"""
        SELECT started_at, app, preview FROM calls
        WHERE (started_at, app) IN {{keys:{KEYS_TYPE}}}"""
    keys = [(task.opened_at, task.app) for task in tasks]
    rows = store.rows(query, {"keys": keys}, type=_Opening) if keys else []
    previews = {(row.started_at, row.app): row.preview for row in rows}
    for task, key in zip(tasks, keys, strict=True):
        task.preview = previews.get(key, task.preview)
