"""Anthropic's token counts, and what it bills where that differs from them."""

from typing import Any

from modeltap.call import Charge
from modeltap.dialects.base import Json, Reply
from modeltap.dialects.shapes import as_count, as_name, as_object, objects, total
from modeltap.messages import Message

# A refusal before any output reports its tokens, but is billed only in these categories.
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
_ATTEMPTS = ("message", "fallback_message")


def read_usage(reply: Reply, body: Json) -> None:
    usage = as_object(body.get("usage"))
    _read_counts(reply, usage)
    for key in ("service_tier", "speed", "inference_geo"):
        if key in usage and (value := as_name(usage[key])):
            reply.price_context[key] = value
    if usage.get("service_tier") == "batch":
        reply.price_context["processing"] = "batch"
    if "iterations" in usage or "stop_details" in body:
        reply.charges = _charges(body, usage)


def fallback_model(content: Any, usage: Json) -> str | None:
    """The model that took over after a refusal. The usage says so even where no block does."""
    model = None
    if type(content) is list:
        for block in content:
            if type(block) is dict and block.get("type") == "fallback":
                model = as_name(as_object(block.get("to")).get("model")) or model
    if "iterations" in usage:
        for iteration in objects(usage["iterations"]):
            if iteration.get("type") == "fallback_message":
                model = as_name(iteration.get("model")) or model
    return model


def _read_counts(reply: Reply, usage: Json) -> None:
    read = reply.cache_read_tokens = as_count(usage.get("cache_read_input_tokens"))
    written = reply.cache_write_tokens = as_count(usage.get("cache_creation_input_tokens"))
    reply.input_tokens = total(as_count(usage.get("input_tokens")), read, written)
    reply.output_tokens = as_count(usage.get("output_tokens"))
    if lifetimes := usage.get("cache_creation"):
        one_hour = as_object(lifetimes).get("ephemeral_1h_input_tokens")
        reply.cache_write_1h_tokens = as_count(one_hour)
    if details := usage.get("output_tokens_details"):
        reply.reasoning_tokens = as_count(as_object(details).get("thinking_tokens"))


def _charges(body: Json, usage: Json) -> tuple[Charge, ...]:
    """The whole bill, or nothing where the top-level counts are the whole bill."""
    if not (usage.get("iterations") or body.get("stop_details")):
        return ()
    iterations = objects(usage.get("iterations")) or [usage | {"type": "message"}]
    # The refusal, if any, that ended each model's attempt, in order.
    handovers = [block for block in objects(body.get("content")) if block.get("type") == "fallback"]
    refusals = [block.get("trigger") for block in handovers]
    if body.get("stop_reason") == "refusal":
        refusals.append(body.get("stop_details"))
    charges = []
    models: dict[str | None, int] = {}
    differs = False
    for iteration in iterations:
        charge = _charge(iteration)
        differs |= iteration.get("type") != "message"
        if iteration.get("type") in _ATTEMPTS:
            attempt = models.setdefault(charge.model, len(models))
            if iteration.get("output_tokens") == 0 and _is_free(refusals[attempt : attempt + 1]):
                charge, differs = Charge(charge.model), True
        charges.append(charge)
    return tuple(charges) if differs else ()


def _is_free(refusals: list[Any]) -> bool:
    return any(each.get("category") not in _BILLED_REFUSALS for each in objects(refusals))


def _charge(iteration: Json) -> Charge:
    counts = Reply(Message("assistant", []))
    _read_counts(counts, iteration)
    return Charge(
        as_name(iteration.get("model")),
        counts.input_tokens or 0,
        counts.output_tokens or 0,
        counts.cache_read_tokens or 0,
        counts.cache_write_tokens or 0,
        counts.cache_write_1h_tokens or 0,
    )
