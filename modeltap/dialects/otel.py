"""Calls known only from somebody's span: the GenAI conventions' `{role, parts}` messages.

No provider speaks this. The collector writes a span's attributes as a request and a reply in this
shape, so that they are recorded as any exchange is.
"""

from collections.abc import Mapping
from typing import Any

from modeltap.call import Outcome
from modeltap.dialects import (
    anthropic,
    bedrock_converse,
    bedrock_invoke,
    gemini,
    openai_chat,
    openai_responses,
)
from modeltap.dialects.base import Json, Reply, StreamDecoder
from modeltap.dialects.openai_common import OpenAiDialect, read_block
from modeltap.dialects.parts import (
    flat_tools,
    media_part,
    message_of,
    named_schemas,
    other_part,
    outcome_of,
    read_content,
    result_value,
    text_part,
    tool_call,
)
from modeltap.dialects.shapes import as_name, as_text, first_object, objects
from modeltap.messages import Message, Other, Part, Reasoning, ToolResult

# Instrumentations pass a provider's word on, or the conventions', in either letter case.
_STOP_REASONS: dict[str, Outcome] = {
    reason.lower(): outcome
    for dialect in (
        gemini,
        bedrock_invoke,
        bedrock_converse,
        openai_responses,
        openai_chat,
        anthropic,
    )
    for reason, outcome in dialect.OUTCOMES.items()
} | {"tool_call": "tool_call"}
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result")
# Anthropic's SDK writes the tools that the provider runs as it writes the client's.
_PROVIDER_RUN = ("srvtoolu_", "mcptoolu_")


class Otel(OpenAiDialect):
    name = api = "otel"
    operation = "chat"
    history_field = "messages"
    system_field = "system"
    tools_field = "tools"

    def read_message(self, item: Any) -> Message:
        if type(item) is not dict:
            return super().read_message(item)
        if "parts" in item:
            return message_of(item.get("role"), read_content(item["parts"], _read_part))
        # Older conventions kept the provider's own shape.
        if any(block.get("type") in _ANTHROPIC_BLOCKS for block in objects(item.get("content"))):
            return anthropic.MESSAGES.read_message(item)
        return openai_chat.CHAT.read_message(item)

    def read_system(self, system: Any) -> Message:
        return Message("system", read_content(system, _read_part))

    def tool_schemas(self, tools: Any) -> dict[str, Json | None]:
        return named_schemas(flat_tools(tools), "parameters", "input_schema")

    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        first = first_object(body.get("messages"))
        message = Message("assistant", self.read_message(first).parts if first else [])
        reason = as_name(body.get("finish_reason")) or as_name(first.get("finish_reason"))
        word = reason and reason.lower().removeprefix("finishreason.").replace("-", "_")
        reply = Reply(message, outcome_of(word, _STOP_REASONS, message), reason)
        if any(type(part) is Other and part.kind == "refusal" for part in message.parts):
            reply.outcome = "refused"
        reply.served_model = as_name(body.get("model"))
        if tier := as_name(body.get("service_tier")):
            reply.price_context["service_tier"] = tier
        return reply

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        return None


def _read_part(part: Json) -> Part | None:
    kind = part.get("type")
    if as_text(part.get("id")).startswith(_PROVIDER_RUN):
        return other_part(part)
    if kind == "text":
        return text_part(part.get("content") or part.get("text"))
    if kind == "tool_call":
        return tool_call(part.get("id"), part.get("name"), part.get("arguments"))
    if kind == "tool_call_response":
        response = result_value(part.get("response", part.get("result")))
        is_error = part["is_error"] if type(part.get("is_error")) is bool else None
        return ToolResult(as_name(part.get("id")), response, as_name(part.get("name")), is_error)
    if kind in ("reasoning", "thinking"):
        return Reasoning(as_text(part.get("content")))
    if kind in ("blob", "uri", "file"):
        modality = as_name(part.get("modality")) or "file"
        uri = part.get("uri") or part.get("file_id")
        return media_part(part.get("mime_type"), modality, part.get("content"), uri)
    if kind == "refusal":
        return Other("refusal", part.get("content") or part.get("refusal"))
    return read_block(part)


OTEL = Otel()
