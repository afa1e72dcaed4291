"""Conversations apart from any provider: for an entry point, and for cases never recorded."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from modeltap.config import Config
from modeltap.dialects import Json
from modeltap.dialects.openai_common import read_block
from modeltap.dialects.parts import flat_tools, read_content
from modeltap.dialects.shapes import as_object, as_text
from modeltap.errors import ModeltapError
from modeltap.messages import Media, Message, Other, Part, Text, system_prompt_of, text_or_json
from modeltap_evals.case import Endpoint, Request
from modeltap_evals.replay.answers import Failure

_ANTHROPIC = Endpoint(upstream="anthropic", dialect="anthropic.messages", path="/v1/messages")
_ANTHROPIC_MAX_TOKENS = 4096  # it has no default
_OPENAI_MODEL = re.compile(r"(ft:)?((chat)?gpt-|o\d+(-|$)|codex-)")
_INLINE_IMAGE = re.compile(r"data:(image/(?:jpeg|png|gif|webp));base64,")


def chat_messages(messages: Iterable[Message]) -> list[Json]:
    """As Chat Completions writes them, without system prompts, reasoning and media."""
    items: list[Json] = []
    for message in messages:
        items += [
            {"role": "tool", "tool_call_id": result.id, "content": text_or_json(result.response)}
            for result in message.tool_results
        ]
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": text_or_json(call.arguments)},
            }
            for call in message.tool_calls
        ]
        if message.role == "system" or not (message.text or calls):
            continue
        if calls and items and items[-1]["role"] == "assistant":
            # Responses makes an item of each call, and results must follow them all at once.
            items[-1].setdefault("tool_calls", []).extend(calls)
            items[-1]["content"] += message.text
        else:
            item: Json = {"role": message.role, "content": message.text}
            items.append(item | {"tool_calls": calls} if calls else item)
    return items


def maker_of(model: str) -> str | None:
    """The built-in upstream that has this model."""
    name = model.lower().removeprefix("models/")
    usual = "openai" if _OPENAI_MODEL.match(name) else None
    return {"claude": "anthropic", "gemini": "gemini"}.get(name.partition("-")[0], usual)


def usual_upstream(model: str, config: Config) -> str:
    """Raises ModeltapError rather than send a case to a vendor that does not make the model."""
    is_own_server = urlsplit(config.upstreams["openai"].url).hostname != "api.openai.com"
    maker = maker_of(model)
    if maker and not (is_own_server and "/" in model):
        return maker
    if is_own_server:
        return "openai"
    raise ModeltapError(
        f"{model} is not known as a model of Anthropic, OpenAI or Gemini: "
        "say where written cases go, with --upstream NAME or --upstream URL."
    )


def addressed(request: Request, upstream: str) -> Request:
    """A written case's request, which is in Chat Completions' shape, as `upstream` takes it."""
    if upstream == "anthropic":
        return _for_anthropic(request)
    path = "/v1beta/openai/chat/completions" if upstream == "gemini" else request.endpoint.path
    return replace(request, endpoint=replace(request.endpoint, upstream=upstream, path=path))


def _for_anthropic(request: Request) -> Request:
    messages = [request.dialect.read_message(item) for item in request.history]
    system = system_prompt_of(messages)
    # The API joins neighbouring messages of one role, such as several results.
    history = [
        {"role": "assistant" if message.role == "assistant" else "user", "content": blocks}
        for item, message in zip(request.history, messages, strict=True)
        if (blocks := _anthropic_blocks(item, message))
    ]
    tools = [
        {name: function[name] for name in ("name", "description") if name in function}
        | {"input_schema": function.get("parameters") or {"type": "object"}}
        for function in flat_tools(request.tools)
    ]
    options = {"max_tokens": _ANTHROPIC_MAX_TOKENS}
    return Request(_ANTHROPIC, history, True, system or None, tools or None, options)


def _anthropic_blocks(item: Any, message: Message) -> list[Json]:
    """`item` is the message as it was written, which alone has its images' data."""
    content = item.get("content") if isinstance(item, dict) else item
    if message.role == "system" or as_object(item).get("audio"):
        _refuse_media(message.parts)
    if message.role == "system":
        return []
    for result in message.tool_results:
        has_media = any(isinstance(part, Media) for part in read_content(content, read_block))
        given = list(_anthropic_content(content)) if has_media else text_or_json(result.response)
        return [{"type": "tool_result", "tool_use_id": result.id, "content": given}]
    return list(_anthropic_content(content)) + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in message.tool_calls
    ]


def _anthropic_content(content: Any) -> Iterator[Json]:
    for block in content if isinstance(content, list) else [content]:
        image = as_object(block).get("image_url")
        url = as_text(as_object(image).get("url") or image)
        if inline := _INLINE_IMAGE.match(url):
            source = {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
            yield {"type": "image", "source": source}
        elif url.startswith(("http://", "https://")):
            yield {"type": "image", "source": {"type": "url", "url": url}}
        else:
            parts = read_content(block, read_block)
            _refuse_media(parts)
            yield from ({"type": "text", "text": p.content} for p in parts if isinstance(p, Text))


def _refuse_media(parts: list[Part]) -> None:
    """Without it, the model would answer another question."""
    for part in parts:
        if isinstance(part, Media) or (isinstance(part, Other) and part.kind != "refusal"):
            kind = part.media_type if isinstance(part, Media) else part.kind
            raise Failure("unreplayable", f"Its {kind} content cannot be sent to Anthropic.")
