"""Bedrock's InvokeModel, whose bodies are in each model's own format.

The path may hold only an opaque ARN, so the shape of a body decides who reads it.
"""

from collections.abc import Mapping
from typing import Any

from modeltap.call import Outcome
from modeltap.dialects.anthropic import MESSAGES
from modeltap.dialects.aws_events import AwsFraming, is_aws_events
from modeltap.dialects.base import Json, Options, Reply, StreamDecoder
from modeltap.dialects.bedrock_converse import CONVERSE, BedrockConverse
from modeltap.dialects.bedrock_invoke_stream import METRICS, InvokeStream
from modeltap.dialects.bedrock_text import read_completion
from modeltap.dialects.embeddings import without_vectors
from modeltap.dialects.errors import note_error
from modeltap.dialects.openai_chat import CHAT
from modeltap.dialects.shapes import (
    as_count,
    as_object,
    first_object,
    header_count,
    objects,
    total,
)
from modeltap.messages import Message, Text

# Input, output, cache reads and cache writes.
_COUNT_HEADERS = (
    "x-amzn-bedrock-input-token-count",
    "x-amzn-bedrock-output-token-count",
    "x-amzn-bedrock-cache-read-input-token-count",
    "x-amzn-bedrock-cache-write-input-token-count",
)
_COUNT_METRICS = (
    "inputTokenCount",
    "outputTokenCount",
    "cacheReadInputTokenCount",
    "cacheWriteInputTokenCount",
)
_TIER_HEADER = "x-amzn-bedrock-service-tier"
INVOKE_HEADERS = (*_COUNT_HEADERS, _TIER_HEADER)

OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("stop", "stop_sequence", "endoftext", "complete"), "complete"),
    **dict.fromkeys(("finish", "finished", "stop_criteria_met"), "complete"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "error_limit"), "truncated"),
    **dict.fromkeys(("content_filtered", "error_toxic"), "refused"),
    "error": "error",
}


class BedrockInvoke(BedrockConverse):
    name = api = "bedrock.invoke"
    tools_field = "tools"
    field_aliases: Mapping[str, tuple[str, ...]] = {
        "messages": ("prompt", "inputText", "message", "texts", "singleEmbeddingParams", "query"),
        "system": ("preamble",),
        "tools": ("toolConfig",),
    }

    def read_options(self, options: Json) -> Options:
        return MESSAGES.read_options(options)

    def read_message(self, item: Any) -> Message:
        message = as_object(item)
        if message.get("tool_calls") or message.get("role") == "tool":
            return CHAT.read_message(item)
        blocks = objects(message.get("content"))
        if any(block.get("type") == "image_url" for block in blocks):
            return CHAT.read_message(item)
        return (MESSAGES if blocks and "type" in blocks[0] else CONVERSE).read_message(item)

    def read_system(self, system: Any) -> Message:
        return Message("system", self.read_message({"content": system}).parts)

    def tool_schemas(self, tools: Any) -> dict[str, Json | None]:
        if type(tools) is dict:
            return CONVERSE.tool_schemas(tools)
        return (CHAT if "function" in first_object(tools) else MESSAGES).tool_schemas(tools)

    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        reply = self._read_native(body)
        if reply.input_tokens is None:
            _read_counts(reply, as_object(body.get(METRICS)), headers)
        if tier := headers.get(_TIER_HEADER):
            reply.price_context["service_tier"] = tier
        if body.get("amazon-bedrock-guardrailAction") == "INTERVENED":
            reply.outcome = "refused"
        return note_error(reply, body.get("error"))

    def _read_native(self, body: Json) -> Reply:
        if type(body.get("content")) is list:
            return MESSAGES.read_reply(body, {})
        if "output" in body:
            return CONVERSE.read_reply(body, {})
        if "finish_reason" in first_object(body.get("choices")):
            return CHAT.read_reply(body, {})
        text, reason = read_completion(body)
        outcome = OUTCOMES.get((reason or "").lower(), "unknown")
        return Reply(Message("assistant", [Text(text)] if text else []), outcome, reason)

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        return InvokeStream(AwsFraming()) if is_aws_events(content_type) else None

    def stored_reply(self, body: Json) -> Json:
        # The default suits a model behind an ARN, which may turn out to give embeddings.
        return CHAT.stored_reply(without_vectors(body))


class BedrockEmbeddings(BedrockInvoke):
    """Embedding and ranking models, which write no text."""

    name = "bedrock.invoke.embeddings"
    operation = "embeddings"

    def read_message(self, item: Any) -> Message:
        text = as_object(as_object(item).get("text")).get("value")  # Nova
        return super().read_message(text or item)

    def _read_native(self, body: Json) -> Reply:
        return Reply(Message("assistant", []), "complete")


def _read_counts(reply: Reply, metrics: Json, headers: Mapping[str, str]) -> None:
    """Bedrock's own counts: in a stream's last chunk, or else in the headers."""
    if metrics:
        counts = [as_count(metrics.get(name)) for name in _COUNT_METRICS]
    else:
        counts = [header_count(headers.get(name)) for name in _COUNT_HEADERS]
    uncached, reply.output_tokens, reply.cache_read_tokens, reply.cache_write_tokens = counts
    reply.input_tokens = total(uncached, reply.cache_read_tokens, reply.cache_write_tokens)


INVOKE = BedrockInvoke()
INVOKE_EMBEDDINGS = BedrockEmbeddings()
