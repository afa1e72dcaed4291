"""Embeddings, from OpenAI and from Gemini. The vectors are not stored."""

from collections.abc import Mapping
from typing import Any

from modeltap.dialects.base import Json, Reply, StreamDecoder
from modeltap.dialects.errors import note_error
from modeltap.dialects.gemini import Gemini
from modeltap.dialects.openai_common import OpenAiDialect, read_envelope
from modeltap.dialects.shapes import as_count, as_object, objects, total, without
from modeltap.messages import Message


def without_vectors(body: Json) -> Json:
    return without(body, "data", "embedding", "embeddings")


class OpenAiEmbeddings(OpenAiDialect):
    name = api = "openai.embeddings"
    operation = "embeddings"
    history_field = "input"

    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        reply = Reply(Message("assistant", []), "complete")
        read_envelope(reply, body)
        if reply.input_tokens is None:  # Voyage and Jina give only a total
            reply.input_tokens = as_count(as_object(body.get("usage")).get("total_tokens"))
        return note_error(reply, body.get("error"))

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        return None

    def stored_reply(self, body: Json) -> Json:
        return without_vectors(body)


class GeminiEmbeddings(Gemini):
    name = api = "gemini.embeddings"
    operation = "embeddings"
    history_field = "content"
    system_field = tools_field = None
    # batchEmbedContents, and Vertex's predict.
    field_aliases: Mapping[str, tuple[str, ...]] = {"content": ("requests", "instances")}

    def read_message(self, item: Any) -> Message:
        return super().read_message(as_object(item).get("content", item))

    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        counts = [as_count(as_object(body.get("usageMetadata")).get("promptTokenCount"))]
        for prediction in objects(body.get("predictions")):
            statistics = as_object(as_object(prediction.get("embeddings")).get("statistics"))
            counts.append(as_count(statistics.get("token_count")))
        reply = Reply(Message("assistant", []), "complete", input_tokens=as_count(total(*counts)))
        return note_error(reply, body.get("error"))

    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        return None

    def stored_reply(self, body: Json) -> Json:
        stored = without_vectors(body)
        if "predictions" in stored:
            stored["predictions"] = [
                {"embeddings": without(as_object(prediction.get("embeddings")), "values")}
                for prediction in objects(stored["predictions"])
            ]
        return stored


OPENAI_EMBEDDINGS = OpenAiEmbeddings()
GEMINI_EMBEDDINGS = GeminiEmbeddings()
