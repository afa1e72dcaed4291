"""Anthropic's Messages API, which Vertex and Bedrock also serve."""

from collections.abc import Mapping
from typing import Any

from modeltap.call import Outcome
from modeltap.dialects.anthropic_stream import AnthropicStream
from modeltap.dialects.anthropic_usage import fallback_model, read_usage
from modeltap.dialects.base import Dialect, Json, Options, Reply, StreamDecoder, common_error
from modeltap.dialects.decoding import decode_or_none
from modeltap.dialects.errors import note_error
from modeltap.dialects.parameters import read_parameters
from modeltap.dialects.parts import (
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
from modeltap.dialects.shapes import as_list, as_name, as_object, as_text, objects
from modeltap.dialects.sse import SseFraming, encode_event, is_sse
from modeltap.messages import Message, Part, Reasoning, ToolResult

OUTCOMES: dict[str, Outcome] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "server_timeout": "truncated",
    "refusal": "refused",
    "tool_use": "tool_call",
    "pause_turn": "paused",
    "compaction": "paused",
    "schema_enforcement_failed": "error",
}


class AnthropicMessages(Dialect):
    name = api = "anthropic.messages"
    operation = "chat"
    history_field = "messages"
    system_field = "system"
    tools_field = "tools"

    def read_options(self, options: Json) -> Options:
        user, conversation_id = _identity(as_object(options.get("metadata")).get("user_id"))
        return Options(
            model=as_name(options.get("model")),
            stream=options.get("stream") is True,
            user=user,
            conversation_id=conversation_id,
            previous_response_id=as_name(
                as_object(options.get("thread")).get("previous_message_id")
            ),
            fallbacks=_fallbacks(options.get("fallbacks")),
            parameters=read_parameters(options),
        )

    def read_message(self, item: Any) -> Message:
        if type(item) is not dict:
            return Message("user", read_content(item, _read_block))
        return message_of(item.get("role"), read_content(item.get("content"), _read_block))

    def read_system(self, system: Any) -> Message:
        return Message("system", read_content(system, _read_block))

    def tool_schemas(self, tools: Any) -> dict[str, Json | None]:
        return named_schemas(objects(tools), "input_schema")

    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        message = Message("assistant", read_content(body.get("content"), _read_block))
        reason = as_name(body.get("stop_reason"))
        fell_back_to = fallback_model(body.get("content"), as_object(body.get("usage")))
        reply = Reply(
            message,
            outcome_of(reason, OUTCOMES, message),
            reason,
            served_model=fell_back_to or as_name(body.get("model")),
            fallback=fell_back_to is not None,
            response_id=as_name(body.get("id")),
        )
        read_usage(reply, body)
        # The client never sends these back, so they count as neither text nor tool calls.
        if incomplete := body.get("incomplete_content"):
            message.parts += map(other_part, objects(incomplete))
        return note_error(reply, body.get("error"))

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        return AnthropicStream(SseFraming()) if is_sse(content_type) else None

    def stream_error(self, content_type: str, code: str, message: str) -> bytes:
        return encode_event(common_error(code, message), "error")


def _identity(user_id: Any) -> tuple[str | None, str | None]:
    """The user and the conversation. Claude Code packs both into one string, in two ways."""
    text = as_text(user_id)
    if text.startswith("{"):
        ids = as_object(decode_or_none(text))
        if session := as_name(ids.get("session_id")):
            return as_name(ids.get("account_uuid")) or as_name(ids.get("device_id")), session
    user, _, session = text.rpartition("_session_")
    if user.startswith("user_") and "_account_" in user:
        return user, session or None
    return text or None, None


def _fallbacks(value: Any) -> tuple[str, ...]:
    if not value:
        return ()
    if value == "default":
        return ("*",)
    names = (as_name(item) or as_name(as_object(item).get("model")) for item in as_list(value))
    return tuple(filter(None, names))


def _read_block(block: Json) -> Part | None:
    kind = block.get("type")
    if kind == "text":
        return text_part(block.get("text"))
    if kind == "tool_use":
        return tool_call(block.get("id"), block.get("name"), block.get("input"))
    if kind == "tool_result":
        status = block.get("status")
        return ToolResult(
            as_name(block.get("tool_use_id")),
            result_value(block.get("content")),
            is_error=block.get("is_error") is True or status == "failed",
            running=status == "running",
        )
    if kind in ("thinking", "redacted_thinking"):
        return Reasoning(as_text(block.get("thinking")))
    if kind in ("image", "document"):
        source = as_object(block.get("source"))
        # A document given as text stays readable, for search and for checks on grounding.
        if source.get("type") not in ("text", "content"):
            uri = source.get("url") or source.get("file_id")
            return media_part(source.get("media_type"), kind, source.get("data"), uri)
    return other_part(block)


MESSAGES = AnthropicMessages()
