"""Keeps the rules that were drawn from each version of an app's system prompt."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from modeltap.config.judge import Rules
from modeltap_collector.api import Arguments
from modeltap_collector.prompts.diff import find_version
from modeltap_collector.store import Store

RuleSource = Literal["drawn", "edited", "failed"]

_RULES = """
SELECT prompt_version, source, rules, written_at FROM judge_rules
WHERE app = {app:String} AND prompt_version = {version:String}
"""
_NEWEST_VERSION = """
SELECT id FROM prompt_versions WHERE app = {app:String} AND merged_into = ''
ORDER BY id IN (SELECT prompt_version FROM judge_rules WHERE app = {app:String}) DESC,
    first_seen DESC
LIMIT 1
"""


class OfVersion(Arguments):
    app: str
    prompt_version: str | None = None  # None: the newest that has rules, else the newest


class NewRules(Arguments):
    app: str
    prompt_version: str
    source: RuleSource
    rules: Rules


class StoredRules(Struct):
    prompt_version: str
    source: RuleSource
    rules: list[dict[str, str]]
    written_at: datetime


class RulesView(Struct):
    prompt_version: str | None  # None: the app has no such version
    current: StoredRules | None = None
    earlier: StoredRules | None = None  # where it has none: those of the version it is an edit of


def find_rules(store: Store, wanted: OfVersion) -> RulesView:
    name = wanted.prompt_version or store.value(_NEWEST_VERSION, {"app": wanted.app})
    if name and (current := _stored(store, wanted.app, name)):
        return RulesView(name, current)
    version = find_version(store, wanted.app, name) if name else None
    if version is None:
        return RulesView(None)
    if current := _stored(store, wanted.app, version.id):
        return RulesView(version.id, current)
    # A version that the caller named has no parent, but follows the one before it.
    parent = version.parent
    if not parent and version.source == "caller":
        parent = store.value(_NEWEST_VERSION, {"app": wanted.app})
    return RulesView(version.id, earlier=_stored(store, wanted.app, parent))


def save_rules(store: Store, given: NewRules) -> None:
    store.insert("judge_rules", [given.model_dump()])


def _stored(store: Store, app: str, version: str) -> StoredRules | None:
    rows = store.rows(_RULES, {"app": app, "version": version}, type=StoredRules)
    return rows[0] if rows else None
