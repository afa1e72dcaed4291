"""OpenAI's Responses API."""

from collections.abc import Mapping
from typing import Any

from modeltap.call import Outcome
from modeltap.dialects.base import Json, Reply, StreamDecoder
from modeltap.dialects.errors import note_error
from modeltap.dialects.openai_common import (
    OpenAiDialect,
    block_texts,
    header_model,
    read_block,
    read_envelope,
)
from modeltap.dialects.openai_responses_stream import ResponsesStream
from modeltap.dialects.parts import (
    media_part,
    message_of,
    other_part,
    outcome_of,
    read_content,
    result_value,
    tool_call,
)
from modeltap.dialects.shapes import as_name, as_object, as_text, first_object, objects, without
from modeltap.dialects.sse import SseFraming, encode_event, is_sse
from modeltap.messages import Message, Other, Part, Reasoning, ToolCall, ToolResult

OUTCOMES: dict[str, Outcome] = {
    "completed": "complete",
    "max_output_tokens": "truncated",
    "max_messages": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "content_filter": "refused",
    "steered": "paused",
    "interrupted": "paused",
    "queued": "paused",
    "in_progress": "paused",
    "failed": "error",
    "cancelled": "error",
}
# Built-in tools that the client runs. Their calls have no name, so they go by the tool's type.
_CLIENT_TOOLS = {
    "computer_call": "computer",
    "local_shell_call": "local_shell",
    "shell_call": "shell",
    "apply_patch_call": "apply_patch",
    "tool_search_call": "tool_search",
}
_RESULTS = frozenset(
    {f"{kind}_output" for kind in (*_CLIENT_TOOLS, "function_call", "custom_tool_call")}
    | {"tool_search_output"}
)


class OpenAiResponses(OpenAiDialect):
    name = api = "openai.responses"
    operation = "chat"
    history_field = "input"
    system_field = "instructions"
    tools_field = "tools"
    # A stored prompt and its variables can stand in for the input.
    field_aliases: Mapping[str, tuple[str, ...]] = {"input": ("prompt",)}

    def read_message(self, item: Any) -> Message:
        if type(item) is not dict:
            return super().read_message(item)
        from_user = item.get("type") in (None, "message", "mcp_approval_response")
        role = item.get("role") or ("user" if from_user else "assistant")
        return message_of(role, _read_item(item))

    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        message = Message("assistant", _read_output(objects(body.get("output"))))
        incomplete = as_name(as_object(body.get("incomplete_details")).get("reason"))
        reason = incomplete or as_name(body.get("status"))
        reply = Reply(message, outcome_of(reason, OUTCOMES, message), reason)
        for part in message.parts:
            if type(part) is Other and part.kind == "refusal":
                reply.outcome = "refused"
        read_envelope(reply, body)
        reply.served_model = header_model(headers) or reply.served_model
        return note_error(reply, body.get("error"))

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        # The backend behind Codex's ChatGPT login streams without naming a type.
        return ResponsesStream(SseFraming()) if not content_type or is_sse(content_type) else None

    def stream_error(self, content_type: str, code: str, message: str) -> bytes:
        # Codex fails on the first event, and OpenAI's SDKs only on the second.
        error = self.error_body(400, code, message)
        response = {"object": "response", "status": "failed", "output": []} | error
        failed = encode_event({"type": "response.failed", "response": response}, "response.failed")
        return failed + encode_event({"type": "error"} | error, "error")

    def stored_reply(self, body: Json) -> Json:
        # The echo repeats the request, unless a stored prompt supplied it.
        stored = dict(body) if body.get("prompt") else without(body, "instructions", "tools")
        if "output" in body:
            stored["output"] = [_without_logprobs(item) for item in objects(body["output"])]
        return stored


def _without_logprobs(item: Json) -> Json:
    if not first_object(item.get("content")).get("logprobs"):
        return item
    return item | {"content": [without(block, "logprobs") for block in objects(item["content"])]}


def _read_output(items: list[Json]) -> list[Part]:
    # A hosted shell has the same items as the client's, but its result comes in the same reply.
    answered = {as_name(i.get("call_id")) for i in items if as_text(i.get("type")) in _RESULTS}
    parts: list[Part] = []
    for item in items:
        if answered and (call_id := as_name(item.get("call_id"))) and call_id in answered:
            parts.append(other_part(item))
        else:
            parts += _read_item(item)
    return parts


def _read_item(item: Json) -> list[Part]:
    kind = as_text(item.get("type"))
    if kind == "message" or (not kind and "content" in item):
        return read_content(item.get("content"), read_block)
    call_id = as_name(item.get("call_id"))
    if kind == "function_call":
        return [tool_call(call_id, item.get("name"), item.get("arguments"))]
    if kind == "custom_tool_call":
        return [ToolCall(call_id, as_text(item.get("name")), as_text(item.get("input")))]
    if kind == "reasoning":
        texts = block_texts(item.get("content")) or block_texts(item.get("summary"))
        return [Reasoning("\n\n".join(texts))]
    if kind == "image_generation_call" and item.get("result"):
        return [media_part(None, "image", item["result"])]
    if _ran_on_server(item):
        return [other_part(item)]
    if kind in _CLIENT_TOOLS:
        fields = ("action", "actions", "operation", "arguments")
        arguments = next(filter(None, map(item.get, fields)), None)
        return [tool_call(call_id, _CLIENT_TOOLS[kind], arguments)]
    if kind in _RESULTS:
        failed = item.get("status") == "failed" if kind == "apply_patch_call_output" else None
        value = result_value(item.get("output", item.get("tools")))
        return [ToolResult(call_id or as_name(item.get("id")), value, is_error=failed)]
    return [other_part(item)]


def _ran_on_server(item: Json) -> bool:
    environment = as_object(item.get("environment")).get("type")
    return item.get("execution") == "server" or environment == "container_reference"


RESPONSES = OpenAiResponses()
