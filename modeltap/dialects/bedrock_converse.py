"""Bedrock's Converse API."""

from collections.abc import Mapping
from typing import Any

from modeltap.call import Operation, Outcome
from modeltap.dialects.aws_events import AwsFraming, encode_exception, is_aws_events
from modeltap.dialects.base import Dialect, Json, Options, Reply, StreamDecoder
from modeltap.dialects.bedrock_converse_stream import ConverseStream, routed_model
from modeltap.dialects.errors import note_error
from modeltap.dialects.parameters import read_parameters
from modeltap.dialects.parts import (
    media_part,
    message_of,
    outcome_of,
    read_content,
    result_value,
    text_part,
    tool_call,
)
from modeltap.dialects.shapes import as_count, as_name, as_object, as_text, objects, total
from modeltap.messages import Message, Other, Part, Reasoning, ToolResult

OUTCOMES: dict[str, Outcome] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "guardrail_intervened": "refused",
    "content_filtered": "refused",
    "refusal": "refused",
    "tool_use": "tool_call",
    "malformed_model_output": "error",
    "malformed_tool_use": "error",
}


class BedrockConverse(Dialect):
    name = api = "bedrock.converse"
    operation: Operation = "chat"
    history_field = "messages"
    system_field: str | None = "system"
    tools_field: str | None = "toolConfig"

    def read_options(self, options: Json) -> Options:
        return Options(parameters=read_parameters(options))

    def read_message(self, item: Any) -> Message:
        if type(item) is not dict:
            return Message("user", read_content(item, _read_block))
        return message_of(item.get("role"), read_content(item.get("content"), _read_block))

    def read_system(self, system: Any) -> Message:
        return Message("system", read_content(system, _read_block))

    def tool_schemas(self, tools: Any) -> dict[str, Json | None]:
        schemas: dict[str, Json | None] = {}
        for tool in objects(as_object(tools).get("tools")):
            spec = as_object(tool.get("toolSpec") or tool.get("systemTool"))
            if name := as_name(spec.get("name")):
                schemas[name] = as_object(as_object(spec.get("inputSchema")).get("json")) or None
        return schemas

    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        content = as_object(as_object(body.get("output")).get("message")).get("content")
        message = Message("assistant", read_content(content, _read_block))
        reason = as_name(body.get("stopReason"))
        reply = Reply(message, outcome_of(reason, OUTCOMES, message), reason, routed_model(body))
        _read_usage(reply, as_object(body.get("usage")))
        if tier := as_name(as_object(body.get("serviceTier")).get("type")):
            reply.price_context["service_tier"] = tier
        return note_error(reply, body.get("error"))

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        return ConverseStream(AwsFraming()) if is_aws_events(content_type) else None

    def stream_error(self, content_type: str, code: str, message: str) -> bytes:
        # Clients drop the message of an exception that the API does not declare.
        return encode_exception("validationException", message)

    def error_body(self, status: int, code: str, message: str) -> Json:
        return {"__type": code, "message": message}

    def error_headers(self, code: str) -> dict[str, str]:
        return {"x-amzn-errortype": code}


def _read_block(block: Json) -> Part | None:
    if "text" in block:
        return text_part(block["text"])
    kind = next(iter(block), "cachePoint")
    value = as_object(block.get(kind))
    # Tools that Bedrock ran itself, and their results, name a type.
    if kind == "toolUse" and value.get("type") != "server_tool_use":
        return tool_call(value.get("toolUseId"), value.get("name"), value.get("input"))
    if kind == "toolResult" and not as_text(value.get("type")).startswith("nova_"):
        content = objects(value.get("content"))
        is_json = len(content) == 1 and "json" in content[0]
        response = content[0]["json"] if is_json else result_value(content)
        failed = value.get("status") == "error"
        return ToolResult(as_name(value.get("toolUseId")), response, is_error=failed)
    if kind == "reasoningContent":
        return Reasoning(as_text(as_object(value.get("reasoningText")).get("text")))
    if kind == "citationsContent" and value.get("content"):
        return text_part("".join([as_text(c.get("text")) for c in objects(value["content"])]))
    if kind == "guardContent" and "text" in value:
        return text_part(as_object(value["text"]).get("text"))
    if kind in ("image", "video", "audio", "document"):
        source = as_object(value.get("source"))
        if "text" not in source and "content" not in source:
            form = as_text(value.get("format"))
            uri = as_object(source.get("s3Location")).get("uri")
            return media_part(form and f"{kind}/{form}", kind, source.get("bytes"), uri)
    return None if kind == "cachePoint" else Other(kind, block[kind])


def _read_usage(reply: Reply, usage: Json) -> None:
    # Nova's own API has the longer names.
    read = as_count(usage.get("cacheReadInputTokens", usage.get("cacheReadInputTokenCount")))
    written = as_count(usage.get("cacheWriteInputTokens", usage.get("cacheWriteInputTokenCount")))
    reply.input_tokens = total(as_count(usage.get("inputTokens")), read, written)
    reply.output_tokens = as_count(usage.get("outputTokens"))
    reply.cache_read_tokens, reply.cache_write_tokens = read, written
    if details := objects(usage.get("cacheDetails")):
        counts = [as_count(each.get("inputTokens")) for each in details if each.get("ttl") == "1h"]
        reply.cache_write_1h_tokens = as_count(total(0, *counts))


CONVERSE = BedrockConverse()
