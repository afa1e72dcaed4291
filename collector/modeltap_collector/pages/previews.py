"""In a list, a call that only brings tool results shows the request that began its task."""

from collections.abc import Sequence

from modeltap_collector.calls.view import CallView
from modeltap_collector.collector import Collector
from modeltap_collector.store import KEYS_TYPE

_OF_TASKS = f"""
WITH links AS (
    SELECT span_id AS later, task_started_at, first_span_id FROM call_links
    WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}
)
SELECT later, preview FROM links JOIN (
    SELECT span_id, preview FROM calls
    WHERE (started_at, span_id) IN (SELECT task_started_at, first_span_id FROM links)
) AS firsts ON first_span_id = span_id"""


def install(collector: Collector) -> None:
    def attach(calls: Sequence[CallView]) -> None:
        bare = {call.span_id: call for call in calls if call.task_id and not call.preview}
        keys = [(call.started_at, call.span_id) for call in bare.values()]
        for row in collector.store.rows(_OF_TASKS, {"keys": keys}) if keys else ():
            bare[row["later"]].preview = row["preview"]

    collector.catalog.list_attachments.append(attach)
