"""Text as words, so that letter case, spacing and punctuation do not count."""

import re
from functools import lru_cache

from modeltap.checks.subject import plain

_LONGEST_SHORT_ANSWER = 8  # words
_WORD = re.compile(r"[\u0e00-\U0010ffff](?<=\w)|[^\W_\u0e00-\U0010ffff]+(?:(?<=\d)[.,]\d+)*")


@lru_cache(maxsize=256)
def words(text: str) -> tuple[str, ...]:
    """Scripts that put no spaces between words go by characters."""
    return tuple(_WORD.findall(plain(text).casefold()))


def is_short(expected: str) -> bool:
    """An answer must hold a short expected one word for word. A longer one is only an example."""
    return len(words(expected)) <= _LONGEST_SHORT_ANSWER


def holds(said: tuple[str, ...], phrase: tuple[str, ...]) -> bool:
    return f" {' '.join(phrase)} " in f" {' '.join(said)} "
