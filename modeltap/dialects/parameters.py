"""A request's settings under one set of names, with no text of the user's.

They are kept even where an app keeps no content. So only listed fields are read, and a string
only if it is a listed word.
"""

from typing import Any

from modeltap.dialects.base import Json

# A provider's field maps to our name, or to the fields inside it; "" is the field itself.
_Fields = dict[str, "str | _Fields"]

_SPELLINGS = {
    "max_tokens": (
        "max_completion_tokens",
        "max_output_tokens",
        "maxOutputTokens",
        "maxTokens",
        "maxTokenCount",
        "max_new_tokens",
        "max_gen_len",
        "max_tokens_to_sample",
    ),
    "temperature": (),
    "top_p": ("topP",),
    "top_k": ("topK",),
    "n": ("candidateCount", "candidate_count"),
    "seed": ("random_seed",),
    "frequency_penalty": ("frequencyPenalty",),
    "presence_penalty": ("presencePenalty",),
    "reasoning_effort": ("effort", "thinkingLevel", "thinking_level"),
    "thinking_budget": ("budget_tokens", "thinkingBudget"),
    "response_format": ("responseMimeType", "response_mime_type"),
    "dimensions": ("outputDimensionality", "output_dimension"),
    "service_tier": ("serviceTier",),
    "speed": (),
    "verbosity": (),
    "parallel_tool_calls": (),
    "logprobs": ("responseLogprobs",),
    "truncation": (),
    "store": (),
    "background": (),
}
_FLAT: _Fields = {field: name for name, others in _SPELLINGS.items() for field in (name, *others)}
_THINKING: _Fields = _FLAT | {"type": "thinking", "max_tokens": "thinking_budget"}
_FORMAT: _Fields = {"type": "response_format"}
_GENERATION: _Fields = _FLAT | {"thinkingConfig": _FLAT, "thinking_config": _FLAT}
_OUTPUT: _Fields = _FLAT | {"format": _FORMAT}
_FIELDS: _Fields = _FLAT | {
    "thinking": _THINKING,
    "reasoning": _THINKING,
    "output_config": _OUTPUT,
    "text": _OUTPUT,
    "response_format": _FORMAT,
    "tool_choice": {"": "tool_choice", "type": "tool_choice"},
    "toolConfig": {"functionCallingConfig": {"mode": "tool_choice"}},
    "generationConfig": _GENERATION,
    "generation_config": _GENERATION,
    "inferenceConfig": _FLAT,
    "textGenerationConfig": _FLAT,
    "outputConfig": {"textFormat": _FORMAT},
    "serviceTier": {"": "service_tier", "type": "service_tier"},
    "additionalModelRequestFields": _FLAT
    | {"thinking": _THINKING, "reasoning_config": _THINKING, "output_config": _OUTPUT},
}
_WORDS = frozenset(
    {"none", "minimal", "low", "medium", "high", "xhigh", "max"}
    | {"enabled", "disabled", "adaptive"}
    | {"auto", "any", "required", "validated", "tool", "function", "custom", "allowed_tools"}
    | {"text", "json_object", "json_schema", "application/json", "text/plain", "text/x.enum"}
    | {"default", "standard", "standard_only", "flex", "scale", "priority", "reserved"}
    | {"fast", "ultrafast"}
)


def read_parameters(options: Json) -> dict[str, str]:
    parameters: dict[str, str] = {}
    _collect(options, _FIELDS, parameters)
    return parameters


def _collect(values: Json, fields: _Fields, parameters: dict[str, str]) -> None:
    for key, value in values.items():
        name = fields.get(key)
        if isinstance(name, dict):
            if type(value) is dict:
                _collect(value, name, parameters)
                continue
            name = name.get("")
        if isinstance(name, str) and (setting := _setting(value)):
            parameters[name] = setting


def _setting(value: Any) -> str | None:
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) in (int, float):
        return repr(value) if abs(value) <= 2**64 else None
    if type(value) is str and (word := value.lower()) in _WORDS:
        return f'"{word}"'
    return None
