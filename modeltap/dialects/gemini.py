"""Gemini's generateContent, on its own API, on Vertex and inside Code Assist's wrapper."""

from collections.abc import Mapping
from typing import Any

import msgspec

from modeltap.call import Operation, Outcome
from modeltap.dialects.base import Dialect, Json, Options, Reply, StreamDecoder
from modeltap.dialects.errors import note_error
from modeltap.dialects.gemini_stream import GeminiStream, unwrap
from modeltap.dialects.json_array import JsonArrayFraming
from modeltap.dialects.parameters import read_parameters
from modeltap.dialects.parts import (
    media_part,
    message_of,
    named_schemas,
    outcome_of,
    read_content,
    text_part,
    tool_call,
)
from modeltap.dialects.shapes import (
    as_count,
    as_name,
    as_object,
    as_text,
    first_object,
    objects,
    total,
    without,
)
from modeltap.dialects.sse import SseFraming, is_sse
from modeltap.messages import Message, Other, Part, Reasoning, ToolResult

_REFUSALS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
    *("MODEL_ARMOR", "ESCALATION", "PUP_LIMITED_DISABLED"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_FAILURES = (
    *("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL"),
    *("TOO_MANY_TOOL_CALLS", "MISSING_THOUGHT_SIGNATURE", "NO_IMAGE", "IMAGE_OTHER", "OTHER"),
)
OUTCOMES: dict[str, Outcome] = {
    "STOP": "complete",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "paused",
    **dict.fromkeys(_REFUSALS, "refused"),
    **dict.fromkeys(_FAILURES, "error"),
}
_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_TRAFFIC_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}
_PART_METADATA = ("thought", "thoughtSignature", "thought_signature")


class Gemini(Dialect):
    """Requests may spell each field in camel case or with underscores."""

    name = api = "gemini.generate"
    operation: Operation = "generate_content"
    history_field = "contents"
    system_field: str | None = "systemInstruction"
    tools_field: str | None = "tools"
    field_aliases: Mapping[str, tuple[str, ...]] = {"systemInstruction": ("system_instruction",)}

    def read_options(self, options: Json) -> Options:
        return Options(parameters=read_parameters(options))

    def read_message(self, item: Any) -> Message:
        if type(item) is not dict:
            return Message("user", read_content(item, _read_part))
        return message_of(item.get("role"), read_content(item.get("parts"), _read_part))

    def read_system(self, system: Any) -> Message:
        return Message("system", self.read_message(system).parts)

    def tool_schemas(self, tools: Any) -> dict[str, Json | None]:
        functions = []
        for tool in objects(tools) or [as_object(tools)]:
            functions += objects(_either(tool, "functionDeclarations", "function_declarations"))
        fields = ("parametersJsonSchema", "parameters_json_schema", "parameters")
        schemas = named_schemas(functions, *fields)
        return {name: schema and _json_schema(schema) for name, schema in schemas.items()}

    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        response = unwrap(body)
        candidate = first_object(response.get("candidates"))
        parts = read_content(as_object(candidate.get("content")).get("parts"), _read_part)
        message = Message("assistant", parts)
        reason = as_name(candidate.get("finishReason"))
        reply = Reply(
            message,
            outcome_of(reason, OUTCOMES, message),
            reason,
            served_model=as_name(response.get("modelVersion")),
            response_id=as_name(response.get("responseId")),
        )
        if blocked := as_name(as_object(response.get("promptFeedback")).get("blockReason")):
            reply.outcome, reply.finish_reason = "refused", reason or blocked
        _read_usage(reply, as_object(response.get("usageMetadata")))
        return note_error(reply, body.get("error"))

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        return GeminiStream(SseFraming()) if is_sse(content_type) else None

    def stream_error(self, content_type: str, code: str, message: str) -> bytes:
        error = msgspec.json.encode(self.error_body(400, code, message))
        # Among server-sent events, Gemini's own errors are plain JSON too.
        return b"%b\n" % error if is_sse(content_type) else b",%b]" % error

    def error_body(self, status: int, code: str, message: str) -> Json:
        detail = {
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": code,
            "domain": "modeltap",
        }
        name = _STATUS_NAMES.get(status, "FAILED_PRECONDITION")
        return {"error": {"code": status, "message": message, "status": name, "details": [detail]}}

    def stored_reply(self, body: Json) -> Json:
        if "logprobsResult" not in first_object(body.get("candidates")):
            return body
        candidates = [without(each, "logprobsResult") for each in objects(body["candidates"])]
        return body | {"candidates": candidates}


class GeminiStreamed(Gemini):
    """Only the path tells a streamed JSON array from a plain reply."""

    name = "gemini.generate.stream"

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        return GeminiStream(SseFraming() if is_sse(content_type) else JsonArrayFraming())


class CodeAssist(Gemini):
    name = "gemini.code_assist"
    envelope = "request"

    def read_options(self, options: Json) -> Options:
        request = as_object(options.get("request"))
        return Options(
            model=as_name(options.get("model")),
            conversation_id=as_name(request.get("session_id")),
            parameters=read_parameters(request),
        )


class CodeAssistStreamed(CodeAssist, GeminiStreamed):
    name = "gemini.code_assist.stream"


def _either(value: Json, camel_case: str, underscored: str) -> Any:
    return value.get(camel_case) or value.get(underscored)


def _read_part(part: Json) -> Part | None:
    if type(text := part.get("text")) is str:
        return Reasoning(text) if part.get("thought") else text_part(text)
    if call := as_object(_either(part, "functionCall", "function_call")):
        return tool_call(call.get("id"), call.get("name"), call.get("args"))
    if result := as_object(_either(part, "functionResponse", "function_response")):
        response = result.get("response")
        return ToolResult(
            as_name(result.get("id")),
            response,
            as_name(result.get("name")),
            # Only a convention, so its absence does not mean success.
            is_error=True if as_object(response).get("error") else None,
            running=_either(result, "willContinue", "will_continue") is True,
        )
    inline = _either(part, "inlineData", "inline_data")
    if media := as_object(inline or _either(part, "fileData", "file_data")):
        uri = _either(media, "fileUri", "file_uri")
        return media_part(_either(media, "mimeType", "mime_type"), "file", media.get("data"), uri)
    kind = next((key for key in part if key not in _PART_METADATA), None)
    return None if kind is None else Other(kind, part[kind])


def _read_usage(reply: Reply, usage: Json) -> None:
    reply.input_tokens = total(
        as_count(usage.get("promptTokenCount")), as_count(usage.get("toolUsePromptTokenCount"))
    )
    thoughts = reply.reasoning_tokens = as_count(usage.get("thoughtsTokenCount"))
    reply.output_tokens = total(as_count(usage.get("candidatesTokenCount")), thoughts)
    reply.cache_read_tokens = as_count(usage.get("cachedContentTokenCount"))
    tier = as_text(usage.get("serviceTier")).lower().removeprefix("service_tier_")
    if tier := _TRAFFIC_TIERS.get(as_text(usage.get("trafficType")), tier):
        reply.price_context["service_tier"] = tier


def _json_schema(schema: Json, depth: int = 0) -> Json:
    """Gemini's own schemas write types in capitals, and `nullable` for a union with null."""
    if depth > 32:
        return schema
    converted = without(schema, "nullable")
    if kind := as_text(schema.get("type")).lower():
        converted["type"] = [kind, "null"] if schema.get("nullable") and kind != "null" else kind
    if items := as_object(schema.get("items")):
        converted["items"] = _json_schema(items, depth + 1)
    if choices := objects(schema.get("anyOf")):
        converted["anyOf"] = [_json_schema(choice, depth + 1) for choice in choices]
    if properties := as_object(schema.get("properties")):
        converted["properties"] = {
            name: _json_schema(value, depth + 1) if type(value) is dict else value
            for name, value in properties.items()
        }
    return converted


GENERATE = Gemini()
GENERATE_STREAMED = GeminiStreamed()
CODE_ASSIST = CodeAssist()
CODE_ASSIST_STREAMED = CodeAssistStreamed()
