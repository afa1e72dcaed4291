"""What expires in each table. A table or text column that is not placed here fails a test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from modeltap.call import CONTENT_EXPIRED, HASH_FIELDS


@dataclass(frozen=True)
class Rule:
    """Rows are due by their `time`. They lose the columns in `clear`, or else are deleted."""

    table: str
    time: str = "started_at"
    clear: Mapping[str, str] = field(default_factory=dict)
    holds: str = "1"  # true of a row that still has something to lose
    # Whose period counts, for a table that does not name the app.
    period: Literal["own", "default", "shortest", "longest"] = "own"
    # A row has several versions, and deleting the newest alone would bring an older one back.
    # So the newest decides, and all versions with its key go.
    key: str = ""
    daily: bool = False  # a partition is one day of `time`
    # A column, and a query of the values that keep a row. DUE there tests `task_started_at`.
    spared: tuple[str, str] | None = None


@dataclass(frozen=True)
class Follower:
    """Rows that share a `key` with a call whose content is due."""

    table: str
    key: str
    condition: str = "1"  # DAY is the call's, and DUE the test of the row's own `started_at`
    clear: Mapping[str, str] = field(default_factory=dict)


def _nulled(column: str) -> dict[str, str]:
    """Setting a plain NULL would only raise the column's flag, and leave the text beneath it."""
    return {column: f"nullIf(left({column}, 0), '')"}


_JSON_TEXT = r'(?:[^"\\\\]|\\\\.)*'
_EXPIRED_SPAN = """'{"modeltap.content":"expired"}'"""
_SPAN_TEXT = {
    "attributes": _EXPIRED_SPAN,
    "resource": "'{}'",
    "events": "'[]'",
    "links": "'[]'",
    "status_message": "''",
}
_OLDEST_EXAMPLE = """arrayMin(arrayMap(
    example -> if(
        JSONExtractString(example, 'text') = '',
        toDateTime64('2200-01-01', 6, 'UTC'),
        parseDateTime64BestEffortOrZero(JSONExtractString(example, 'started_at'), 6, 'UTC')
    ),
    arrayPushBack(JSONExtractArrayRaw(alert, 'examples'), '{}')
))"""

CONTENTS = Rule("contents", "day", daily=True)
CALL_TEXT = Rule(
    "calls",
    holds="content_kept OR error_message IS NOT NULL OR preview != ''",
    clear={
        **dict.fromkeys(("words", "preview"), "''"),
        **dict.fromkeys(HASH_FIELDS, "''"),
        "message_hashes": "[]",
        **_nulled("error_message"),
        "content_kept": "false",
        "gaps": f"if(content_kept, arrayPushBack(gaps, '{CONTENT_EXPIRED}'), gaps)",
    },
)
WITH_CALL_TEXT = (
    # The spans around a call may name only their own service, and quote the call all the same.
    Follower(
        "spans",
        "trace_id",
        f"""started_at >= DAY - 1 AND started_at < DAY + 2 AND attributes != {_EXPIRED_SPAN}
        AND NOT (DUE)""",
        _SPAN_TEXT,
    ),
    Follower("dataset_marks", "span_id"),
)
OTHER_TEXT = (
    Rule("spans", clear=_SPAN_TEXT, holds=f"attributes != {_EXPIRED_SPAN}"),
    Rule("scores", clear=_nulled("reason"), holds="reason IS NOT NULL"),
    # The note that users see is the score's reason; this copy only moves it to a later call.
    Rule(
        "feedback",
        "least(given_at, ifNull(started_at, given_at))",
        clear=_nulled("note"),
        holds="note IS NOT NULL",
        period="shortest",
    ),
    # A dictionary would turn these hashes back into words.
    Rule("openers", clear={"terms": "''"}, holds="terms != ''"),
    Rule("prompt_versions", "last_seen", holds="template != ''"),
    Rule(
        "drift_alerts",
        _OLDEST_EXAMPLE,
        clear={"alert": f"""replaceRegexpAll(alert, '"text":"{_JSON_TEXT}"', '"text":""')"""},
    ),
    # A warning quotes the first error of each kind.
    Rule(
        "runs",
        clear={"summary": f"replaceRegexpAll(summary, ' The first: {_JSON_TEXT}', '')"},
        holds="position(summary, ' The first: ') > 0",
        period="default",
    ),
)

FIGURES = (
    Rule("calls", daily=True),
    # These hold ids and hashes alone. They follow the calls, or a call would be derived again.
    Rule("derived_calls", period="longest", daily=True),
    Rule("link_ids", period="longest"),
    Rule("link_keys", period="longest"),
    Rule("call_links", daily=True),
    # A task that went on past midnight stays until its last call goes.
    Rule(
        "tasks",
        spared=("first_span_id", "SELECT first_span_id FROM call_links WHERE DUE"),
    ),
    Rule("tool_spans", "reported_at", daily=True),
    Rule("spans", daily=True),
    Rule("scores", daily=True),
    Rule("feedback", "given_at", period="shortest"),
    Rule("call_prompts", daily=True),
    Rule("prompt_versions", "last_seen"),
    Rule("sightings", "toDateTime(quarter * 900, 'UTC')"),
    Rule("openers"),
    Rule("drift_hours", "hour"),
    Rule("drift_charts", "day"),
    Rule("drift_alerts", "ended_at", key="id"),
    Rule(
        "drift_notices",
        "sent_at",
        period="shortest",
        spared=("alert", "SELECT id FROM drift_alerts"),
    ),
    Rule("judge_work", daily=True),
    Rule("runs", period="default"),
)

KEPT = {
    "migrations": "the schema's version",
    "checkpoints": "the counters, which never fall",
    "drift_progress": "a position",
    "export_cursors": "a position",
    "leases": "which collector leads",
    "transfers": "the state of a restore or a move",
    "topics": "a few words that many conversations share, and alerts name",
    "judge_rules": "the team's rules, which define each score",
    "judge_calibrations": "of the judge, on the team's own labels",
    "judge_results": "8 bytes a judged reply, so that a counter never falls",
    "judge_spending": "the judge's budget is counted from it",
    "erasures": "who must stay forgotten",
    "erased_marks": "who must stay forgotten",
    "doomed_contents": "an erasure's scratch rows",
    "proxy_reports": "they go by themselves after a day",
}
