"""Reads what an entry point returns: text, modeltap's own fields, or a provider's reply."""

from typing import Any, get_args

import msgspec
from msgspec import Struct
from pydantic import BaseModel

from modeltap.call import Outcome
from modeltap.dialects import Dialect, Json
from modeltap.dialects.anthropic import MESSAGES
from modeltap.dialects.gemini import GENERATE
from modeltap.dialects.openai_chat import CHAT
from modeltap.dialects.openai_responses import RESPONSES
from modeltap.dialects.parts import tool_call
from modeltap.dialects.shapes import as_object, first_object
from modeltap.messages import Message, Part, Text, text_or_json
from modeltap_evals.replay.answers import Response

# A structured answer may well have a model or an outcome of its own, but hardly these.
_USAGE = ("input_tokens", "output_tokens", "cost_usd")


class _Returned(Struct):
    text: str | None = None
    content: Any = None  # as a message has it
    tool_calls: list[Json] | None = None
    outcome: Outcome | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


def as_json(output: Any) -> Any:
    """Raises TypeError for what has no such form."""
    if isinstance(output, BaseModel):
        # An SDK's object has every field, where the provider's JSON has only those that are set.
        sent = output.model_dump(mode="json", by_alias=True, exclude_none=True)
        return sent if _dialect_of(sent) else output.model_dump(mode="json", by_alias=True)
    return msgspec.json.decode(msgspec.json.encode(output))


def read_returned(output: Any) -> Response:
    """From a JSON value. Raises ValueError."""
    if output is None:
        raise ValueError("it returned nothing")
    fields = as_object(output)
    if dialect := _dialect_of(fields):
        reply = dialect.read_reply(fields, {})
        return Response(
            message=reply.message,
            outcome=reply.outcome,
            model=reply.served_model,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
        )
    if not ("text" in fields or "tool_calls" in fields or fields.get("role") == "assistant"):
        return Response.of(
            Message("assistant", [Text(text_or_json(output))] if output != "" else [])
        )
    if _is_structured_answer(fields):
        fields = {name: fields.get(name) for name in _USAGE} | {"text": text_or_json(output)}
    returned = msgspec.convert(fields, _Returned)
    response = Response.of(Message("assistant", _parts(returned)))
    response.outcome = returned.outcome or response.outcome
    response.model, response.cost_usd = returned.model, returned.cost_usd
    response.input_tokens, response.output_tokens = returned.input_tokens, returned.output_tokens
    return response


def _is_structured_answer(fields: Json) -> bool:
    """It has a `text`, but also something that modeltap's own form would lose."""
    if "text" not in fields or fields.get("tool_calls") or fields.get("role") == "assistant":
        return False
    return not (
        fields.keys() <= set(_Returned.__struct_fields__)
        and isinstance(fields["text"], str | None)
        and fields.get("outcome") in (None, *get_args(Outcome))
    )


def _dialect_of(fields: Json) -> Dialect | None:
    """By more than one key, since a structured answer may have `choices` of its own."""
    if isinstance(first_object(fields.get("choices")).get("message"), dict):
        return CHAT
    if fields.get("type") == "message" and "stop_reason" in fields:
        return MESSAGES
    if fields.get("object") == "response" and "output" in fields:
        return RESPONSES
    return GENERATE if "finishReason" in first_object(fields.get("candidates")) else None


def _parts(returned: _Returned) -> list[Part]:
    said = returned.text or returned.content
    parts = list(
        MESSAGES.read_message({"role": "assistant", "content": said}).parts if said else ()
    )
    for call in returned.tool_calls or ():
        function = as_object(call.get("function")) or call
        arguments = function.get("arguments", function.get("args", {}))
        parts.append(tool_call(call.get("id"), function.get("name"), arguments))
    return parts
