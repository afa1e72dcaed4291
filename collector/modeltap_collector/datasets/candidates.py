"""Chooses conversations in SQL, so that a sample of very many reads no content."""

from typing import Literal

from msgspec import Struct
from pydantic import Field

from modeltap_collector.api import Arguments
from modeltap_collector.calls.catalog import Catalog, Sort
from modeltap_collector.calls.filters import CallFilter
from modeltap_collector.store import Store, Where

_CONVERSATION = "app, conversation_id"
_OPENS_TURN = "NOT (helper OR retry OR relation = 'tool')"


class Matching(CallFilter):
    sort: Sort = "time"


class FeedbackTest(Arguments):
    name: str
    operator: Literal["=", "<", "<=", ">", ">="] = "="
    value: float


class Draw(Arguments):
    calls: Matching = Field(description="What one of its calls must match; {} for any.")
    min_turns: int = Field(1, ge=1, lt=2**31)
    tools: list[str] = Field([], max_length=20, description="It called each of these.")
    tool_errors: bool | None = None
    feedback: list[FeedbackTest] = Field([], max_length=20, description="Of each name, the latest.")
    seed: int = Field(0, ge=0, lt=2**63)
    offset: int = Field(0, ge=0, lt=2**31)
    limit: int = Field(100, ge=1, le=100_000)


class Candidate(Struct):
    app: str
    conversation_id: str
    span_id: str  # its last matching call; under a sort, its worst


class Candidates(Struct):
    conversations: list[Candidate]
    total: int  # 0 past the last page


class _Counted(Candidate):
    total: int


def draw(store: Store, catalog: Catalog, wanted: Draw) -> Candidates:
    matching = wanted.calls
    calls = catalog.where(matching).add("operation NOT IN ('side', 'embeddings')")
    rank = catalog.sorts[matching.sort](matching, calls)
    links = Where()
    links.parameters = calls.parameters
    links.between("started_at", matching.since, matching.until)
    _add_conversation_tests(wanted, links)
    query = f"""
        SELECT {_CONVERSATION}, chosen AS span_id, count() OVER () AS total FROM (
            SELECT {_CONVERSATION}, max(rank) AS worst,
                argMax(span_id, (rank, NOT helper, started_at, span_id)) AS chosen
            FROM (
                SELECT {_CONVERSATION}, started_at, span_id, helper FROM call_links WHERE {links}
            ) AS linked JOIN (
                SELECT started_at, span_id, toFloat64({rank}) AS rank FROM calls {calls.join}
                WHERE {calls}
            ) AS matched USING (started_at, span_id)
            GROUP BY {_CONVERSATION}
        )
        ORDER BY worst DESC, sipHash64({links.bind(wanted.seed, "UInt64")}, {_CONVERSATION})
        LIMIT {wanted.limit} OFFSET {wanted.offset}"""
    rows = store.rows(query, links.parameters, type=_Counted)
    found = [Candidate(row.app, row.conversation_id, row.span_id) for row in rows]
    return Candidates(found, rows[0].total if rows else 0)


def _add_conversation_tests(wanted: Draw, where: Where) -> None:
    """These look at the whole conversation, whatever period its matching call lies in."""
    of_app = "1" if wanted.calls.app is None else f"app = {where.bind(wanted.calls.app)}"
    where.add(of_app)

    def keep(source: str, *, selects: bool = True) -> None:
        operator = "IN" if selects else "NOT IN"
        where.add(f"({_CONVERSATION}) {operator} (SELECT {_CONVERSATION} FROM {source})")

    if wanted.min_turns > 1:
        keep(f"""
            call_links WHERE {of_app} AND {_OPENS_TURN}
            GROUP BY {_CONVERSATION} HAVING count() >= {wanted.min_turns}""")
    for tool in wanted.tools:
        keep(f"""
            call_links WHERE (started_at, span_id) IN (
                SELECT started_at, span_id FROM calls
                WHERE {of_app} AND has(turn.tool_calls.name, {where.bind(tool)})
            )""")
    if wanted.tool_errors is not None:
        keep(f"tasks WHERE {of_app} AND tool_errors > 0", selects=wanted.tool_errors)
    for test in wanted.feedback:
        keep(f"""
            call_links JOIN (
                SELECT started_at, span_id, value FROM scores
                WHERE {of_app} AND source = 'feedback' AND name = {where.bind(test.name)}
            ) AS given USING (started_at, span_id)
            GROUP BY {_CONVERSATION}
            HAVING argMax(value, started_at) {test.operator} {where.bind(test.value, "Float64")}""")
