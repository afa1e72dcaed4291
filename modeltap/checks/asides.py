"""Text that reaches the caller beside the message: citations, errors, tokens, unknown fields."""

from functools import lru_cache
from typing import Any

from modeltap.dialects import Json
from modeltap.messages import Other, Part, Reasoning

# Fields that the provider fills in, and whose codes a pattern or a term could match by chance.
_PLUMBING_ENDS = (
    *("id", "type", "reason", "role", "object", "status", "model", "version", "tier", "time"),
    *("_at", "signature", "fingerprint", "encrypted_content", "encrypted_index", "obfuscation"),
    *("usage", "usagemetadata", "metrics", "ratings", "filter_results", "headers", "format"),
    *("entrypoint", "topcandidates", "provider", "provider_name", "phase", "execution"),
    "tokens",
)
# The Responses API repeats the whole request around these.
_OF_A_RESPONSE = ("output", "output_text", "error", "incomplete_details", "citations")


def asides(reply: Json, known: set[str]) -> list[Part]:
    """Each string that is neither plumbing, an echo of the request, nor `known`."""
    said: list[str] = []
    thought: list[str] = []
    pending: list[tuple[Any, list[str]]] = [(reply, said)]
    for value, texts in pending:
        if type(value) is str:
            if value not in known:
                texts.append(value)
        elif type(value) is list:
            if value and type(value[0]) is dict and "token" in value[0]:
                # A token alone is no word, and its alternatives were never said.
                value = ["".join(str(t.get("token")) for t in value if type(t) is dict)]
            pending += [(item, texts) for item in value]
        elif type(value) is dict:
            if value.get("object") == "response" or type(value.get("output")) is list:
                value = {name: value.get(name) for name in _OF_A_RESPONSE}
            if value.get("thought") or _is_reasoning(str(value.get("type"))):
                texts = thought
            for name, item in value.items():
                if item and not _is_plumbing(name):
                    pending.append((item, thought if _is_reasoning(name) else texts))
    parts: list[Part] = [Other("asides", said)] if said else []
    return [*parts, Reasoning("\n".join(thought))] if thought else parts


@lru_cache(maxsize=1024)
def _is_plumbing(name: str) -> bool:
    return name.lower().endswith(_PLUMBING_ENDS) or name.startswith("prompt")


def _is_reasoning(name: str) -> bool:
    return "reasoning" in name or "thinking" in name
