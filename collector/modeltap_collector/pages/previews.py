"""In a list, a call that only brings tool results shows the request that began its task."""

from collections.abc import Sequence

from modeltap_collector.calls.view import CallView
from modeltap_collector.collector import Collector
from modeltap_collector.tasks.previews import task_previews


def install(collector: Collector) -> None:
    def attach(calls: Sequence[CallView]) -> None:
        bare = {call.span_id: call for call in calls if call.task_id and not call.preview}
        keys = [(call.started_at, call.span_id) for call in bare.values()]
        for span_id, preview in task_previews(collector.store, keys).items():
            bare[span_id].preview = preview

    collector.catalog.list_attachments.append(attach)
