"""Text as words, so that letter case, spacing and punctuation do not count. Signs do."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from modeltap.checks.subject import plain

_LONGEST_SHORT_ANSWER = 8  # words
_SPACED = r"[^\W_\u0e00-\U0010ffff]"  # a letter or digit of a script that puts spaces between words
_WORD = (
    r"[\u0e00-\U0010ffff](?<=\w)"
    r"|(?:[a-z]|ab)(?:\+\+|[+#-](?![\w-]))"  # C++, a grade or a blood type
    rf"|(?:(?<!{_SPACED})(?<![_%)-])-(?=\d))?{_SPACED}+(?:(?<=\d)[.,]\d+)*"  # -5, but not 1-5
)
_CURRENCY_AFTER_SIGN = re.compile(r"(?<=-)[$€£¥](?=[\d.])")
_BARE_POINT = re.compile(r"(?<![\w.)])\.(?=\d)")
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})++(?!,?\d)")
_SEPARATOR = re.compile(r"(?<=\w)[\s_.,-]+(?=\w)|(?<=\w)\.$")


@lru_cache(maxsize=256)
def words(text: str, symbols: str = "") -> tuple[str, ...]:
    """Scripts that put no spaces between words go by characters. Each of `symbols` is a word."""
    text = _BARE_POINT.sub("0.", _CURRENCY_AFTER_SIGN.sub("", plain(text).casefold()))
    text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    return tuple(re.findall("|".join((_WORD, *map(re.escape, symbols))), text))


def telling_symbols(labels: Iterable[str]) -> str:
    """Those without which two labels, such as <50 and >50, would be the same words."""
    alike = defaultdict(set)
    for label in labels:
        alike[words(label)].add(_SEPARATOR.sub("", plain(label).casefold().strip()))
    clashing = "".join(label for group in alike.values() if len(group) > 1 for label in group)
    return "".join(sorted(set(re.findall(r"[^\w\s]", clashing))))


def is_short(expected: str) -> bool:
    """An answer must hold a short expected one word for word. A longer one is only an example."""
    return len(words(expected)) <= _LONGEST_SHORT_ANSWER


def holds(said: tuple[str, ...], phrase: tuple[str, ...]) -> bool:
    return f" {' '.join(phrase)} " in f" {' '.join(said)} "
