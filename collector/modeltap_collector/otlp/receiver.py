"""Stores spans: calls as calls, and the rest as their traces' context."""

import asyncio
import functools
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from modeltap.call import Record
from modeltap.otel import names
from modeltap.privacy.content_policy import ContentPolicy
from modeltap.recording.headers import label
from modeltap.tokens import EVERYTHING, Grant
from modeltap_collector.collector import Collector
from modeltap_collector.ingest import MissingContent
from modeltap_collector.otlp.context import SpanRow, masked_span, span_row
from modeltap_collector.otlp.duplicates import sent_by
from modeltap_collector.otlp.observed import Observer
from modeltap_collector.otlp.privacy import Member, PrivateTraces
from modeltap_collector.otlp.span import STATUS_ERROR, BadSpan, Origin, Resource, Span, Values
from modeltap_collector.otlp.supplied import take_record
from modeltap_collector.otlp.vocabulary import LABELS, facts_of, role_of, text_of
from modeltap_collector.store import StoreUnavailable
from modeltap_collector.store.transfers import Trust

log = logging.getLogger(__name__)

_SPANS_AN_INSERT = 5000


@dataclass(eq=False)
class Delivery:
    """The spans of one request, and what became of them."""

    encoded: Sequence[tuple[Origin, Any]]
    decode: Callable[[Origin, Any], Span]
    grant: Grant = EVERYTHING
    is_stored: bool = False
    rejections: Counter[str] = field(default_factory=Counter)  # by reason

    def require_app(self, app: str) -> None:
        if not self.grant.covers(app):
            raise BadSpan("a span is of an app that the token is not for")


@dataclass
class _Sorted:
    size: int = 0
    records: list[tuple[Record, Delivery]] = field(default_factory=list)
    others: list[tuple[Span, Values]] = field(default_factory=list)


class Receiver:
    def __init__(self, collector: Collector, private: PrivateTraces) -> None:
        self._private = private
        self._config = collector.config
        self._store = collector.store
        self._ingest = collector.ingest
        self._gate = collector.gate
        self._wake_deriver = collector.deriver.wake
        self._observer = Observer(collector.config)
        self._trust = Trust(collector.write_gate)
        self._waiting: list[Delivery] = []
        # A record leans on the content of earlier ones, so they are made and stored in order.
        self._storing = asyncio.Lock()

    async def take(self, delivery: Delivery) -> None:
        """Returns once every span is stored or rejected. Taking one twice changes nothing."""
        self._waiting.append(delivery)
        async with self._storing:
            # An insert costs as much as hundreds of spans, so all that wait share one.
            if not delivery.is_stored:
                group, self._waiting = dict.fromkeys([delivery, *self._waiting]), []
                await asyncio.to_thread(self._take_together, group)

    def _take_together(self, group: Collection[Delivery]) -> None:
        if self._trust.has_lapsed():
            self._observer.forget()
        try:
            for found in self._in_batches(group):
                self._store_all(found)
        except BaseException:
            self._observer.forget()
            raise
        for delivery in group:
            delivery.is_stored = True

    def _in_batches(self, group: Collection[Delivery]) -> Iterator[_Sorted]:
        found = _Sorted()
        for delivery in group:
            delivery.rejections.clear()  # of an attempt that failed
            for origin, data in delivery.encoded:
                try:
                    self._sort_one(delivery.decode(origin, data), delivery, found)
                except BadSpan as error:
                    delivery.rejections[str(error)] += 1
                except RecursionError:
                    delivery.rejections["a span is nested too deeply"] += 1
                except Exception as error:
                    # The exception's text could quote the span.
                    log.error("A span could not be read: %s.", type(error).__name__)
                    delivery.rejections["a span could not be read"] += 1
                    self._observer.forget()
                found.size += 1
                if found.size == _SPANS_AN_INSERT:
                    yield found
                    found = _Sorted()
        yield found

    def _sort_one(self, span: Span, delivery: Delivery, found: _Sorted) -> None:
        if names.RECORD in span.attributes:
            record = take_record(span.attributes[names.RECORD], self._config)
            delivery.require_app(record.call.app)
            found.records.append((record, delivery))
        else:
            facts = _facts_of(span)
            app = facts["app"] = _app_name(text_of(facts.get("app"))[:1000])
            delivery.require_app(app)
            role = role_of(facts)
            if role is None or role == "tool":
                found.others.append((span, facts))
            else:
                found.records.append((self._observer.record(span, facts, role, app), delivery))

    def _store_all(self, found: _Sorted) -> None:
        self._ingest.add([])  # raises while the store takes nothing
        found.others = self._gate.admit_spans(found.others)
        # First, because they tell which calls are nested in others.
        rows = self._store_context(found) if found.others else []
        if any(row.tool for row in rows):
            self._wake_deriver()
        # In their order, and together as far as their tokens cover the same apps.
        for _, alike in groupby(found.records, key=lambda each: each[1].grant.apps):
            self._store_calls(list(alike))

    def _store_calls(self, records: Sequence[tuple[Record, Delivery]]) -> None:
        calls, is_doubted = [record for record, _ in records], self._trust.doubts_senders()
        try:
            with sent_by(records[0][1].grant):
                refused = set(map(id, self._ingest.add(calls, require_content=is_doubted)))
        except MissingContent:
            # After any failure, the middleware first repeats what its calls lean on.
            raise StoreUnavailable("A restore has replaced content that they refer to.") from None
        if refused:
            self._observer.forget()
            for record, delivery in records:
                if id(record) in refused:
                    delivery.rejections["the store refused a call"] += 1

    def _store_context(self, found: _Sorted) -> list[SpanRow]:
        private = self._private
        own: list[Member] = [(span, facts["app"]) for span, facts in found.others]
        calls = [(record.call, record.call.app) for record, _ in found.records]
        with private.lock:
            policies = private.policies([*own, *calls], [span for span, _ in found.others])
            rows = [
                _context_row(span, facts, policies.get(span.trace_id))
                for span, facts in found.others
            ]
            self._store.insert("spans", rows)
        private.clear(own)
        return rows


def _context_row(span: Span, facts: Values, policy: ContentPolicy | None) -> SpanRow:
    if policy and policy.masker:
        span = masked_span(span, policy.masker)
        facts = _facts_of(span) | {"app": facts["app"]}
    environment = label(text_of(facts["environment"])) if "environment" in facts else None
    row = span_row(span, facts["app"], environment, keeps_text=not policy or policy.keeps_all)
    if role_of(facts) == "tool":
        name = text_of(facts.get("tool")) or span.name.removeprefix(f"{names.EXECUTE_TOOL} ")
        row.tool = label(name) or "unknown"
        row.tool_call_id = label(text_of(facts.get("tool_call_id")))
        if "error_type" in facts:
            row.status = STATUS_ERROR
    return row


def _facts_of(span: Span) -> Values:
    return _labels_of(span.origin.resource) | facts_of(span.attributes)


@functools.lru_cache(maxsize=1)
def _labels_of(resource: Resource) -> Values:
    facts = facts_of(resource.attributes)
    return {name: label(text_of(facts[name])) for name in LABELS.intersection(facts)}


@functools.lru_cache(maxsize=256)
def _app_name(given: str) -> str:
    # What an SDK says when it was told no name.
    return "default" if given.startswith("unknown_service") else label(given) or "default"
