"""An app's prompt versions and timeline in the API, and each call's version."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from modeltap_collector.api import ApiError, Arguments, Period
from modeltap_collector.calls.filters import CallFilter
from modeltap_collector.calls.view import CallView
from modeltap_collector.collector import Collector
from modeltap_collector.prompts import timeline
from modeltap_collector.prompts.diff import PromptDiff, find_version, prompt_diff
from modeltap_collector.prompts.stage import CallPrompt, PromptStage
from modeltap_collector.prompts.templates import shown
from modeltap_collector.prompts.versions import ROW_COLUMNS, Source, VersionRow
from modeltap_collector.store import KEYS_TYPE, Where

_PREVIEW_CHARS = 160
_TIMELINE_SPAN = timedelta(days=30)
_OF_CALLS = f"""
SELECT started_at, span_id, app, prompt_version FROM call_prompts
WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}
"""
_OF_APP = f"""
SELECT {ROW_COLUMNS} FROM prompt_versions WHERE app = {{app:String}} AND merged_into = ''
ORDER BY first_seen DESC, id
"""


class OfApp(Arguments):
    app: str


class OfVersion(OfApp):
    version: str


class Comparison(OfVersion):
    against: str | None = None


class Scope(OfApp, Period):
    environment: str | None = None


class PromptVersion(Struct):
    id: str
    source: Source
    parent: str | None
    first_seen: datetime
    last_seen: datetime  # to within an hour
    text: str | None  # with {…} for each filling; in a list, only its start


class PromptVersions(Struct):
    versions: list[PromptVersion]


class Timeline(Struct):
    changes: list[timeline.Change]


def install(collector: Collector) -> None:
    store = collector.store

    def attach(calls: Sequence[CallView]) -> None:
        keys = [(call.started_at, call.span_id) for call in calls]
        rows = store.rows(_OF_CALLS, {"keys": keys}, type=CallPrompt)
        found = {(row.started_at, row.span_id): row.prompt_version for row in rows}
        for call, key in zip(calls, keys, strict=True):
            call.prompt_version = call.caller_prompt_version or found.get(key) or None

    def known(app: str, name: str) -> VersionRow:
        if row := find_version(store, app, name):
            return row
        raise ApiError(404, "This app has no such prompt version.")

    collector.deriver.stages.append(lambda: PromptStage(store))
    collector.catalog.attachments.append(attach)
    collector.catalog.filters.append(_filter)

    @collector.api.get("/api/apps/{app}/prompts")
    def prompts(wanted: OfApp) -> PromptVersions:
        """List an app's prompt versions, newest first."""
        rows = store.rows(_OF_APP, {"app": wanted.app}, type=VersionRow)
        return PromptVersions([_view(row, _PREVIEW_CHARS) for row in rows])

    @collector.api.get("/api/apps/{app}/prompts/{version}")
    def prompt(wanted: OfVersion) -> PromptVersion:
        """Give a prompt version's text."""
        return _view(known(wanted.app, wanted.version))

    @collector.api.get("/api/apps/{app}/prompts/{version}/diff")
    def diff(wanted: Comparison) -> PromptDiff:
        """Show a version's edits, by default against the version that it came from."""
        rows = [known(wanted.app, name) for name in (wanted.version, wanted.against) if name]
        if not all(row.template for row in rows):
            raise ApiError(404, "The text of this prompt version is not kept.")
        if found := prompt_diff(store, wanted.app, wanted.against, wanted.version):
            return found
        raise ApiError(404, "This version is no edit of an earlier one: name one with against=.")

    @collector.api.get("/api/apps/{app}/timeline")
    def changes(wanted: Scope) -> Timeline:
        """List changes of model, prompt, release, tools and parameters, by default for 30 days."""
        until = wanted.until or datetime.now(UTC)
        since = wanted.since or until - _TIMELINE_SPAN
        return Timeline(timeline.changes(store, wanted.app, wanted.environment, since, until))


def _view(row: VersionRow, length: int | None = None) -> PromptVersion:
    text = shown(row.template[:length]) or None
    parent = row.parent or None
    return PromptVersion(row.id, row.source, parent, row.first_seen, row.last_seen, text)


def _filter(wanted: CallFilter, where: Where) -> None:
    if wanted.prompt_version is None and wanted.topic is None:
        return
    inner = Where()
    inner.parameters = where.parameters
    inner.between("started_at", wanted.since, wanted.until)
    for column in ("app", "prompt_version", "topic"):
        if (value := getattr(wanted, column)) is not None:
            inner.add(f"{column} = {inner.bind(value)}")
    rows = f"SELECT started_at, span_id FROM call_prompts WHERE {inner}"
    where.keyed_in(rows)
