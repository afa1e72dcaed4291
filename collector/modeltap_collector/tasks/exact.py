"""Pairs the tool spans that applications send with the results that their calls brought.

A pair is one row of `tool_spans`, under the result's key. A span alone has a key of its own.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from modeltap_collector.deriver import LATE_AFTER
from modeltap_collector.store import Store
from modeltap_collector.tasks.rows import ToolSpanRow

EXACT = 1 << 62  # added to the version, so that no inferred row replaces an exact one
_AT_ONCE = 20_000
_MOST_COMPARED = 256
_OVERLAP = timedelta(seconds=30)  # a slow insert can commit behind the watermark
_AFTER_RESTART = timedelta(minutes=20)
_CLOCK_SKEW = timedelta(seconds=1)
_LONGEST_WAIT = timedelta(minutes=30)

_ARRIVALS = f"""
WITH arrivals AS (SELECT * FROM spans WHERE received_at >= {{since:DateTime64(6)}} AND tool != '')
SELECT started_at AS reported_at, span_id AS reported_by, 0 AS position, 0 AS version, span_id,
    trace_id, parent_span_id AS requested_by, app, environment, tool, tool_call_id, started_at,
    duration_seconds, toBool(status = 'Error') AS error, false AS inferred, received_at
FROM arrivals WHERE span_id NOT IN (
    SELECT span_id FROM tool_spans
    WHERE reported_at >= (SELECT minOrNull(started_at) FROM arrivals) - toIntervalSecond(1)
      AND NOT inferred AND version < {{uncommitted:UInt64}}
) ORDER BY received_at LIMIT {_AT_ONCE}"""
_NEARBY = """
SELECT * FROM tool_spans WHERE app IN {apps:Array(String)}
  AND reported_at BETWEEN {since:DateTime64(6)} AND {until:DateTime64(6)}"""

_reported_at = attrgetter("reported_at")


class Arrival(ToolSpanRow, kw_only=True):
    """An application's span that no pass has counted yet."""

    received_at: datetime

    @property
    def late(self) -> bool:
        return self.received_at - _ended_at(self) > LATE_AFTER


class Pair(Struct):
    span: ToolSpanRow
    result: ToolSpanRow | None

    def rows(self, number: int) -> Iterator[ToolSpanRow]:
        span, result = self.span, self.result
        row = ToolSpanRow(*(getattr(span, name) for name in ToolSpanRow.__struct_fields__))
        row.version = EXACT + number
        if result is None:
            yield row
            return
        # Its own row, if it came first, or if a pass that died had not found the result yet.
        yield replace(row, superseded=1)
        yield replace(
            result,
            version=row.version,
            span_id=span.span_id,
            trace_id=span.trace_id,
            started_at=span.started_at,
            duration_seconds=span.duration_seconds,
            # A tool can also fail by returning an error, which its span does not see.
            error=result.error or (span.error and not result.malformed),
            inferred=False,
        )


class ExactSpans:
    def __init__(self, store: Store) -> None:
        self.has_more = False
        self._store = store
        newest = store.value("SELECT maxOrNull(received_at) FROM spans SETTINGS final = 0")
        self.has_any = newest is not None
        self._since = datetime.fromisoformat(newest or "1971-01-01T00:00Z") - _AFTER_RESTART

    def pair(self, results: list[ToolSpanRow], number: int) -> list[Pair]:
        """What pass `number` changes, given the results that it is about to write."""
        parameters = {"since": self._since, "uncommitted": EXACT + number}
        arrivals = self._store.rows(_ARRIVALS, parameters, type=Arrival)
        self.has_more = len(arrivals) == _AT_ONCE
        if arrivals:
            self.has_any = True
            self._since = max(self._since, arrivals[-1].received_at - _OVERLAP)
        if not (self.has_any and (arrivals or results)):
            return []

        by_key = {(row.reported_by, row.position): row for row in results}
        spans: list[ToolSpanRow] = list(arrivals)
        for row in self._nearby(arrivals, results):
            is_exact = EXACT <= row.version < EXACT + number
            if row.span_id == row.reported_by:
                spans += [row] * is_exact
            elif is_exact:
                by_key.pop((row.reported_by, row.position), None)
            else:
                by_key.setdefault((row.reported_by, row.position), row)
        unpaired = _Results([row for row in by_key.values() if not row.superseded])
        pairs = [Pair(span, unpaired.take(span)) for span in sorted(spans, key=_ended_at)]
        return [pair for pair in pairs if pair.result or isinstance(pair.span, Arrival)]

    def _nearby(self, arrivals: list[Arrival], results: list[ToolSpanRow]) -> list[ToolSpanRow]:
        rows = [*arrivals, *results]
        parameters = {
            "apps": {row.app for row in rows},
            "since": min(row.started_at or row.reported_at for row in rows) - _CLOCK_SKEW,
            "until": max(map(_ended_at, rows)) + _LONGEST_WAIT,
        }
        return self._store.rows(_NEARBY, parameters, type=ToolSpanRow)


class _Results:
    """Results that have no exact span yet. Each can be taken once."""

    def __init__(self, rows: list[ToolSpanRow]) -> None:
        self._taken: set[str] = set()
        self._groups: defaultdict[tuple[str, ...], list[ToolSpanRow]] = defaultdict(list)
        for row in sorted(rows, key=_reported_at):
            for group in _groups_of(row, any_trace=True):
                self._groups[group].append(row)

    def take(self, span: ToolSpanRow) -> ToolSpanRow | None:
        """The first result after the span whose tool was asked for before it."""
        # A span without a parent began a trace of its own, which no call shares.
        for group in _groups_of(span, any_trace=not span.requested_by):
            rows = self._groups.get(group, [])
            first = bisect_left(rows, _ended_at(span) - _CLOCK_SKEW, key=_reported_at)
            fitting = [row for row in rows[first : first + _MOST_COMPARED] if self._fits(span, row)]
            if fitting:
                # Clocks seldom differ, so one that fits without the allowance is the likelier.
                row = next((r for r in fitting if r.reported_at >= _ended_at(span)), fitting[0])
                self._taken.add(row.span_id)
                return row
        return None

    def _fits(self, span: ToolSpanRow, row: ToolSpanRow) -> bool:
        if row.span_id in self._taken:
            return False
        if span.tool_call_id and row.tool_call_id and span.tool_call_id != row.tool_call_id:
            return False
        asked_at = row.started_at if row.duration_seconds is not None else None
        return (asked_at or row.reported_at - _LONGEST_WAIT) <= span.reported_at + _CLOCK_SKEW


def _groups_of(row: ToolSpanRow, *, any_trace: bool) -> Iterator[tuple[str, ...]]:
    if row.tool_call_id:
        yield (row.app, row.tool_call_id, "", "id")
    yield (row.app, row.tool, row.trace_id)
    if any_trace:
        yield (row.app, row.tool)


def _ended_at(row: ToolSpanRow) -> datetime:
    return (row.started_at or row.reported_at) + timedelta(seconds=row.duration_seconds or 0)
