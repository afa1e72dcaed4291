"""The parts of a conversation as bounded text."""

import re
from textwrap import indent
from typing import Any, Literal

import msgspec
from msgspec import Struct

from modeltap import figures
from modeltap.messages import Media, Other, Part, Reasoning, Text, ToolCall, ToolResult
from modeltap.transcript import Item, Place
from modeltap.turns.tool_errors import has_failed

_PROSE_CHARS, _DATA_CHARS = 4000, 1000
_EXCERPT_MARGIN = 120
_LONGEST_INDENTED = 20_000  # indentation grows with depth as well as with length
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}+={0,2}")


class Piece(Struct, kw_only=True, omit_defaults=True):
    """One part of a message."""

    kind: Literal["text", "reasoning", "tool_call", "tool_result", "media", "other"]
    text: str
    name: str | None = None  # of a tool, or of a kind of block that modeltap does not know
    tool_call_id: str | None = None
    failed: bool = False  # a result that is an error, or malformed arguments
    results: list["Piece"] = []
    # Where `text` is only the start: the whole length, and the route that gives all of it.
    length: int | None = None
    whole: str | None = None
    excerpt: str | None = None  # around a match of `q` that lies beyond the start


def piece_of(item: Item, words: re.Pattern[str] | None) -> Piece:
    piece = whole_piece(item.part)
    piece.results = [piece_of(result, words) for result in item.results]
    text, limit = piece.text, _PROSE_CHARS if piece.kind == "text" else _DATA_CHARS
    if len(text) > limit:
        piece.text, piece.length, piece.whole = text[:limit], len(text), _route(item.place)
        if words and (match := words.search(text)) and match.end() > limit:
            start = max(match.start() - _EXCERPT_MARGIN, 0)
            piece.excerpt = text[start : match.end() + _EXCERPT_MARGIN]
    return piece


def whole_piece(part: Part) -> Piece:
    match part:
        case Text():
            return Piece(kind="text", text=part.content)
        case Reasoning():
            return Piece(kind="reasoning", text=part.content)
        case ToolCall():
            text, failed = _as_text(part.arguments), part.malformed
            return Piece(
                kind="tool_call", text=text, name=part.name, tool_call_id=part.id, failed=failed
            )
        case ToolResult():
            text, failed = _as_text(part.response), has_failed(part)
            return Piece(
                kind="tool_result", text=text, name=part.name, tool_call_id=part.id, failed=failed
            )
        case Media():
            facts = (part.media_type, part.size and figures.size(part.size), part.uri)
            return Piece(kind="media", text=" · ".join(fact for fact in facts if fact))
        case Other():
            return Piece(kind="other", text=without_base64(_as_text(part.value)), name=part.kind)


def without_base64(text: str) -> str:
    return _BASE64.sub(lambda run: f"[base64, {figures.size(len(run[0]) * 3 / 4)}]", text)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and any("\n" in v for v in value.values() if isinstance(v, str)):
        # Such as a file that an agent writes, which JSON would put on one line.
        return "\n".join(f"{name}: {_as_field(each)}" for name, each in value.items())
    return _as_json(value)


def _as_field(value: Any) -> str:
    return (
        f"\n{indent(value, '  ')}" if isinstance(value, str) and "\n" in value else _as_json(value)
    )


def _as_json(value: Any) -> str:
    encoded = msgspec.json.encode(value)
    spaces = 2 if 80 < len(encoded) < _LONGEST_INDENTED else 0
    return without_base64(msgspec.json.format(encoded, indent=spaces).decode())


def _route(place: Place) -> str:
    return f"/api/calls/{place.span_id}/pieces/{place.hash}/{place.position}"
