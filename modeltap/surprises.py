"""What is surprising about a call, in sentences. They can quote recorded text: escape them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from modeltap import figures
from modeltap.call import CONTENT_EXPIRED, CallFields
from modeltap.messages import Message, Reasoning, Text
from modeltap.scores import JUDGE_PREFIX, MARK, Score

_GAPS = {
    "request_too_large": "The request was too large to record.",
    "request_undecoded": "The request could not be read, so its content is not recorded.",
    "reply_too_large": "The reply was too large to record in full.",
    "reply_undecoded": "The reply could not be read, so its content is not recorded.",
}
_LONGEST_QUOTE = 400


class Surprise(NamedTuple):
    """A "fault" went wrong for the caller. A "notice" explains something, or limits the record."""

    level: Literal["fault", "notice"]
    text: str


def surprises(
    call: CallFields,
    reply: Message | None = None,
    scores: Sequence[Score] = (),
    *,
    retry: bool = False,
) -> list[Surprise]:
    """Faults first. An ordinary call has no surprise. `reply` is None where it is not at hand."""
    faults = (*_ending(call), *_wrong_model(call), *_bad_reply(call, reply), *_failed(scores))
    return [Surprise("fault", text) for text in faults] + [
        Surprise("notice", text) for text in _notices(call, retry)
    ]


def span_failures(failed: Sequence[tuple[str, Mapping[str, object]]]) -> list[Surprise]:
    """One for each failed span's name and attributes. Those of one tool say the same."""
    subjects = [
        f"The tool {tool}" if (tool := attributes.get("gen_ai.tool.name")) else f"The span {name}"
        for name, attributes in failed
    ]
    often = {s: {1: "", 2: " twice"}.get(n, f" {n:,} times") for s, n in Counter(subjects).items()}
    return [Surprise("fault", f"{subject} failed{often[subject]}.") for subject in subjects]


def _ending(call: CallFields) -> Iterator[str]:
    reason = f" ({call.finish_reason})" if call.finish_reason else ""
    if call.outcome == "truncated":
        yield _truncation(call, reason)
    elif call.outcome == "refused":
        yield f"The provider refused or filtered the reply{reason}."
    elif call.outcome == "cancelled":
        yield f"The caller hung up after {figures.duration(call.duration_seconds)}."
    elif call.outcome == "rejected":
        yield _quoting("modeltap rejected the reply", call.error_message)
    elif call.outcome == "error":
        yield _quoting(_failure(call), call.error_message)
    elif call.refusal == "text":
        yield "The reply's words decline the request."


def _truncation(call: CallFields, reason: str) -> str:
    limit, written = call.parameters.get("max_tokens", ""), call.output_tokens
    if "context" in (call.finish_reason or ""):
        return f"Cut off by the model's context window{reason}."
    if not limit.isdecimal():
        after = "" if written is None else f" after {figures.plural(written, 'token')}"
        return f"Cut off{after} by the provider's own limit{reason}."
    # Providers stop a few tokens short of the limit. Far short of it, something else ran out.
    if written is not None and written < 0.9 * int(limit) - 5:
        return (
            f"Cut off after {figures.plural(written, 'token')}, short of max_tokens = {limit}: "
            "the context window may be full."
        )
    if call.reasoning_tokens:
        return f"Cut off at max_tokens = {limit}, of which reasoning took {call.reasoning_tokens}."
    return f"Cut off at max_tokens = {limit}."


def _failure(call: CallFields) -> str:
    if call.error_type == "upstream_unreachable":
        return f"The upstream {call.upstream} could not be reached"
    kind = f" ({call.error_type})" if call.error_type not in (None, str(call.status)) else ""
    if call.status is None:
        return f"Failed{kind}"
    if call.status < 400:
        return f"Failed after the reply had begun with HTTP {call.status}{kind}"
    return f"Failed with HTTP {call.status}{kind}"


def _wrong_model(call: CallFields) -> Iterator[str]:
    if call.model_check == "mismatch" and not call.fallback:
        yield f"{_models(call)}."


def _bad_reply(call: CallFields, reply: Message | None) -> Iterator[str]:
    if reply is None:
        return
    for tool in reply.tool_calls:
        if tool.malformed:
            yield f"The arguments for the tool {tool.name} are not valid JSON."
    has_only_words = all(isinstance(part, Text | Reasoning) for part in reply.parts)
    is_blank = has_only_words and not reply.text.strip()
    if is_blank and call.outcome == "complete" and call.operation != "embeddings":
        yield "The reply is empty."


def _failed(scores: Sequence[Score]) -> Iterator[str]:
    for score in scores:
        if score.source == "check" and score.value == 0:
            yield _quoting(f"Failed the check {score.name}", score.reason)
        elif score.passed is False:
            name = score.name.removeprefix(JUDGE_PREFIX)
            yield f"The judge failed it on {name}: {score.value:g} is below the pass mark."
        # Other feedback has the application's own scale, on which low need not be bad.
        elif (score.source, score.name, score.value) == ("feedback", MARK, 0):
            yield "A reader marked it as bad."


def _notices(call: CallFields, retry: bool) -> Iterator[str]:
    if call.fallback:
        yield f"{_models(call)}, a fallback that the request allowed."
    if retry:
        yield "This is a retry of an earlier call."
    limit = call.parameters.get("max_tokens")
    # llama.cpp's Responses API calls a reply that it cut off "completed".
    if call.outcome == "complete" and limit == str(call.output_tokens):
        yield f"The reply used all of max_tokens = {limit}, so it may be cut off."
    if call.outcome == "paused":
        yield "The provider paused the turn, for the caller to continue it."
    for gap in call.gaps:
        if gap != CONTENT_EXPIRED:  # which is routine, and is said where the text would be
            yield _GAPS.get(gap, f"The record has a gap: {gap}.")
    if call.operation == "side" or call.gaps or call.outcome in ("error", "cancelled", "rejected"):
        return
    if call.outcome == "unknown":
        said = f"The stop reason {call.finish_reason} is new to modeltap"
        yield f"{said if call.finish_reason else 'The provider gave no stop reason'}."
    if call.input_tokens is None and call.output_tokens is None:
        can_ask = call.stream and call.api in ("openai.chat", "openai.completions")
        advice = "; set stream_options.include_usage to get it" if can_ask else ""
        yield f"The provider reported no usage, so the cost is unknown{advice}."


def _models(call: CallFields) -> str:
    asked = call.requested_model or "no model by name"
    return f"Asked for {asked}, served {call.served_model or 'another model'}"


def _quoting(sentence: str, quote: str | None) -> str:
    if not quote or not (quote := quote.strip()):
        return f"{sentence}."
    if len(quote) > _LONGEST_QUOTE:
        return f"{sentence}: {quote[:_LONGEST_QUOTE]}…"
    return f"{sentence}: {quote}{'' if quote[-1] in '.!?' else '.'}"
