"""The filters that select calls, for lists and for whatever else starts from a list."""

from typing import Literal

from pydantic import Field

from modeltap.call import ModelCheck, Outcome
from modeltap_collector import words
from modeltap_collector.api import Moment, Period
from modeltap_collector.calls.conditions import (
    ANSWERED_SQL,
    COST_UNKNOWN_SQL,
    ENVIRONMENT_SQL,
    ERROR_KIND_SQL,
    INPUT_UNKNOWN_SQL,
    MODEL_SQL,
    OUTPUT_UNKNOWN_SQL,
    ErrorKind,
)
from modeltap_collector.store import Where

_LACKS_USAGE = f"({INPUT_UNKNOWN_SQL} OR {OUTPUT_UNKNOWN_SQL})"
_MISSING = {
    "cost": COST_UNKNOWN_SQL,
    "usage": f"{ANSWERED_SQL} AND {_LACKS_USAGE}",
    "price": f"{COST_UNKNOWN_SQL} AND NOT {_LACKS_USAGE}",
    "reply": "has(gaps, 'reply_undecoded')",
}


class CallFilter(Period):
    app: str | None = None
    environment: str | None = None
    release: str | None = None
    upstream: str | None = None
    model: str | None = Field(None, description="The served or the requested model.")
    counted_model: str | None = Field(
        None, description="The served model, else the requested one: what usage counts it under."
    )
    outcome: Outcome | None = None
    model_check: ModelCheck | Literal["fallback"] | None = None
    refusal: Literal["provider", "text", "any"] | None = None
    error_kind: ErrorKind | None = None
    missing: Literal["cost", "usage", "price", "reply"] | None = Field(
        None, description="`cost` is `usage`, `price`, and calls that ended before their usage."
    )
    stream: bool | None = None
    side: bool | None = Field(None, description="Only side requests, or none of them.")
    user: str | None = None
    category: str | None = None
    tag: str | None = None
    tool_set: str | None = Field(None, description="The start of the hash of the tools offered.")
    parameter: str | None = Field(
        None,
        description="A setting, such as max_tokens=256. `NAME` alone: any value. `NAME=`: none.",
    )
    min_input_tokens: int | None = Field(None, ge=0, lt=2**63)
    q: str | None = Field(None, max_length=1000, description="Words that the call introduced.")
    received_since: Moment | None = Field(None, description="By arrival in the store.")
    # The features that own these apply them, through `Catalog.filters`.
    tool: str | None = None
    tool_error: bool | None = None
    retry: bool | None = None
    min_task_seconds: float | None = None
    min_task_cost_usd: float | None = None
    task_id: str | None = None
    conversation_id: str | None = None
    prompt_version: str | None = None
    topic: str | None = None
    score: str | None = Field(None, description="The name of a score that the call has.")
    min_score: float | None = None
    max_score: float | None = None


def own_conditions(wanted: CallFilter, where: Where) -> None:
    """The conditions that the `calls` table can answer alone."""
    for column in ("app", "release", "upstream", "outcome"):
        if (value := getattr(wanted, column)) is not None:
            where.add(f"{column} = {where.bind(value)}")
    for column in ("user", "category"):
        if (value := getattr(wanted, column)) is not None:
            where.add(f"{column} IN {where.bind_label(value)}")
    where.between("started_at", wanted.since, wanted.until)
    where.between("received_at", wanted.received_since, None)
    if wanted.environment is not None:
        where.add(f"{ENVIRONMENT_SQL} = {where.bind(wanted.environment)}")
    if wanted.model is not None:
        model = where.bind(wanted.model)
        where.add(f"{MODEL_SQL} = {model} OR requested_model = {model}")
    if wanted.counted_model is not None:
        where.add(f"{MODEL_SQL} = {where.bind(wanted.counted_model)}")
    if wanted.model_check == "fallback":
        where.add("fallback")
    elif wanted.model_check:
        where.add(f"model_check = {where.bind(wanted.model_check)} AND operation != 'side'")
    if wanted.refusal == "any":
        where.add("refusal IS NOT NULL")
    elif wanted.refusal:
        where.add(f"refusal = {where.bind(wanted.refusal)}")
    if wanted.error_kind:
        kind = where.bind(wanted.error_kind)
        where.add(f"outcome = 'error' AND operation != 'side' AND {ERROR_KIND_SQL} = {kind}")
    if wanted.missing:
        where.add(_MISSING[wanted.missing])
    if wanted.stream is not None:
        where.add("stream" if wanted.stream else "NOT stream")
    if wanted.side is not None:
        where.add("operation = 'side'" if wanted.side else "operation != 'side'")
    if wanted.tag is not None:
        where.add(f"hasAny(tags, {where.bind_label(wanted.tag)})")
    if wanted.tool_set:
        where.add(f"startsWith(tools_hash, {where.bind(wanted.tool_set)})")
    if wanted.parameter:
        name, equals, value = wanted.parameter.partition("=")
        where.add(f"parameters[{where.bind(name)}] {equals or '!='} {where.bind(value)}")
    if wanted.min_input_tokens is not None:
        where.add(f"input_tokens >= {where.bind(wanted.min_input_tokens, 'Int64')}")
    if wanted.q and wanted.q.strip():
        _has_words(wanted.q, where)


def _has_words(query: str, where: Where) -> None:
    tokens, phrases = words.query_terms(query)
    where.add(f"hasAllTokens(words, {where.bind(tokens, 'Array(String)')})" if tokens else "0")
    for phrase in phrases:
        where.add(f"position(words, {where.bind(phrase)}) > 0")
