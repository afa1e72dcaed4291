"""The one record: a call to a model, and the content that it refers to by hash.

The fields of `Call` are the columns of the `calls` table and the keys of the spool's records.
Add fields with defaults; never rename one, because stored spools must stay readable.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime
from operator import attrgetter
from typing import Literal

from msgspec import Struct, field, structs

from modeltap.scores import Score
from modeltap.turns import Turn

Outcome = Literal[
    "complete",
    "tool_call",
    "truncated",
    "refused",
    "paused",
    "error",
    "cancelled",
    "rejected",
    "unknown",
]
ModelCheck = Literal["match", "mismatch", "unverified"]
Refusal = Literal["provider", "text"]
Source = Literal["otlp", "middleware", "proxy"]
# "side" is anything but inference, such as counting tokens. It stays out of every rate.
Operation = Literal["chat", "generate_content", "text_completion", "embeddings", "side"]
# Among the `gaps` of a call whose content was kept until retention took it.
CONTENT_EXPIRED = "content_expired"
HASH_FIELDS = ("system_hash", "tools_hash", "options_hash", "reply_hash")  # besides its messages'
_other_hashes = attrgetter(*HASH_FIELDS)


class Charge(Struct, omit_defaults=True):
    """Tokens billed at one model's rates. Input includes the cache counts."""

    model: str | None = None  # None: the call's served model
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0


class CallFields(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What users see of a call. `None` means that nobody reported the value, never zero."""

    trace_id: str
    span_id: str
    parent_span_id: str = ""
    source: Source = "proxy"
    started_at: datetime
    duration_seconds: float
    first_token_seconds: float | None = None

    # What the caller said about the call.
    app: str
    environment: str | None = None
    release: str | None = None
    user: str | None = None
    category: str | None = None
    tags: tuple[str, ...] = ()
    caller_prompt_version: str | None = None
    caller_conversation_id: str | None = None
    caller_task_id: str | None = None
    allowed_ids: str | None = None  # separated by commas, as sent

    # Where it went. The URL, query and headers hold no credentials.
    upstream: str
    upstream_url: str = ""
    provider: str = ""
    api: str
    dialect: str = ""
    operation: Operation
    method: str = "POST"
    path: str = ""
    request_headers: dict[str, str] = {}
    response_headers: dict[str, str] = {}
    status: int | None = None
    stream: bool = False

    requested_model: str | None = None
    served_model: str | None = None
    model_check: ModelCheck = "unverified"
    fallback: bool = False  # another model answered because the caller allowed it
    parameters: dict[str, str] = {}  # settings that hold no text, such as max_tokens, as JSON

    outcome: Outcome
    finish_reason: str | None = None
    refusal: Refusal | None = None
    error_type: str | None = None
    error_message: str | None = None
    request_id: str | None = None
    response_id: str | None = None
    previous_response_id: str | None = None

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    reasoning_tokens: int | None = None
    price_context: dict[str, str] = {}  # service_tier, speed, processing, inference_geo
    charges: tuple[Charge, ...] = ()  # only where the counts above are not the whole bill
    cost_usd: float | None = None  # set by the collector

    # Hashes of `Content`, empty where the app keeps none.
    message_hashes: tuple[str, ...] = ()
    history_is_list: bool = True  # False: the request gave one bare value, such as a string
    system_hash: str = ""
    tools_hash: str = ""
    options_hash: str = ""  # every other top-level field of the request, as one object
    reply_hash: str = ""
    content_kept: bool = False
    masked: bool = False  # a secret or personal data was replaced in the content
    masks_personal_data: bool = False  # the app's setting; `user` is then a pseudonym
    not_sampled: bool = False  # why the content is not kept, where others' is
    # Parts that could not be read in full, such as "request_too_large" or "reply_undecoded".
    gaps: tuple[str, ...] = ()


class Call(CallFields, kw_only=True):
    """One observed call, with the facts that link it to others."""

    turn: Turn = field(default_factory=Turn)


class Billed(Struct, gc=False):
    """As the call's own fields, but zero for what cannot have been billed."""

    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None

    @property
    def has_usage(self) -> bool:
        """Whether the counts would be enough to price it."""
        return self.input_tokens is not None and self.output_tokens is not None


def billed(call: CallFields) -> Billed:
    """The collector's `calls.conditions` has this in SQL."""
    if call.input_tokens is None and call.outcome == "error" and not 0 < (call.status or 0) < 400:
        return Billed(0, 0, 0.0)  # turned away, unlike a reply that broke off
    output_tokens = 0 if call.operation == "embeddings" else call.output_tokens
    return Billed(call.input_tokens, output_tokens, call.cost_usd)


class Sum(Struct):
    known: float | None  # a lower bound where some are unknown; None rather than one of zero
    unknown_calls: int

    @classmethod
    def of(cls, values: Sequence[float | None]) -> "Sum":
        known, unknown = sum(filter(None, values)), values.count(None)
        return cls(None if unknown and not known else known, unknown)


class Bill(Struct):
    input_tokens: Sum
    output_tokens: Sum
    cost_usd: Sum


def bill_of(calls: Sequence[CallFields]) -> Bill | None:
    """None where no call went to a model."""
    rows = [structs.astuple(billed(call)) for call in calls if call.operation != "side"]
    return Bill(*map(Sum.of, zip(*rows, strict=True))) if rows else None


ContentKind = Literal["message", "system", "tools", "options", "reply"]


def content_day(call: CallFields) -> date:
    return call.started_at.astimezone(UTC).date()


def hashes_of(call: CallFields) -> Iterator[str]:
    yield from call.message_hashes
    yield from filter(None, _other_hashes(call))


def rename_content(call: CallFields, renamed: Callable[[str], str]) -> None:
    call.message_hashes = tuple(map(renamed, call.message_hashes))
    for name in HASH_FIELDS:
        if old := getattr(call, name):
            setattr(call, name, renamed(old))


class Content(Struct, gc=False):
    """A piece of a call in the provider's own JSON, masked, and stored once per app and day."""

    hash: str
    kind: ContentKind
    body: bytes


class Record(Struct, gc=False):
    """A call, with those pieces of its content that have not been sent before."""

    call: Call
    contents: list[Content]
    scores: list[Score] = []  # of checks that ran where the call was made
    opening: int = 0  # fingerprint of the user's first words, which sampling goes by

    def drop_content(self) -> None:
        call, self.contents = self.call, []
        call.message_hashes = ()
        call.system_hash = call.tools_hash = call.options_hash = call.reply_hash = ""
        if call.content_kept:
            call.error_message = None  # a provider's can quote the request
            for score in self.scores:
                score.reason = None
        call.content_kept = False
