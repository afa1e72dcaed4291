"""The many names that instrumentations give to one fact.

They are those of the GenAI conventions, current and older, of OpenInference and of OpenLLMetry.
"""

import functools
from typing import Any, Literal
from urllib.parse import urlsplit

from modeltap.call import Operation
from modeltap.models.providers import provider_of
from modeltap.otel import names
from modeltap_collector.otlp.span import Span, Values

_ASSOCIATION = "traceloop.association.properties."

# Each fact's attributes, the most trusted first.
_SPELLINGS = {
    "operation": (names.OPERATION, "llm.request.type"),
    "openinference_kind": ("openinference.span.kind",),
    "traceloop_kind": ("traceloop.span.kind",),
    "provider": (names.PROVIDER, "gen_ai.system", "llm.provider", "llm.system"),
    "host": (names.SERVER_ADDRESS,),
    "port": (names.SERVER_PORT,),
    "base_url": ("gen_ai.openai.api_base", "llm.openai.api_base", "openai.api_base"),
    "requested_model": (names.REQUEST_MODEL, "llm.request.model_name", "llm.request.model"),
    "served_model": (names.RESPONSE_MODEL, "llm.response.model_name", "llm.response.model"),
    "either_model": ("llm.model_name", "embedding.model_name"),
    "settings": ("llm.invocation_parameters", "embedding.invocation_parameters"),
    "stream": (names.REQUEST_STREAM, "gen_ai.is_streaming", "llm.is_streaming"),
    "max_tokens": ("gen_ai.request.max_tokens",),
    "temperature": ("gen_ai.request.temperature",),
    "top_p": ("gen_ai.request.top_p",),
    "top_k": ("gen_ai.request.top_k", "llm.top_k"),
    "seed": ("gen_ai.request.seed", "gen_ai.openai.request.seed"),
    "n": ("gen_ai.request.choice.count",),
    "frequency_penalty": ("gen_ai.request.frequency_penalty", "llm.frequency_penalty"),
    "presence_penalty": ("gen_ai.request.presence_penalty", "llm.presence_penalty"),
    "reasoning_effort": ("gen_ai.request.reasoning.level", "gen_ai.request.reasoning_effort"),
    "previous_response_id": (names.PREVIOUS_RESPONSE_ID,),
    "id": (names.RESPONSE_ID,),
    "request_id": (names.REQUEST_ID, "anthropic.request.id", "aws.request_id"),
    "status": (names.HTTP_STATUS, "http.status_code"),
    "error_type": (names.ERROR_TYPE,),
    "first_chunk": (names.FIRST_CHUNK,),
    "finish_reason": (
        "anthropic.message.stop_reason",
        names.FINISH_REASONS,
        "llm.finish_reason",
        "gen_ai.response.finish_reason",
        "gen_ai.response.stop_reason",
        "llm.response.finish_reason",
        "llm.response.stop_reason",
        "gen_ai.completion.0.finish_reason",
    ),
    "tier": (
        "openai.response.service_tier",
        "gen_ai.openai.response.service_tier",
        "anthropic.response.service_tier",
    ),
    "input_tokens": (names.INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": (
        names.OUTPUT_TOKENS,
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cache_read_tokens": (
        names.CACHE_READ_TOKENS,
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        names.CACHE_WRITE_TOKENS,
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning_tokens": (
        names.REASONING_TOKENS,
        "gen_ai.usage.reasoning_tokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
    "tool": (names.TOOL_NAME, "tool.name", "traceloop.entity.name"),
    "tool_call_id": (names.TOOL_CALL_ID, "tool_call.id", "tool.id"),
}
# Named as the proxy's x-modeltap- headers are. A span's own outrank its resource's.
LABEL_SPELLINGS = {
    "app": (names.APP, names.SERVICE_NAME),
    "environment": (names.ENVIRONMENT, "deployment.environment", "modeltap.environment"),
    "release": (names.SERVICE_VERSION, "modeltap.release"),
    "user": (names.USER, "enduser.id", f"{_ASSOCIATION}user_id", "llm.user", "modeltap.user"),
    "conversation": (
        names.CONVERSATION,
        "session.id",
        f"{_ASSOCIATION}conversation_id",
        f"{_ASSOCIATION}session_id",
        f"{_ASSOCIATION}chat_id",
    ),
    "task": (names.TASK, "modeltap.task"),
    "category": (names.CATEGORY,),
    "tags": (names.TAGS, "tag.tags"),
    "prompt-version": (names.PROMPT_VERSION, "llm.prompt_template.version"),
    "allowed-ids": (names.ALLOWED_IDS,),
}
LABELS = frozenset(LABEL_SPELLINGS)
USAGE = tuple(
    f"{kind}_tokens" for kind in ("input", "output", "cache_read", "cache_write", "reasoning")
)
_FACT_OF = {
    name: (rank, fact)
    for fact, spellings in (_SPELLINGS | LABEL_SPELLINGS).items()
    for rank, name in enumerate(spellings)
}

_OPERATIONS: dict[str, Operation | Literal["tool"]] = {
    "chat": "chat",
    "chat.completions": "chat",
    "llm": "chat",
    "generate_content": "generate_content",
    "text_completion": "text_completion",
    "completion": "text_completion",
    "embeddings": "embeddings",
    "embedding": "embeddings",
    names.EXECUTE_TOOL: "tool",
    "tool": "tool",
    # LiteLLM writes the name of its own function, and Semantic Kernel marks a stream.
    **dict.fromkeys(("acompletion", "responses", "aresponses"), "chat"),
    **dict.fromkeys(("anthropic_messages", "aanthropic_messages"), "chat"),
    **dict.fromkeys(("agenerate_content", "agenerate_content_stream"), "generate_content"),
    "aembedding": "embeddings",
    "atext_completion": "text_completion",
    "chat.streaming_completions": "chat",
    **dict.fromkeys(("text.completions", "text.streaming_completions"), "text_completion"),
}
_PROVIDERS = {
    "az.ai.openai": "azure.ai.openai",
    "azure": "azure.ai.openai",
    "az.ai.inference": "azure.ai.inference",
    "aws": "aws.bedrock",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "gcp.gen_ai": "gcp.gemini",
    "vertex_ai": "gcp.vertex_ai",
    "vertexai": "gcp.vertex_ai",
    "mistralai": "mistral_ai",
    "xai": "x_ai",
    "openai.chat": "openai",
    "openai.responses": "openai",
    "anthropic.messages": "anthropic",
}


def facts_of(attributes: Values) -> Values:
    """The attributes that are known, under the names of `_SPELLINGS`."""
    return {
        fact: value
        for name, fact in _least_trusted_first(tuple(filter(_FACT_OF.__contains__, attributes)))
        if (value := attributes[name]) is not None and value != ""
    }


# An instrumentation sends the same few sets of names.
@functools.lru_cache(maxsize=256)
def _least_trusted_first(known: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name, _FACT_OF[name][1]) for name in sorted(known, key=_FACT_OF.__getitem__)][::-1]


def role_of(facts: Values) -> Operation | Literal["tool"] | None:
    """What a span stands for. An agent's span sums its calls' usage, and is no call itself."""
    for kind in ("openinference_kind", "operation", "traceloop_kind"):
        if kind in facts:
            return _OPERATIONS.get(str(facts[kind]).lower())
    has_model = "requested_model" in facts or "served_model" in facts
    was_answered = "input_tokens" in facts or "finish_reason" in facts or "served_model" in facts
    return "chat" if has_model and (was_answered or "provider" in facts) else None


def text_of(value: Any) -> str:
    """A label, which may have come as a number or a list."""
    if type(value) is list:
        return ",".join([item for item in value if type(item) is str])
    return str(value) if type(value) in (str, int, float) else ""


def whole_number(value: Any) -> Any:
    """Some exporters write every number as a string or as a real."""
    if type(value) is str and value.isdecimal() and len(value) < 19:
        return int(value)
    return int(value) if type(value) is float and value.is_integer() else value


def server_of(facts: Values) -> tuple[str, str]:
    """The provider, and its URL with no path."""
    given = ("provider", "host", "port", "base_url")
    return _server(*[text_of(facts[fact])[:300] if fact in facts else "" for fact in given])


@functools.lru_cache(maxsize=256)
def _server(named: str, host: str, port: str, base_url: str) -> tuple[str, str]:
    url = f"{'http' if port == '80' else 'https'}://{host}" if host else base_url
    if host and port not in ("", "80", "443"):
        url += f":{port}"
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if parts.hostname else ""
    named = named.strip().lower()
    # An SDK names its maker, whoever it is pointed at.
    return provider_of(parts.hostname or "", "") or _PROVIDERS.get(named, named), url


def exception_of(span: Span) -> Values:
    return next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
