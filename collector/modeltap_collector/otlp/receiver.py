"""Stores the spans of one request: calls as calls, and the rest as their traces' context."""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from modeltap.call import Record
from modeltap.otel import names
from modeltap.recording.headers import label
from modeltap_collector.collector import Collector
from modeltap_collector.otlp.context import SpanRow, span_row
from modeltap_collector.otlp.observed import Observer
from modeltap_collector.otlp.span import STATUS_ERROR, BadSpan, Origin, Resource, Span, Values
from modeltap_collector.otlp.supplied import take_record
from modeltap_collector.otlp.vocabulary import LABELS, facts_of, role_of, text_of

_SPANS_AN_INSERT = 5000
# The store may be restored behind our back, so content is soon stored again.
_MEMORY_SECONDS = 120


@dataclass
class Rejections:
    spans: int = 0
    reason: str = ""  # of the first

    def add(self, reason: str, spans: int = 1) -> None:
        self.spans += spans
        self.reason = self.reason or reason


@dataclass
class _Sorted:
    records: list[Record] = field(default_factory=list)
    others: list[tuple[Span, Values]] = field(default_factory=list)
    private_traces: set[str] = field(default_factory=set)


class Receiver:
    def __init__(self, collector: Collector) -> None:
        self._config = collector.config
        self._store = collector.store
        self._ingest = collector.ingest
        self._wake_deriver = collector.deriver.wake
        self._observer = Observer(collector.config)
        self._forgot_at = time.monotonic()
        # A record leans on the content of earlier ones, so they are made and stored in order.
        self._lock = threading.Lock()

    def take(
        self, encoded: Sequence[tuple[Origin, Any]], decode: Callable[[Origin, Any], Span]
    ) -> Rejections:
        """Returns once every span is stored or rejected. Taking one twice changes nothing."""
        rejections = Rejections()
        for start in range(0, len(encoded), _SPANS_AN_INSERT):
            with self._lock:
                if time.monotonic() - self._forgot_at > _MEMORY_SECONDS:
                    self._forget()
                try:
                    some = encoded[start : start + _SPANS_AN_INSERT]
                    self._store_all(self._sort(some, decode, rejections), rejections)
                except BaseException:
                    self._forget()
                    raise
        return rejections

    def _sort(
        self,
        encoded: Sequence[tuple[Origin, Any]],
        decode: Callable[[Origin, Any], Span],
        rejections: Rejections,
    ) -> _Sorted:
        found = _Sorted()
        for origin, data in encoded:
            try:
                self._sort_one(decode(origin, data), found)
            except BadSpan as error:
                rejections.add(str(error))
            except RecursionError:
                rejections.add("a span is nested too deeply")
        return found

    def _sort_one(self, span: Span, found: _Sorted) -> None:
        if names.RECORD in span.attributes:
            record = take_record(span.attributes[names.RECORD], self._config)
            found.records.append(record)
            app = record.call.app
        else:
            facts = _labels_of(span.origin.resource) | facts_of(span.attributes)
            app = facts["app"] = _app_name(text_of(facts.get("app"))[:1000])
            role = role_of(facts)
            if role is None or role == "tool":
                found.others.append((span, facts))
            else:
                found.records.append(self._observer.record(span, facts, role, app))
        if self._config.app(app).content == "none":
            # The spans around a call may name only their service, and quote the call all the same.
            found.private_traces.add(span.trace_id)

    def _store_all(self, found: _Sorted, rejections: Rejections) -> None:
        rows = [
            _context_row(span, facts, keeps_text=span.trace_id not in found.private_traces)
            for span, facts in found.others
        ]
        # First, because they tell which calls are nested in others.
        self._store.insert("spans", rows)
        if any(row.tool for row in rows):
            self._wake_deriver()
        if refused := self._ingest.add(found.records):
            rejections.add("the store refused a call", len(refused))
            self._forget()

    def _forget(self) -> None:
        self._observer.forget()
        self._forgot_at = time.monotonic()


def _context_row(span: Span, facts: Values, *, keeps_text: bool) -> SpanRow:
    environment = label(text_of(facts["environment"])) if "environment" in facts else None
    row = span_row(span, facts["app"], environment, keeps_text=keeps_text)
    if role_of(facts) == "tool":
        name = text_of(facts.get("tool")) or span.name.removeprefix(f"{names.EXECUTE_TOOL} ")
        row.tool = label(name) or "unknown"
        row.tool_call_id = label(text_of(facts.get("tool_call_id")))
        if "error_type" in facts:
            row.status = STATUS_ERROR
    return row


@functools.lru_cache(maxsize=1)
def _labels_of(resource: Resource) -> Values:
    facts = facts_of(resource.attributes)
    return {name: label(text_of(facts[name])) for name in LABELS.intersection(facts)}


@functools.lru_cache(maxsize=256)
def _app_name(given: str) -> str:
    # What an SDK says when it was told no name.
    return "default" if given.startswith("unknown_service") else label(given) or "default"
