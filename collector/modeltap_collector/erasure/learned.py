"""Takes a subject out of what was learned from many calls: prompt versions, topics and alerts.

This needs the calls, so it comes before their deletion.
"""

import functools
from collections.abc import Callable, Collection, Sequence

import msgspec
from msgspec import Struct

from modeltap.batches import batched
from modeltap_collector import words
from modeltap_collector.drift.findings import Cause
from modeltap_collector.drift.ledger import Ledger
from modeltap_collector.drift.views import Alert
from modeltap_collector.drift.wording import short
from modeltap_collector.erasure import disk
from modeltap_collector.erasure.marks import mark, mark_sql
from modeltap_collector.erasure.subject import Item, Key, KeyRow, Subject
from modeltap_collector.prompts.versions import ROW_COLUMNS, VersionRow
from modeltap_collector.shift.terms import term_of
from modeltap_collector.shift.topics import Topic
from modeltap_collector.store import KEYS_TYPE, Store, Where
from modeltap_collector.store.parts import mutate

ERASED = "(erased)"
_KEYS_A_QUERY = 50_000
_OF_KEYS = f"(started_at, span_id) IN {{keys:{KEYS_TYPE}}}"
_OF_APP = "app = {app:String}"
_VERSIONS = f"{_OF_APP} AND %s IN {{ids:Array(String)}}"
# Whether a word of an app's was said by the erased calls alone.
IsPrivate = Callable[[str, str], bool]


class _Use(Struct):
    prompt_version: str
    calls: int


def unlearn(store: Store, calls: Collection[Item], subjects: Sequence[Subject]) -> None:
    keys: dict[str, set[Key]] = {}
    for call in calls:
        keys.setdefault(call.app, set()).add(call.key)

    @functools.cache
    def is_private(app: str, word: str) -> bool:
        return _is_said_only_in(store, app, word, keys.get(app, set()))

    _clear_alerts(store, subjects, is_private)
    for app, own in keys.items():
        _clear_prompts(store, app, own)
        _clear_topics(store, app, is_private)
    for table in ("prompt_versions", "judge_rules", "topics", "drift_alerts"):
        disk.drop_replaced_rows(store, table)


def _clear_prompts(store: Store, app: str, keys: set[Key]) -> None:
    """A version that others use is a template of their prompts too, so it holds nothing private.

    Its first state may: that was one prompt, from which the judge may have drawn rules.
    """
    uses = (
        f"SELECT prompt_version, count() AS calls FROM call_prompts WHERE {_OF_APP} %s GROUP BY 1"
    )
    own: dict[str, int] = {}
    for some in batched(sorted(keys), _KEYS_A_QUERY):
        for use in store.rows(uses % f"AND {_OF_KEYS}", {"app": app, "keys": some}, type=_Use):
            own[use.prompt_version] = own.get(use.prompt_version, 0) + use.calls
    used = {"app": app, "ids": list(own)}
    totals = store.rows(uses % "AND prompt_version IN {ids:Array(String)}", used, type=_Use)
    alone = {
        "app": app,
        "ids": [u.prompt_version for u in totals if u.calls == own[u.prompt_version]],
    }
    disk.delete(store, "prompt_versions", _VERSIONS % "id", [alone])
    disk.delete(store, "judge_rules", _VERSIONS % "prompt_version", [alone])
    disk.delete(
        store, "sightings", f"dimension = 'prompt_version' AND {_VERSIONS % 'value'}", [alone]
    )

    starts = {start for start, _ in keys}
    query = f"SELECT {ROW_COLUMNS} FROM prompt_versions WHERE {_VERSIONS % 'id'}"
    begun = [row for row in store.rows(query, used, type=VersionRow) if row.first_seen in starts]
    drawn = f"source = 'drawn' AND {_VERSIONS % 'prompt_version'}"
    disk.delete(store, "judge_rules", drawn, [{"app": app, "ids": [row.id for row in begun]}])
    # A version that its caller names is not always compared with later prompts. It is learned anew.
    named = [
        msgspec.structs.replace(r, template="", voices=[]) for r in begun if r.source == "caller"
    ]
    store.insert("prompt_versions", named)


def _clear_topics(store: Store, app: str, is_private: IsPrivate) -> None:
    for topic in store.rows(f"SELECT * FROM topics WHERE {_OF_APP}", {"app": app}, type=Topic):
        name = _cleared(topic.name, app, is_private)
        if name == topic.name:
            continue
        renaming = f"""UPDATE topic = {{name:String}}
            WHERE {_OF_APP} AND {mark_sql("label", "topic")} = {{old:UInt64}}"""
        names = {"app": app, "name": name, "old": mark("label", topic.name)[1]}
        mutate(store, "call_prompts", [(renaming, names)])
        private = {term_of(word) for word in topic.name.split(", ") if is_private(app, word)}
        terms = [0 if term in private else term for term in topic.terms]
        store.insert("topics", [msgspec.structs.replace(topic, name=name, terms=terms)])


def _clear_alerts(store: Store, subjects: Sequence[Subject], is_private: IsPrivate) -> None:
    ledger, changed = Ledger(store, ""), []
    for case in ledger.cases(Where()):
        alert, before = case.alert, msgspec.json.encode(case)
        alert.examples = [
            example
            for example in alert.examples
            if not any(mark("id", example.span_id) in each.marks for each in subjects)
        ]
        for cause in alert.causes:
            _clear_cause(alert, cause, subjects, is_private)
        if msgspec.json.encode(case) != before:
            changed.append(case)
    ledger.save(changed)


def _clear_cause(
    alert: Alert, cause: Cause, subjects: Sequence[Subject], is_private: IsPrivate
) -> None:
    def cleared(value: str) -> str:
        if cause.dimension == "topic":
            return _cleared(value, alert.app, is_private)
        is_erased = cause.dimension == "user" and any(
            mark("user", value) in each.marks and each.erasure.only_app in ("", alert.app)
            for each in subjects
        )
        return ERASED if is_erased else value

    for field in ("value", "replaces"):
        old = getattr(cause, field)
        if old and (new := cleared(old)) != old:
            setattr(cause, field, new)
            # A user's id may be "7", which the sentence has elsewhere too.
            lead = (
                {"value": "user ", "replaces": "(was "}[field] if cause.dimension == "user" else ""
            )
            alert.summary = alert.summary.replace(lead + short(old), lead + new)
            if field == "value":
                alert.filter = (
                    _without_naming(alert.filter) if alert.filter == cause.filter else alert.filter
                )
                cause.filter = _without_naming(cause.filter)


def _without_naming(call_filter: dict[str, str]) -> dict[str, str]:
    return {
        name: value for name, value in call_filter.items() if name not in ("user", "topic", "q")
    }


def _cleared(topic: str, app: str, is_private: IsPrivate) -> str:
    return ", ".join(ERASED if is_private(app, word) else word for word in topic.split(", "))


def _is_said_only_in(store: Store, app: str, word: str, keys: set[Key]) -> bool:
    tokens, _ = words.query_terms(word)
    query = f"""
        SELECT DISTINCT started_at, span_id FROM calls
        WHERE {_OF_APP} AND hasAllTokens(words, {{tokens:Array(String)}}) LIMIT {len(keys) + 1}
        SETTINGS final = 0"""
    rows = store.rows(query, {"app": app, "tokens": tokens}, type=KeyRow) if keys and tokens else []
    return bool(rows) and all(row.key in keys for row in rows)
