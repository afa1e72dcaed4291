"""A call that only brings tool results has no preview, so its task's first call lends one."""

from collections.abc import Sequence
from datetime import datetime

from modeltap_collector.store import KEYS_TYPE, Store

_OF_TASKS = f"""
WITH links AS (
    SELECT span_id AS later, task_started_at, first_span_id FROM call_links
    WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}
)
SELECT later, preview FROM links JOIN (
    SELECT span_id, preview FROM calls
    WHERE (started_at, span_id) IN (SELECT task_started_at, first_span_id FROM links)
) AS firsts ON first_span_id = span_id"""


def task_previews(store: Store, keys: Sequence[tuple[datetime, str]]) -> dict[str, str]:
    """By span id, for those of the calls that are in a task."""
    rows = store.rows(_OF_TASKS, {"keys": keys}) if keys else []
    return {row["later"]: row["preview"] for row in rows}
