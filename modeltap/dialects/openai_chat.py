"""OpenAI's Chat Completions and the older Completions, on Azure and compatible servers too."""

from collections.abc import Mapping
from typing import Any

from modeltap.call import Operation, Outcome
from modeltap.dialects.base import Json, Reply, StreamDecoder
from modeltap.dialects.errors import note_error
from modeltap.dialects.openai_chat_stream import ChatStream
from modeltap.dialects.openai_common import OpenAiDialect, read_block, read_envelope
from modeltap.dialects.parts import (
    media_part,
    message_of,
    outcome_of,
    read_content,
    result_value,
    tool_call,
)
from modeltap.dialects.shapes import as_name, as_object, as_text, first_object, objects, without
from modeltap.dialects.sse import SseFraming, is_sse
from modeltap.messages import Message, Other, Part, Reasoning, ToolCall, ToolResult

OUTCOMES: dict[str, Outcome] = {
    "stop": "complete",
    "length": "truncated",
    "content_filter": "refused",
    "tool_calls": "tool_call",
    "function_call": "tool_call",
    # Compatible servers' own words.
    "eos": "complete",
    "eos_token": "complete",
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "truncated",
    "model_length": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
    "sensitive": "refused",
    "error": "error",
    "network_error": "error",
    "insufficient_system_resource": "error",
}


class OpenAiChat(OpenAiDialect):
    name = api = "openai.chat"
    operation: Operation = "chat"
    history_field = "messages"
    tools_field: str | None = "tools"
    field_aliases: Mapping[str, tuple[str, ...]] = {"tools": ("functions",)}

    def read_message(self, item: Any) -> Message:
        if type(item) is not dict:
            return super().read_message(item)
        role = item.get("role")
        if role in ("tool", "function"):
            value = result_value(item.get("content"))
            result = ToolResult(as_name(item.get("tool_call_id")), value, as_name(item.get("name")))
            return Message("tool", [result])
        return message_of(role, _read_parts(item))

    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        choice = first_object(body.get("choices"))
        native = as_object(choice.get("message")) or {"content": choice.get("text")}
        message = Message("assistant", _read_parts(native))
        reason = as_name(choice.get("finish_reason"))
        outcome = "refused" if native.get("refusal") else outcome_of(reason, OUTCOMES, message)
        reply = Reply(message, outcome, reason)
        read_envelope(reply, body)
        return note_error(reply, body.get("error") or choice.get("error"))

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        return ChatStream(SseFraming()) if is_sse(content_type) else None

    def stored_reply(self, body: Json) -> Json:
        if not (first_object(body.get("choices")).get("logprobs") or body.get("prompt_logprobs")):
            return body
        choices = [without(choice, "logprobs") for choice in objects(body.get("choices"))]
        return without(body, "prompt_logprobs") | {"choices": choices}


class OpenAiCompletions(OpenAiChat):
    name = api = "openai.completions"
    operation = "text_completion"
    history_field = "prompt"
    tools_field = None


def _read_parts(message: Json) -> list[Part]:
    parts = read_content(message.get("content"), read_block)
    if reasoning := as_text(message.get("reasoning_content") or message.get("reasoning")):
        parts.insert(0, Reasoning(reasoning))
    if refusal := message.get("refusal"):
        parts.append(Other("refusal", refusal))
    # Snowflake fills every field that it does not use with empty strings.
    if (audio := message.get("audio")) and any((audio := as_object(audio)).values()):
        parts.append(media_part(None, "audio", audio.get("data"), audio.get("id")))
        if transcript := audio.get("transcript"):
            parts.append(Other("transcript", transcript))
    if calls := message.get("tool_calls"):
        parts += map(_read_tool_call, objects(calls))
    elif (function := message.get("function_call")) and as_object(function).get("name"):
        parts.append(_read_tool_call({"function": function}))
    return parts


def _read_tool_call(call: Json) -> ToolCall:
    if (custom := as_object(call.get("custom"))).get("name"):
        text = as_text(custom.get("input"))
        return ToolCall(as_name(call.get("id")), as_text(custom.get("name")), text)
    function = as_object(call.get("function"))
    return tool_call(call.get("id"), function.get("name"), function.get("arguments"))


CHAT = OpenAiChat()
COMPLETIONS = OpenAiCompletions()
