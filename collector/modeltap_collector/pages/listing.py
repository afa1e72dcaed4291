"""The list of calls as Find shows it. It reads few columns, and does not wait for the count."""

from datetime import datetime

import msgspec
from msgspec import Struct

from modeltap.call import Billed, ModelCheck, Operation, Outcome, Refusal, billed
from modeltap.scores import Score
from modeltap_collector.calls.filters import CallFilter
from modeltap_collector.calls.routes import SummaryList
from modeltap_collector.collector import Collector


class _Stored(Struct, kw_only=True):
    trace_id: str
    span_id: str
    started_at: datetime
    received_at: datetime
    duration_seconds: float
    app: str
    upstream: str
    api: str
    operation: Operation
    status: int | None
    requested_model: str | None
    served_model: str | None
    model_check: ModelCheck
    fallback: bool
    outcome: Outcome
    refusal: Refusal | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    preview: str


class CallSummary(_Stored, kw_only=True):
    retry: bool
    scores: list[Score]
    billed: Billed | None = None


class Summaries(Struct):
    calls: list[CallSummary]
    next: str | None


class Count(Struct):
    total: int


def install(collector: Collector) -> None:
    catalog, columns = collector.catalog, ", ".join(_Stored.__struct_fields__)

    @collector.api.get("/api/calls/summaries")
    def summaries(wanted: SummaryList) -> Summaries:
        """List calls as /api/calls does, with fewer fields and no total."""
        keys, cursor = catalog.ranked(wanted, wanted.sort, wanted.limit, wanted.cursor)
        calls = catalog.listed(keys, "none", columns)
        rows = msgspec.convert(calls, list[CallSummary], from_attributes=True)
        for row, call in zip(rows, calls, strict=True):
            row.billed = billed(call)
        return Summaries(rows, cursor)

    @collector.api.get("/api/calls/count")
    def count(wanted: CallFilter) -> Count:
        """Count the calls that match the filters of /api/calls."""
        return Count(catalog.total(wanted))
