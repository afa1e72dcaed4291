"""SQL for the items that signals are measured on: calls, tasks, tool results and scores.

Every source has the columns app, environment, at, span_id (of the call that stands for the item),
conversation_id, has_user and actor: the user, or else the conversation, or else the call.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from modeltap_collector.calls.conditions import ENVIRONMENT_SQL
from modeltap_collector.drift.signals import Measure, SourceName
from modeltap_collector.store import Where

_ACTOR = """ifNull(user, '') != '' AS has_user, multiIf(
    has_user, cityHash64('user', assumeNotNull(user)),
    conversation_id != '', cityHash64(conversation_id),
    cityHash64(at, span_id)
) AS actor"""
_KEY = "cityHash64(started_at, span_id) AS call_key"
_LARGEST_SCORE = 1e12  # so that sums of squares stay finite


class Scope(NamedTuple):
    """What has a baseline of its own."""

    app: str
    environment: str


@dataclass
class Selection:
    """The items of some period, of one scope or of all. Holds the parameters of its SQL."""

    start: datetime
    end: datetime
    scope: Scope | None = None

    def __post_init__(self) -> None:
        self._bound = Where()
        self.bind, self.parameters = self._bound.bind, self._bound.parameters
        self._times = [self.bind(moment, "DateTime64(6)") for moment in (self.start, self.end)]
        self._scope = [self.bind(name) for name in self.scope or ()]

    def items(self, source: SourceName) -> str:
        return {
            "calls": self._calls,
            "tasks": self._tasks,
            "tools": self._tools,
            "scores": self._scores,
        }[source]()

    def values(self, measure: Measure) -> str:
        """The items that have a value for the measure, with that `value`."""
        is_series = "1"
        if measure.source == "scores":
            is_series = f"signal = {self.bind(measure.signal)}"
            is_series += f" AND variant = {self.bind(measure.variant)}"
        return f"""
            SELECT *, assumeNotNull({measure.value}) AS value FROM ({self.items(measure.source)})
            WHERE isNotNull({measure.value}) AND {is_series}"""

    def holds(self, time: str = "started_at", *, has_environment: bool = True) -> str:
        """The condition that selects a table's rows."""
        condition = f"{time} >= {self._times[0]} AND {time} < {self._times[1]}"
        if self._scope:
            condition += f" AND app = {self._scope[0]}"
        if self._scope and has_environment:
            condition += f" AND {ENVIRONMENT_SQL} = {self._scope[1]}"
        return condition

    def _calls(self) -> str:
        return f"""
            SELECT *, {_ACTOR} FROM (
                SELECT
                    {_KEY}, app, {ENVIRONMENT_SQL} AS environment, started_at AS at, span_id, user,
                    operation, outcome, refusal, input_tokens, output_tokens,
                    turn.input_chars AS input_chars, turn.output_chars AS output_chars
                FROM calls WHERE {self.holds()} AND operation != 'side'
            ) AS own
            ANY LEFT JOIN (
                SELECT {_KEY}, conversation_id, retry
                FROM call_links WHERE {self.holds(has_environment=False)}
            ) AS links USING call_key"""

    def _tasks(self) -> str:
        return f"""
            SELECT
                cityHash64(started_at, first_span_id) AS call_key, app,
                {ENVIRONMENT_SQL} AS environment, started_at AS at, first_span_id AS span_id,
                conversation_id, duration_seconds, cost_usd, {_ACTOR}
            FROM tasks WHERE {self.holds()} AND state = 'completed' AND NOT partial"""

    def _tools(self) -> str:
        """A run that no call reported belongs to the call before it in its trace."""
        runs = f"FROM tool_spans WHERE {self.holds('reported_at')}"
        return self._on_calls(f"""
            SELECT
                if(asker = '', reported_at, asked_at) AS called_at,
                if(asker = '', reported_by, asker) AS span_id,
                cityHash64(called_at, span_id) AS call_key,
                app, environment, reported_at AS at, tool, error
            FROM (
                SELECT
                    reported_at, reported_by, app, {ENVIRONMENT_SQL} AS environment, tool, error,
                    if(span_id = reported_by, trace_id, '') AS trace
                {runs}
            ) AS runs
            ASOF LEFT JOIN (
                SELECT trace_id AS trace, started_at AS asked_at, span_id AS asker FROM calls
                WHERE {self.holds()}
                  AND trace_id IN (SELECT trace_id {runs} AND span_id = reported_by)
            ) AS askers ON runs.trace = askers.trace AND reported_at >= asked_at""")

    def _scores(self) -> str:
        return self._on_calls(f"""
            SELECT
                {_KEY}, app, {ENVIRONMENT_SQL} AS environment, started_at AS at, span_id,
                concat('score:', name) AS signal, series AS variant, value AS score
            FROM scores WHERE {self.holds()} AND abs(score) < {_LARGEST_SCORE}""")

    def _on_calls(self, items: str) -> str:
        return f"""
            SELECT *, {_ACTOR} FROM ({items}) AS items
            ANY LEFT JOIN (SELECT call_key, user, conversation_id FROM ({self._calls()})) AS their
            USING call_key"""
