"""Finds all that the store holds of a subject, by following its marks until none is new."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from modeltap.batches import batched
from modeltap_collector.erasure.marks import Kind, Mark, mark, mark_sql
from modeltap_collector.erasure.subject import Item, Key, KeyRow, Subject
from modeltap_collector.otlp.vocabulary import LABEL_SPELLINGS
from modeltap_collector.store import KEYS_TYPE, Store, each_number

Value = TypeVar("Value")

_MARKS_A_SCAN = 300_000
_KEYS_A_QUERY = 50_000
_MICROSECONDS = "toUnixTimestamp64Micro(%s)"


def _label(fact: str) -> str:
    """A span's own value, else its resource's."""
    values = ", ".join(
        f"if(position({column}, '\"{name}\"') > 0, JSONExtractString({column}, '{name}'), '')"
        for column in ("attributes", "resource")
        for name in LABEL_SPELLINGS[fact]
    )
    return f"arrayFirst(value -> value != '', [{values}])"


_COMMON = "app, started_at, trace_id, span_id, parent_span_id, received_at"
_NAMED = "ifNull(nullIf(caller_conversation_id, ''), turn.session)"
# Without FINAL: a row that a better one has replaced is on the disk too.
_CALLS = f"""
SELECT true AS is_call, {_COMMON}, ifNull(calls.user, '') AS user, {_NAMED} AS conversation,
    arrayMap(id -> ifNull(id, ''), [response_id, request_id]) AS ids,
    [ifNull(caller_task_id, '')] AS tasks, source, superseded,
    if(conversation = '' AND turn.offers_history != 0, toString(turn.offers_history), '') AS history
FROM calls WHERE %s SETTINGS final = 0"""
_SPANS = f"""
SELECT false AS is_call, {_COMMON}, {_label("user")} AS user,
    {_label("conversation")} AS conversation,
    if(call_span_id = '', [], [(call_started_at, call_span_id)]) AS twins
FROM spans WHERE %s SETTINGS final = 0"""
_OF_KEYS = f"(started_at, span_id) IN {{keys:{KEYS_TYPE}}}"
_LINKS = "SELECT started_at, span_id, conversation_id, task_id FROM call_links WHERE %s"
_EXACT_TOOL_RUNS = f"""
SELECT trace_id, span_id FROM tool_spans
WHERE (reported_at, reported_by) IN {{keys:{KEYS_TYPE}}} AND NOT inferred"""
_COMMON_HISTORIES = f"""
SELECT toString(turn.offers_history) AS history, groupUniqArray(1000)(span_id) AS span_ids
FROM calls WHERE turn.offers_history IN (SELECT {each_number("histories")})
GROUP BY history HAVING length(span_ids) > 1 SETTINGS final = 0"""


def _conversation(column: str) -> list[str]:
    return [mark_sql("conversation", scope, column) for scope in ("''", "app")]


def _row(time: str, span_id: str) -> str:
    return mark_sql("row", _MICROSECONDS % time, span_id)


# By kind of mark, the expressions that may have it.
_IN_SPANS: dict[Kind, list[str]] = {
    "user": [mark_sql("user", "user")],
    "conversation": _conversation("conversation"),
    "trace": [mark_sql("trace", "trace_id")],
    "row": [_row("call_started_at", "call_span_id")],
}
_IN_CALLS: dict[Kind, list[str]] = {**_IN_SPANS, "row": [_row("started_at", "span_id")]}
_IN_LINKS: dict[Kind, list[str]] = {"conversation": _conversation("conversation_id")}


class _Link(KeyRow):
    conversation_id: str
    task_id: str


class Selection:
    """Adds what it learns to the subject's marks."""

    def __init__(self, store: Store, subject: Subject) -> None:
        self._store = store
        self._subject = subject
        self._erased: list[Item] = []
        self._others: list[Item] = []
        self._seen: set[tuple[object, ...]] = set()
        self._linked: dict[Key, _Link] = {}
        self._sought: set[Mark] = set()
        while new := subject.marks - self._sought:
            self._sought |= new
            self._load(new)
            self._follow_tools(self._sort_out())
        self._mark_histories()

    @property
    def calls(self) -> list[Item]:
        """Each version of each row."""
        return [item for item in self._erased if item.is_call]

    @property
    def spans(self) -> list[Item]:
        return [item for item in self._erased if not item.is_call]

    @property
    def calls_of_others(self) -> list[Item]:
        """They stay, but are in one of its conversations and so may quote it."""
        return [
            item
            for item in self._others
            if item.is_call and self._subject.is_early(item)
            if any(
                mark("conversation", item.app, c) in self._subject.marks for c in item.conversations
            )
        ]

    def _load(self, marks: set[Mark]) -> None:
        calls = list(self._scan(_CALLS, _IN_CALLS, marks, Item))
        links = self._scan(_LINKS, _IN_LINKS, marks, _Link)
        linked = {link.key: link for link in links}
        unread = linked.keys() - self._linked.keys() - {call.key for call in calls}
        calls += self._by_keys(_CALLS % _OF_KEYS, unread, Item)
        self._linked |= linked
        unlinked = {call.key for call in calls} - self._linked.keys()
        for link in self._by_keys(_LINKS % _OF_KEYS, unlinked, _Link):
            self._linked[link.key] = link
        for call in calls:
            if own := self._linked.get(call.key):
                call.linked_conversation = own.conversation_id
                call.tasks.append(own.task_id)
        for item in (*calls, *self._scan(_SPANS, _IN_SPANS, marks, Item)):
            version = item.is_call, item.key, item.received_at, item.source, item.superseded
            if version not in self._seen:
                self._seen.add(version)
                self._others.append(item)

    def _sort_out(self) -> list[Item]:
        """Move to the erased all that the marks now claim, and give those."""
        subject, before = self._subject, len(self._erased)
        self._others.sort(key=lambda item: item.key)  # parents first, which saves rounds
        while True:
            known = len(subject.marks)
            for item in self._others:
                if subject.claims(item):
                    self._erase(item, with_all_beneath=True)
            self._others = [item for item in self._others if not item.is_erased]
            if len(subject.marks) == known:
                break
        traces: defaultdict[str, list[Item]] = defaultdict(list)
        for item in self._others:
            traces[item.trace_id].append(item)
        for trace_id in {item.trace_id for item in self._erased} | traces.keys():
            if mark("trace", trace_id) in self._sought:  # else others' rows are not loaded yet
                self._share_out(trace_id, traces[trace_id])
        self._others = [item for item in self._others if not item.is_erased]
        return self._erased[before:]

    def _share_out(self, trace_id: str, rest: Sequence[Item]) -> None:
        """One trace may serve many users. Then only the branches that none of them needs go."""
        subject = self._subject
        gone = {item.key for item in rest if item.superseded}
        staying = [
            item
            for item in rest
            if (item.key not in gone if item.is_call else subject.is_foreign(item))
        ]
        parents = {item.span_id: item.parent_span_id for item in rest}
        needed: set[str] = set()
        for item in staying:
            span_id = item.span_id
            while span_id and span_id not in needed:
                needed.add(span_id)
                span_id = parents.get(span_id, "")
        if not staying:
            subject.marks |= {mark("own_trace", trace_id), mark("id", trace_id)}
        spans = [item for item in rest if not item.is_call and item.span_id not in needed]
        while found := [
            span
            for span in spans
            if not span.is_erased and subject.is_early(span)
            if not staying or self._is_beside_erased(span, needed)
        ]:
            for span in found:
                self._erase(span, with_all_beneath=False)

    def _is_beside_erased(self, span: Item, needed: Collection[str]) -> bool:
        near = (each for each in (span.span_id, span.parent_span_id) if each not in needed)
        return any(mark("parent", span.trace_id, each) in self._subject.marks for each in near)

    def _erase(self, item: Item, *, with_all_beneath: bool) -> None:
        item.is_erased = True
        self._erased.append(item)
        self._subject.take(item, with_all_beneath=with_all_beneath)

    def _follow_tools(self, erased: Iterable[Item]) -> None:
        """An application's own span of a tool's run may lie in any trace."""
        keys = {item.key for item in erased if item.is_call}
        for run in self._by_keys(_EXACT_TOOL_RUNS, keys, dict[str, str]):
            trace_id = run["trace_id"]
            self._subject.marks |= {
                mark("trace", trace_id),
                mark("parent", trace_id, run["span_id"]),
            }

    def _mark_histories(self) -> None:
        """Of the exchanges that nobody else has had."""
        calls = [call for call in self.calls if call.history]
        own, common = {call.span_id for call in calls}, set()
        for some in batched(list({call.history for call in calls}), _MARKS_A_SCAN):
            rows = self._store.rows(_COMMON_HISTORIES, {"histories": ",".join(some)})
            common |= {row["history"] for row in rows if not own.issuperset(row["span_ids"])}
        self._subject.marks |= {call.history_mark for call in calls if call.history not in common}

    def _scan(
        self, query: str, places: dict[Kind, list[str]], marks: set[Mark], row_type: type[Value]
    ) -> Iterator[Value]:
        for some in batched([each for each in marks if each[0] in places], _MARKS_A_SCAN):
            digests: defaultdict[Kind, list[str]] = defaultdict(list)
            for kind, digest in some:
                digests[kind].append(str(digest))
            tests = (
                f"{sql} IN (SELECT {each_number(kind)})" for kind in digests for sql in places[kind]
            )
            parameters = {str(kind): ",".join(each) for kind, each in digests.items()}
            yield from self._store.rows(query % " OR ".join(tests), parameters, type=row_type)

    def _by_keys(self, query: str, keys: Collection[Key], row_type: type[Value]) -> Iterator[Value]:
        for some in batched(sorted(keys), _KEYS_A_QUERY):
            yield from self._store.rows(query, {"keys": some}, type=row_type)
