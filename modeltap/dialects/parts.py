"""Building the neutral view of a message, where the providers agree."""

from collections.abc import Callable, Mapping
from typing import Any

from modeltap.call import Outcome
from modeltap.dialects.base import Json
from modeltap.dialects.decoding import DECODE_ERRORS, decode_json
from modeltap.dialects.shapes import as_name, as_object, as_text, objects
from modeltap.messages import Media, Message, Other, Part, Role, Text, ToolCall, ToolResult

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
}


def message_of(role: Any, parts: list[Part]) -> Message:
    for part in parts:
        if type(part) is not ToolResult:
            break
    else:
        if parts:
            return Message("tool", parts)
    return Message(_ROLES.get(as_text(role), "user"), parts)


def read_content(content: Any, read_block: Callable[[Json], Part | None]) -> list[Part]:
    """Read a string, a block, or a list of either. Empty text is no part."""
    if type(content) is str:
        return [Text(content)] if content else []
    parts: list[Part] = []
    for block in content if type(content) is list else [content]:
        if type(block) is dict:
            if (part := read_block(block)) is not None:
                parts.append(part)
        elif type(block) is str:
            if block:
                parts.append(Text(block))
        elif block is not None:
            parts.append(Other("unknown", block))
    return parts


def text_part(text: Any) -> Text | None:
    return Text(text) if type(text) is str and text else None


def other_part(block: Json) -> Other:
    return Other(as_name(block.get("type")) or "unknown", block)


def tool_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    """A call whose arguments are a JSON value or the text of one. None at all are `{}`."""
    malformed = False
    if arguments is None:
        arguments = {}
    elif type(arguments) is str:
        arguments, malformed = parse_arguments(arguments)
    return ToolCall(as_name(call_id), as_text(name), arguments, malformed)


def parse_arguments(text: str) -> tuple[Any, bool]:
    """The value of the text, or the text itself; and whether it is malformed."""
    if not text or text.isspace():
        return {}, False
    try:
        return decode_json(text), False
    except DECODE_ERRORS:
        return text, True


def streamed_arguments(text: str) -> Any:
    """The object that the fragments spell. Anything else stays text, for `tool_call` to judge."""
    arguments, _ = parse_arguments(text)
    return arguments if type(arguments) is dict else text


def result_value(content: Any) -> Any:
    """A tool's result: its text where it is all text blocks, else its JSON value."""
    if content is None:
        return ""
    if type(content) is list and all(
        type(block) is dict
        and type(block.get("text")) is str
        and (len(block) == 1 or block.get("type") in ("text", "input_text", "output_text"))
        for block in content
    ):
        return "\n".join([block["text"] for block in content])
    return content


def media_part(media_type: Any, default_type: str, data: Any = None, uri: Any = None) -> Media:
    """Describe base64 `data`, or a `uri`, which may itself hold the data."""
    uri = as_name(uri)
    if uri and uri.startswith("data:"):
        data, uri = uri, None
    size = None
    if type(data) is str:
        start = data.find(",", 0, 200) + 1 if data.startswith("data:") else 0
        if start:
            media_type = data[5 : start - 1].partition(";")[0] or media_type
        size = max((len(data) - start) * 3 // 4 - data.count("=", -2), 0)
    return Media(as_name(media_type) or default_type, size, uri)


def outcome_of(reason: str | None, outcomes: Mapping[str, Outcome], message: Message) -> Outcome:
    outcome = outcomes.get(reason or "", "unknown")
    # A forced tool call ends with a plain stop, and some servers give no reason at all.
    if outcome == "complete" or reason is None:
        for part in message.parts:
            if type(part) is ToolCall:
                return "tool_call"
    return outcome


def flat_tools(tools: Any) -> list[Json]:
    """Each tool's own fields, which Chat Completions nests under `function`."""
    return [as_object(tool.get("function")) or tool for tool in objects(tools)]


def named_schemas(tools: list[Json], *schema_fields: str) -> dict[str, Json | None]:
    """Each tool's schema by its name; a built-in tool without a name goes by its type."""
    schemas: dict[str, Json | None] = {}
    for tool in tools:
        if name := as_name(tool.get("name")) or as_name(tool.get("type")):
            candidates = (tool.get(field) for field in schema_fields)
            schemas[name] = next((c for c in candidates if type(c) is dict), None)
    return schemas
