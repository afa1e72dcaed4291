"""Reassembling InvokeModelWithResponseStream: a model's own events, each in base64."""

from binascii import a2b_base64

from modeltap.dialects.anthropic_stream import AnthropicStream
from modeltap.dialects.aws_events import AwsFraming
from modeltap.dialects.base import Json
from modeltap.dialects.bedrock_converse_stream import ConverseStream
from modeltap.dialects.bedrock_text import read_completion
from modeltap.dialects.decoding import decode_or_none
from modeltap.dialects.openai_chat_stream import ChatStream
from modeltap.dialects.shapes import as_index, as_object, as_text, first_object
from modeltap.dialects.streams import EventDecoder, Framing

METRICS = "amazon-bedrock-invocationMetrics"


class _TextStream(EventDecoder):
    """Gives every plain text model's reply in one shape, which `read_completion` reads."""

    def __init__(self, framing: Framing) -> None:
        super().__init__(framing)
        self._result: Json = {"text": "", "stop_reason": None}

    def _take_event(self, event: Json) -> None:
        text, reason = read_completion(event)
        if text and as_index(event.get("index")) == 0:
            self._texts.add(self._result, "text", text)
            self.has_output = True
        if reason:
            self._result["stop_reason"] = reason
            self.finished = True

    def _assemble(self) -> Json:
        return {"outputs": [self._result]}


class InvokeStream(EventDecoder):
    def __init__(self, framing: Framing) -> None:
        super().__init__(framing)
        self._native: EventDecoder | None = None
        self._bedrock_fields: Json = {}

    def _take_event(self, event: Json) -> None:
        try:
            payload = a2b_base64(as_text(as_object(event.get("chunk")).get("bytes")))
        except ValueError:
            return
        if not (chunk := as_object(decode_or_none(payload))):
            return
        for key in (METRICS, "amazon-bedrock-guardrailAction"):
            if key in chunk and self._bedrock_fields.get(key) != "INTERVENED":
                self._bedrock_fields[key] = chunk.pop(key)
        native = self._native = self._native or _decoder_for(chunk)
        native.take(chunk)
        self.served_model, self.has_output = native.served_model, native.has_output
        self.finished = self.finished or native.finished or METRICS in self._bedrock_fields

    def _assemble(self) -> Json:
        return (self._native.body() if self._native else {}) | self._bedrock_fields


def _decoder_for(first_chunk: Json) -> EventDecoder:
    """The decoder is handed whole events, so its own framing stays empty."""
    if first_chunk.get("type") == "message_start":
        return AnthropicStream(AwsFraming())
    if "messageStart" in first_chunk or "contentBlockDelta" in first_chunk:
        return ConverseStream(AwsFraming())
    if "delta" in first_object(first_chunk.get("choices")):
        return ChatStream(AwsFraming())
    return _TextStream(AwsFraming())
