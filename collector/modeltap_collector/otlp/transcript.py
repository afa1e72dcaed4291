"""Finds a call's messages in a span, wherever its instrumentation put them."""

import re
from collections import defaultdict
from typing import Any

from msgspec import Struct

from modeltap.dialects import Json
from modeltap.dialects.decoding import decode_or_none
from modeltap.dialects.shapes import as_object, as_text, objects
from modeltap.otel import names
from modeltap_collector.otlp.span import Span, Values

_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_CONTENT_EVENTS = (_DETAILS_EVENT, "gen_ai.content.prompt", "gen_ai.content.completion")
_MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}
# Lists that are spread over attributes named PREFIX.N.FIELD.
_INDEXED = {
    "gen_ai.prompt.": "messages",
    "llm.input_messages.": "messages",
    "llm.prompts.": "messages",
    "embedding.embeddings.": "messages",
    "gen_ai.completion.": "replies",
    "llm.output_messages.": "replies",
    "llm.choices.": "replies",
    "llm.tools.": "tools",
    "llm.request.functions.": "tools",
}
_PREFIXES = tuple(_INDEXED)
_ASKED = (names.INPUT_MESSAGES, "gen_ai.prompt")
_ANSWERED = (names.OUTPUT_MESSAGES, "gen_ai.completion")
_ANY_CONTENT = re.compile("|".join(map(re.escape, (*_ASKED, *_ANSWERED, *_PREFIXES))))
_BARE_TEXTS = ("prompt.text", "completion.text", "embedding.text")


class Transcript(Struct, gc=False):
    """Messages are `{role, parts}` or in a provider's shape; the otel dialect reads both."""

    messages: list[Any]
    replies: list[Any]
    system: Any
    tools: Any
    gaps: tuple[str, ...] = ()


def transcript_of(span: Span) -> Transcript:
    values = span.attributes
    if not span.events and not _ANY_CONTENT.search(" ".join(values)):
        return Transcript([], [], None, None)
    for event in span.events:
        if event.name in _CONTENT_EVENTS:
            values = event.attributes | values
    asked, answered = (values.get(now) or values.get(old) for now, old in (_ASKED, _ANSWERED))
    messages, is_whole_request = _messages(asked, "user")
    replies, is_whole_reply = _messages(answered, "assistant")
    system, tools = values.get(names.SYSTEM_INSTRUCTIONS), values.get(names.TOOL_DEFINITIONS)
    found = Transcript(messages, replies, _parsed(system), _parsed(tools))
    if not is_whole_request:
        found.gaps += ("request_undecoded",)
    if not is_whole_reply:
        found.gaps += ("reply_undecoded",)
    if not (messages and replies):
        _add_indexed(found, values)
        _add_events(found, span)
    return found


def _parsed(value: Any) -> Any:
    """Attributes of any shape are new, so most instrumentations write JSON text."""
    if type(value) is str and value.lstrip()[:1] in ("[", "{"):
        return parsed if (parsed := decode_or_none(value)) is not None else value
    return value


def _messages(value: Any, role: str) -> tuple[list[Any], bool]:
    """The messages, and whether they are whole: a limit on attributes' length cuts their JSON."""
    if not value:
        return [], True
    parsed = _parsed(value)
    if type(parsed) is dict:
        parsed = parsed.get("messages", [parsed])
    if type(parsed) is list:
        return [_message(_parsed(item), role) for item in parsed], True
    if as_text(parsed).startswith("[{"):
        return [{"role": role, "parts": [{"type": "cut_short", "content": parsed}]}], False
    return [_message(value, role)], True


def _message(item: Any, role: str) -> Any:
    if type(item) is dict and ("role" in item or "parts" in item):
        return item
    return {"role": role, "content": item}


def _add_indexed(found: Transcript, values: Values) -> None:
    groups: defaultdict[str, Values] = defaultdict(dict)
    for name, value in values.items():
        if name.startswith(_PREFIXES):
            groups[next(filter(name.startswith, _PREFIXES))][name] = value
    for prefix, group in groups.items():
        field, items = _INDEXED[prefix], _items(group, prefix)
        if getattr(found, field):
            continue
        if field == "tools":
            found.tools = [_tool(item) for item in items]
        else:
            role = "user" if field == "messages" else "assistant"
            setattr(found, field, [m for item in items if (m := _flat_message(item, role))])


def _items(values: Values, prefix: str) -> list[Values]:
    """The fields of each item of the list that is spread over PREFIX + N.FIELD."""
    items: defaultdict[int, Values] = defaultdict(dict)
    for name, value in values.items():
        if name.startswith(prefix):
            index, _, field = name[len(prefix) :].partition(".")
            if index.isdecimal() and len(index) < 9:
                items[int(index)][field.removeprefix("message.")] = value
    return [items[index] for index in sorted(items)]


def _flat_message(fields: Values, role: str) -> Json:
    """In the shape of OpenAI Chat, which these attributes were modelled on."""
    content = fields.get("content") or next(filter(None, map(fields.get, _BARE_TEXTS)), None)
    if _is_blocks(blocks := _parsed(content)):
        content = blocks
    content = content or [block for item in _items(fields, "contents.") if (block := _block(item))]
    calls = [_tool_call(item, "tool_call.") for item in _items(fields, "tool_calls.")]
    if "function_call.name" in fields:
        calls.append(_tool_call(fields, "function_call."))
    message = {
        "content": content,
        "tool_calls": calls,
        "tool_call_id": fields.get("tool_call_id"),
        "name": fields.get("name"),
        "refusal": fields.get("refusal"),
    }
    given = {name: value for name, value in message.items() if value}
    return given and {"role": fields.get("role") or role} | given


def _is_blocks(value: Any) -> bool:
    kinds = ("text", "image", "image_url", "tool_use", "tool_result", "thinking", "document")
    return any(block.get("type") in kinds for block in objects(value))


def _block(fields: Values) -> Json | None:
    if text := fields.get("message_content.text"):
        if fields.get("message_content.type") == "reasoning":
            return {"type": "thinking", "thinking": text}
        return {"type": "text", "text": text}
    url = fields.get("message_content.image.image.url")
    return {"type": "image_url", "image_url": {"url": url}} if url else None


def _tool_call(fields: Values, prefix: str) -> Json:
    own = {name.removeprefix(prefix).removeprefix("function."): v for name, v in fields.items()}
    function = {"name": own.get("name"), "arguments": own.get("arguments")}
    return {"id": own.get("id"), "type": "function", "function": function}


def _tool(fields: Values) -> Any:
    whole = _parsed(fields.get("tool.json_schema"))
    return whole or {name: _parsed(value) for name, value in fields.items()}


def _add_events(found: Transcript, span: Span) -> None:
    """From 2024 to 2025 the conventions gave each message an event of its own."""
    messages, replies = [], []
    for event in span.events:
        if event.name == "gen_ai.choice" or event.name in _MESSAGE_EVENTS:
            body = as_object(_parsed(event.attributes.get("gen_ai.event.content")))
            body = body or event.attributes
            if event.name == "gen_ai.choice":
                message = _parsed(body.get("message"))
                own = message if type(message) is dict else {"content": message}
                replies.append(_event_message(own | body, "assistant"))
            else:
                messages.append(_event_message(body, _MESSAGE_EVENTS[event.name]))
    found.messages, found.replies = found.messages or messages, found.replies or replies


def _event_message(body: Values, role: str) -> Json:
    content = body.get("content")
    message = {
        "role": role,
        "content": blocks if _is_blocks(blocks := _parsed(content)) else content,
        "tool_calls": _parsed(body.get("tool_calls")),
        "tool_call_id": body.get("id") if role == "tool" else None,
        "finish_reason": body.get("finish_reason"),
    }
    return {name: value for name, value in message.items() if value}
