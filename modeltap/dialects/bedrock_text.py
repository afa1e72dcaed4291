"""The plain text completions of Titan, Llama, Mistral, Cohere, AI21, DeepSeek and Claude 2."""

from modeltap.dialects.base import Json
from modeltap.dialects.shapes import as_name, as_object, as_text, first_object

_LISTS = ("results", "outputs", "generations", "completions", "choices")
_TEXTS = ("outputText", "generation", "completion", "text")
_REASONS = ("completionReason", "stop_reason", "finish_reason")


def read_completion(body: Json) -> tuple[str, str | None]:
    """The text and stop reason of a reply's first result, or of one chunk of a stream."""
    result = next(filter(None, (first_object(body.get(key)) for key in _LISTS)), body)
    # AI21 nests both one level further down.
    holder = as_object(result.get("data") or result.get("message")) or result
    texts = (as_text(holder.get(key)) for key in (*_TEXTS, "content"))
    reasons = (as_name(result.get(key)) for key in _REASONS)
    nested_reason = as_name(as_object(result.get("finishReason")).get("reason"))
    return next(filter(None, texts), ""), next(filter(None, reasons), nested_reason)
