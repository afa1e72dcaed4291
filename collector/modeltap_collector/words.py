"""Word search: the same folding for stored text and for a query."""

import functools
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from modeltap.messages import Message, Other, Reasoning, Text, ToolCall, ToolResult

MAX_CHARS = 8_000_000
# Written as a repeat of one class after its first character, which `re` scans for fastest.
_NON_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")
_TOKEN = re.compile(r"[a-z0-9\x80-\U0010ffff]+")
# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul,
# whose particles attach to the word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003ffff"
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_UNSPACED_PHRASE = re.compile(f"[{_UNSPACED}](?:  [{_UNSPACED}])+")
_LONGEST_BLOB_FREE = 200


def fold(text: str) -> str:
    """Lower case, with a space at every break between words that the index cannot see itself."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text)  # as a whole: an accent may follow an ASCII letter
    return _NON_ASCII.sub(_fold_run, text).encode(errors="replace").lower().decode()


def query_terms(query: str) -> tuple[list[str], list[str]]:
    """The tokens that a match must have, and the runs of them that must be adjacent."""
    folded = fold(query)
    return list(dict.fromkeys(_TOKEN.findall(folded))), _UNSPACED_PHRASE.findall(folded)


def texts(message: Message) -> Iterator[str]:
    for part in message.parts:
        if isinstance(part, Text | Reasoning):
            yield part.content
        elif isinstance(part, ToolResult):
            yield from [part.response] if isinstance(part.response, str) else _leaves(part.response)
        elif isinstance(part, ToolCall):
            yield part.name
            yield from _leaves(part.arguments)
        elif isinstance(part, Other):
            yield from _leaves(part.value)


def _fold_run(run: re.Match[str]) -> str:
    return "".join(map(_fold_character, run[0].casefold()))


@functools.lru_cache(maxsize=1 << 14)
def _fold_character(character: str) -> str:
    if _UNSPACED_CHARACTER.match(character):
        return f" {character} "
    return character if unicodedata.category(character)[0] in "LMN" else " "


def _leaves(value: Any) -> Iterator[str]:
    """The strings and numbers in a JSON value, less blobs such as base64 and signatures."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, str):
            head = item[:_LONGEST_BLOB_FREE]
            if len(item) <= _LONGEST_BLOB_FREE or " " in head or "\n" in head or not head.isascii():
                yield item
        elif isinstance(item, int | float) and not isinstance(item, bool):
            yield str(item)
