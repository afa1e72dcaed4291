"""Plugs tasks into the collector."""

import asyncio
import time

from modeltap_collector.collector import Collector
from modeltap_collector.tasks import lists, summaries
from modeltap_collector.tasks.catalog import TaskCatalog, add_conditions
from modeltap_collector.tasks.stage import TaskStage


def install(collector: Collector) -> None:
    store, catalog = collector.store, TaskCatalog(collector.store)
    collector.catalog.filters.append(add_conditions)
    collector.catalog.resolvers.append(catalog.resolve)
    collector.catalog.attachments.append(catalog.attach)
    collector.catalog.span_sources.append(catalog.tool_spans)
    _add_stage(collector)

    @collector.api.get("/api/tasks")
    def tasks(wanted: lists.TaskList) -> lists.TaskPage:
        """List tasks, newest first unless sorted otherwise."""
        return lists.list_tasks(store, wanted)

    @collector.api.get("/api/conversations")
    def conversations(wanted: lists.TaskList) -> lists.ConversationPage:
        """List the conversations that have a matching task."""
        return lists.list_conversations(store, wanted)

    @collector.api.get("/api/tasks/summary")
    def task_summary(wanted: lists.TaskFilter) -> summaries.TaskSummaries:
        """Latency, tokens, calls and cost per completed task, by app."""
        return summaries.summarise_tasks(store, wanted)

    @collector.api.get("/api/tools")
    def tools(wanted: lists.Scope) -> summaries.ToolSummaries:
        """Results, errors and waits, by app and tool."""
        return summaries.summarise_tools(store, wanted)


def _add_stage(collector: Collector) -> None:
    stage: TaskStage | None = None

    def make_stage() -> TaskStage:
        nonlocal stage
        stage = TaskStage(collector.store, collector.config)
        return stage

    async def wake_when_due() -> None:
        while True:
            await asyncio.sleep(1)
            if stage is not None and stage.next_due <= time.time():
                collector.deriver.wake()

    collector.deriver.stages.append(make_stage)
    collector.jobs.append(wake_when_due)
