"""`GET /api/trace/ID`: what was surprising, and the conversation with each message once."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from pydantic import Field

from modeltap.call import Bill, Billed, bill_of, billed
from modeltap.messages import Role
from modeltap.surprises import Surprise, span_failures, surprises
from modeltap.transcript import Speech, Step, Transcript
from modeltap_collector.api import Arguments
from modeltap_collector.calls.catalog import MAX_LOOKUP_CALLS, SpanView
from modeltap_collector.calls.contents import load_contents
from modeltap_collector.calls.view import CallView
from modeltap_collector.collector import Collector
from modeltap_collector.pages.pieces import Piece, piece_of


class TraceQuery(Arguments):
    id: str = Field(max_length=1000)
    q: str = Field("", max_length=1000, description="Words to find in parts that are cut short.")


class Remark(Struct):
    level: Literal["fault", "notice"]
    text: str
    span_ids: list[str]  # the calls that it is about


class Said(Struct):
    role: Role
    pieces: list[Piece]


class TraceStep(Struct):
    """What one call adds to the conversation."""

    call: CallView  # without its content
    billed: Billed
    repeated: int  # messages that an earlier step shows
    missing: int  # messages that are gone from the store
    request: list[Said]
    reply: Said | None


class Trace(Struct):
    surprises: list[Remark]  # faults first
    steps: list[TraceStep]  # oldest first
    spans: list[SpanView]
    complete: bool  # false: there may be older calls than these
    totals: Bill | None  # of these calls; null where none went to a model


def install(collector: Collector) -> None:
    @collector.api.get("/api/trace/{id:.+}")
    def trace(wanted: TraceQuery) -> Trace:
        """Explain any id that lookup takes. Long parts are cut short, and say where the rest is."""
        found = collector.catalog.require(wanted.id, "none")
        transcript = Transcript(load_contents(collector.store, found.calls).get)
        # Results join the tool calls of earlier steps, so all are added before any is shown.
        steps = [(call, transcript.add(call)) for call in found.calls]
        terms = "|".join(map(re.escape, wanted.q.split()))
        words = re.compile(terms, re.IGNORECASE) if terms else None
        return Trace(
            _remarks(steps, found.spans),
            [_shown(call, step, words) for call, step in steps],
            found.spans,
            len(steps) < MAX_LOOKUP_CALLS,
            bill_of(found.calls),
        )


def _shown(call: CallView, step: Step, words: re.Pattern[str] | None) -> TraceStep:
    def said(speech: Speech) -> Said:
        return Said(speech.role, [piece_of(item, words) for item in speech.items])

    call.message_hashes = ()  # they grow with the square of a conversation's length
    request, reply = list(map(said, step.request)), said(step.reply) if step.reply else None
    return TraceStep(call, billed(call), step.repeated, step.missing, request, reply)


def _remarks(steps: Sequence[tuple[CallView, Step]], spans: Sequence[SpanView]) -> list[Remark]:
    about: dict[Surprise, list[str]] = {}
    for call, step in steps:
        for surprise in surprises(call, step.whole_reply, call.scores, retry=call.retry):
            about.setdefault(surprise, []).append(call.span_id)
    failed = [span for span in spans if span.status == "error"]
    failures = span_failures([(span.name, span.attributes) for span in failed])
    known = {call.span_id for call, _ in steps}
    for span, failure in zip(failed, failures, strict=True):
        calls = about.setdefault(failure, [])
        ends = (span.attributes.get(f"modeltap.tool.{end}_by") for end in ("requested", "reported"))
        calls += [end for end in map(str, ends) if end in known][:1]
    remarks = [Remark(*surprise, list(dict.fromkeys(ids))) for surprise, ids in about.items()]
    return sorted(remarks, key=lambda remark: remark.level != "fault")
