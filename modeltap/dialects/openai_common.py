"""What OpenAI's APIs, and the servers that imitate them, have in common."""

from collections.abc import Mapping
from typing import Any

from modeltap.dialects.base import Dialect, Json, Options, Reply
from modeltap.dialects.parameters import read_parameters
from modeltap.dialects.parts import media_part, named_schemas, other_part, read_content, text_part
from modeltap.dialects.shapes import as_count, as_list, as_name, as_object, as_text, objects
from modeltap.dialects.sse import encode_event
from modeltap.messages import Message, Other, Part, Reasoning

MODEL_HEADERS = ("x-ms-served-model", "openai-model", "x-openai-model")
# Names that ask the server to choose a model.
_ROUTERS = frozenset({"openrouter/auto", "openrouter/free", "model-router", "auto"})


class OpenAiDialect(Dialect):
    def read_options(self, options: Json) -> Options:
        model = as_name(options.get("model"))
        fallbacks = tuple(filter(None, map(as_name, as_list(options.get("models")))))
        # OpenRouter takes a list in place of a model, and a preset may name the model.
        if model is None and fallbacks:
            model, fallbacks = fallbacks[0], fallbacks[1:]
        if model and (model in _ROUTERS or model.startswith("@preset/")):
            fallbacks = ("*",)
        conversation = options.get("conversation")
        return Options(
            model=model,
            stream=options.get("stream") is True,
            user=as_name(options.get("safety_identifier")) or as_name(options.get("user")),
            conversation_id=as_name(conversation) or as_name(as_object(conversation).get("id")),
            previous_response_id=as_name(options.get("previous_response_id")),
            fallbacks=fallbacks,
            parameters=read_parameters(options),
        )

    def read_message(self, item: Any) -> Message:
        if type(item) is list and item and type(item[0]) is int:
            return Message("user", [Other("tokens", item)])
        return Message("user", read_content(item, read_block))

    def read_system(self, system: Any) -> Message:
        return Message("system", read_content(system, read_block))

    def tool_schemas(self, tools: Any) -> dict[str, Json | None]:
        flat = []
        for tool in objects(tools):
            # Chat nests a tool under its type; Responses groups tools in namespaces.
            nested = as_object(tool.get("function") or tool.get("custom"))
            flat += objects(tool.get("tools")) or [nested or tool]
        return named_schemas(flat, "parameters")

    def error_body(self, status: int, code: str, message: str) -> Json:
        return {"error": {"message": message, "type": code, "param": None, "code": code}}

    def stream_error(self, content_type: str, code: str, message: str) -> bytes:
        return encode_event(self.error_body(400, code, message))


def read_block(block: Json) -> Part | None:
    kind = block.get("type")
    if kind in ("text", "input_text", "output_text"):
        return text_part(block.get("text"))
    if kind == "thinking":  # Mistral
        thinking = block.get("thinking")
        return Reasoning(as_text(thinking) or "".join(block_texts(thinking)))
    if kind == "refusal":
        return Other("refusal", block.get("refusal"))
    if kind in ("image_url", "input_image"):
        url = block.get("image_url")
        uri = as_object(url).get("url") or url or block.get("file_id")
        return media_part(None, "image", uri=uri)
    if kind == "input_audio":
        audio = as_object(block.get("input_audio"))
        form = as_text(audio.get("format"))
        return media_part(form and f"audio/{form}", "audio", audio.get("data"))
    if kind in ("file", "input_file"):
        file = as_object(block.get("file")) or block
        uri = file.get("file_url") or file.get("file_id") or file.get("filename")
        return media_part(None, "file", file.get("file_data"), uri)
    return other_part(block)


def block_texts(blocks: Any) -> list[str]:
    return [as_text(block.get("text")) for block in objects(blocks)]


def header_model(headers: Mapping[str, Any]) -> str | None:
    """On Responses the body may name Azure's deployment, or just echo what Codex asked for."""
    for name in MODEL_HEADERS:
        if name in headers:
            return as_name(headers[name])
    return None


def read_envelope(reply: Reply, body: Json) -> None:
    """Read the id, model, tier and usage, which all these APIs put in the same places."""
    reply.response_id = as_name(body.get("id"))
    reply.served_model = as_name(body.get("model"))
    usage = as_object(body.get("usage") or as_object(body.get("x_groq")).get("usage"))
    if tier := as_name(body.get("service_tier") or usage.get("service_tier")):
        reply.price_context["service_tier"] = tier
    if "input_tokens" in usage and "prompt_tokens" not in usage:
        _read_usage(reply, usage, "input_tokens", "output_tokens")
    elif usage:
        _read_usage(reply, usage, "prompt_tokens", "completion_tokens")


def _read_usage(reply: Reply, usage: Json, input_field: str, output_field: str) -> None:
    prompt = as_count(usage.get(input_field))
    output = as_count(usage.get(output_field))
    cached = None
    if details := as_object(usage.get(input_field + "_details")):
        cached = as_count(details.get("cached_tokens"))
        reply.cache_write_tokens = as_count(details.get("cache_write_tokens"))
    if cached is None:  # Mistral, DeepSeek and Moonshot each have a name of their own
        for field in ("num_cached_tokens", "prompt_cache_hit_tokens", "cached_tokens"):
            if field in usage:
                cached = as_count(usage[field])
    if details := as_object(usage.get(output_field + "_details")):
        reply.reasoning_tokens = as_count(details.get("reasoning_tokens"))
    if prompt is not None:
        # Gemini and xAI leave reasoning out of the output, but not out of the total.
        uncounted = (as_count(usage.get("total_tokens")) or 0) - prompt - (output or 0)
        if output is not None and uncounted > 0 and uncounted != cached:
            output += uncounted
        # More cached tokens than the prompt has: this server counts them apart.
        if cached is not None and cached > prompt:
            prompt += cached
    reply.input_tokens, reply.output_tokens, reply.cache_read_tokens = prompt, output, cached
