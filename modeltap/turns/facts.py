"""What linking needs to know of one message.

A fingerprint is the sum of its parts' hashes, so it survives a client that splits one reply into
several items, as the Responses API does, or merges neighbouring messages.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from modeltap.messages import Media, Message, Other, Role, Text, ToolCall, ToolResult
from modeltap.turns.tool_errors import has_failed

if TYPE_CHECKING:
    from modeltap.config.tools import ToolConfig

# A shorter argument could be anyone's question, so it does not identify a subagent.
_SHORTEST_BRIEF = 32
_LONGEST_NAME = 128
# Claude Code puts a billing line that varies, often with a `cch=` nonce, into its system prompt.
_NONCE = re.compile(r"x-anthropic-billing-header:(?: ?\w+=[^;\s]*;?)*|\bcch=[0-9a-f]+")
_canonical_json = msgspec.json.Encoder(order="sorted").encode


class ToolRequest(Struct, omit_defaults=True, gc=False):
    """A tool call in a reply."""

    id: str = ""
    name: str = ""
    malformed: bool = False
    briefs: tuple[int, ...] = ()  # hashes of its text arguments: a subagent opens with one


class ToolAnswer(Struct, omit_defaults=True, gc=False):
    """A tool's result in a request."""

    id: str = ""
    name: str = ""  # empty where only an earlier call knows it
    error: bool = False
    # Verdicts of users' rules by tool name, kept until the name is known.
    error_if: tuple[str, ...] = ()
    ok_if: tuple[str, ...] = ()

    def is_error_of(self, tool: str) -> bool:
        return tool in self.error_if or (self.error and tool not in self.ok_if)


class MessageFacts(Struct, gc=False):
    role: Role
    fingerprint: int  # 0 for instructions, which may change within a conversation
    chars: int  # of text, tool arguments and tool results
    text_chars: int
    words: int  # hash of the text; for a user, of its last part, since agents prepend reminders
    requests: tuple[ToolRequest, ...]
    answers: tuple[ToolAnswer, ...]


def without_nonce(system_text: str) -> str:
    has_nonce = "cch=" in system_text or "x-anthropic-billing-header" in system_text
    return _NONCE.sub("", system_text) if has_nonce else system_text


def digest(data: str | bytes, seed: int = 0) -> int:
    """56 bits, so that the sum over a long history stays a machine integer."""
    if isinstance(data, str):
        data = data.encode(errors="replace")
    return xxh3_64_intdigest(data, seed) >> 8


def describe_message(message: Message, tool_rules: Mapping[str, ToolConfig]) -> MessageFacts:
    role = message.role
    texts: list[str] = []
    requests: list[ToolRequest] = []
    answers: list[ToolAnswer] = []
    fingerprint = tool_chars = words = 0
    for part in message.parts:
        if isinstance(part, Text):
            texts.append(part.content)
        elif isinstance(part, ToolResult):
            content = _content(part.response)
            tool_chars += len(content)
            fingerprint += digest(part.id or "", digest(content))
            if not part.running:
                answers.append(_describe_answer(part, content, tool_rules))
        elif isinstance(part, ToolCall):
            content = _content(part.arguments)
            tool_chars += len(content)
            # Without the id, which clients invent where Gemini gave none.
            fingerprint += digest(content, digest(part.name))
            requests.append(_describe_request(part))
        elif role != "assistant":  # clients drop a reply's reasoning, media and server-run tools
            fingerprint += _attachment_fingerprint(part)

    text = "".join(texts)
    if role == "system":
        fingerprint, words = 0, digest(without_nonce(text))
    elif stripped := text.strip():
        words = digest(stripped)
        fingerprint += words if role == "assistant" else words ^ 0x5555_5555_5555
        if role == "user" and len(texts) > 1:
            words = digest(texts[-1].strip())
    chars = len(text)
    return MessageFacts(
        role, fingerprint, chars + tool_chars, chars, words, tuple(requests), tuple(answers)
    )


def _content(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    try:
        return _canonical_json(value).decode()
    except (ValueError, TypeError, OverflowError):  # such as a lone surrogate
        return ascii(value)


def _attachment_fingerprint(part: object) -> int:
    if isinstance(part, Media):
        return digest(f"{part.media_type} {part.size} {part.uri}")
    # Only the kind: the block as it came may hold a moving cache marker.
    return digest(part.kind) if isinstance(part, Other) else 0


def _describe_request(call: ToolCall) -> ToolRequest:
    values = call.arguments.values() if isinstance(call.arguments, dict) else (call.arguments,)
    briefs = [
        digest(value.strip())
        for value in values
        if isinstance(value, str) and len(value) >= _SHORTEST_BRIEF
    ]
    return ToolRequest(_short(call.id), _short(call.name), call.malformed, tuple(briefs[:8]))


def _describe_answer(
    result: ToolResult, content: str, tool_rules: Mapping[str, ToolConfig]
) -> ToolAnswer:
    marked, error = result.is_error is not None, has_failed(result)
    answer = ToolAnswer(_short(result.id), _short(result.name), error)
    # Most APIs name the tool only in the call, so every rule gives its verdict.
    for tool, rule in tool_rules.items():
        if result.name in (None, tool):
            verdict = rule.verdict(content.encode(errors="replace"))
            if verdict and not error:
                answer.error_if += (tool,)
            elif error and (verdict is False or not (verdict or marked or rule.read_text)):
                answer.ok_if += (tool,)
    return answer


def _short(name: str | None) -> str:
    if not name:
        return ""
    # Gateways pack whole signatures into ids.
    if len(name) > _LONGEST_NAME or not name.isascii():
        return name[:_LONGEST_NAME].encode(errors="replace").decode()
    return name
