"""The figures that `show` prints under the conversation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from modeltap import figures
from modeltap.call import Sum, bill_of, billed
from modeltap.dialects import DECODE_ERRORS, decode_json, dialect_named
from modeltap.scores import Score
from modeltap_cli.showing.found import FoundCall

Fact = tuple[str, str | None]  # a label, and a value that is left out when empty
_TOOLS_NAMED = 12


def call_facts(call: FoundCall, *, everything: bool) -> Iterator[Fact]:
    if call.operation != "side":
        yield "Model", _model(call)
        yield "Stop", call.finish_reason
        yield "Tokens", _tokens(call)
        bill = billed(call)
        is_unpriced = bill.cost_usd is None and bill.has_usage
        yield "Cost", figures.cost(bill.cost_usd) + (" (no price is known)" if is_unpriced else "")
    first = call.first_token_seconds
    yield (
        "Time",
        _listed(
            figures.duration(call.duration_seconds),
            first is not None and f"first token after {figures.duration(first)}",
            call.stream and "streamed",
        ),
    )
    yield "Settings", _listed(*(f"{name}={value}" for name, value in call.parameters.items()))
    yield "Tools", _tools(call, everything)
    yield from (("Score", score_text(score)) for score in call.scores)
    request = call.path and f"{call.method} {call.path}"
    yield (
        "Upstream",
        _listed(
            f"{call.upstream} at {call.upstream_url}" if call.upstream_url else call.upstream,
            request,
            call.status is not None and f"HTTP {call.status}",
            call.source != "proxy" and f"reported by {call.source}",
        ),
    )
    labels = {
        "environment": call.environment,
        "release": call.release,
        "user": call.user,
        "category": call.category,
        "tags": " ".join(call.tags),
        "prompt": call.prompt_version or call.caller_prompt_version,
    }
    yield "Labels", _listed(*(value and f"{name} {value}" for name, value in labels.items()))
    yield from _masking([call])
    yield "Span", call.span_id
    yield from _shared_ids([call])
    yield "Request", call.request_id
    yield "Response", call.response_id


def total_facts(calls: Sequence[FoundCall]) -> Iterator[Fact]:
    yield "Models", _listed(*dict.fromkeys(c.model for c in calls if c.operation != "side"))
    if bill := bill_of(calls):
        yield "Input", _total(bill.input_tokens, _token_count)
        yield "Output", _total(bill.output_tokens, _token_count)
        yield "Cost", _total(bill.cost_usd, figures.cost)
    start = calls[0].started_at
    end = max((call.started_at - start).total_seconds() + call.duration_seconds for call in calls)
    yield "Time", f"{figures.duration(end)} from the first call's start to the last one's end"
    yield from _masking(calls)
    yield from _shared_ids(calls)


def score_text(score: Score) -> str:
    value = "unscored" if score.value is None else f"{score.value:.3g}"
    source = _listed(score.passed is False and "failed", score.source, score.calibration)
    return f"{score.name} = {value} ({source})" + (f": {score.reason}" if score.reason else "")


def _model(call: FoundCall) -> str:
    if call.served_model is None:
        return f"asked for {call.requested_model or 'none by name'}; no reply named a model"
    if call.requested_model in (None, call.served_model):
        return f"{call.served_model} ({call.model_check})"
    return f"{call.served_model}, asked for {call.requested_model} ({call.model_check})"


def _tokens(call: FoundCall) -> str:
    bill = billed(call)
    if bill.input_tokens is None and bill.output_tokens is None:
        return figures.UNKNOWN

    def side(total: int | None, name: str, shares: dict[str, int | None]) -> str:
        within = _listed(*(f"{count:,} {what}" for what, count in shares.items() if count))
        return f"{figures.count(total)} {name}" + (f" ({within})" if within else "")

    cache = {"from the cache": call.cache_read_tokens, "to the cache": call.cache_write_tokens}
    output = side(bill.output_tokens, "out", {"reasoning": call.reasoning_tokens})
    return _listed(side(bill.input_tokens, "in", cache), call.operation != "embeddings" and output)


def _tools(call: FoundCall, everything: bool) -> str | None:
    with suppress(*DECODE_ERRORS, LookupError):
        if tools := decode_json(bytes(call.tools)):
            names = list(dialect_named(call.dialect).tool_schemas(tools))
            shown = names if everything else names[:_TOOLS_NAMED]
            return _listed(*shown, len(names) > len(shown) and f"{len(names) - len(shown)} more")
    return None


def _token_count(number: float) -> str:
    return figures.plural(round(number), "token")


def _total(total: Sum, spell: Callable[[float], str]) -> str:
    if total.known is None:
        return figures.UNKNOWN
    if unknown := total.unknown_calls:
        return f"at least {spell(total.known)}; unknown for {figures.plural(unknown, 'call')}"
    return spell(total.known)


def _masking(calls: Sequence[FoundCall]) -> Iterator[Fact]:
    if any(call.masks_personal_data for call in calls):
        yield "Masked", "This app masks personal data and secrets; the provider saw them as sent."
    elif any(call.masked for call in calls):
        yield "Masked", "Secrets were masked in this record; the provider saw them as sent."


def _shared_ids(calls: Sequence[FoundCall]) -> Iterator[Fact]:
    for label in ("Trace", "Task", "Conversation"):
        ids = {getattr(call, f"{label.lower()}_id") for call in calls}
        if len(ids) == 1:
            yield label, ids.pop()


def _listed(*phrases: str | bool | None) -> str:
    return ", ".join(phrase for phrase in phrases if phrase and isinstance(phrase, str))
