"""Messages as sets of hashed words, and many of them as flat arrays."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from modeltap.references import excerpt
from modeltap_collector import words

Ints = NDArray[np.intp]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint32]

_LONGEST_WORD = 24
# `words.fold` puts two spaces between the characters of a script that has none of its own.
_TOKEN = re.compile(r"(?<= )[^\x00-\x7f](?:  [^\x00-\x7f](?= ))+|[a-z0-9\x80-\U0010ffff]+")
_HAS_DIGIT = re.compile(r"\d").search


def words_of(text: str) -> list[str]:
    """The distinct words, less numbers and ids. Without spaces, each pair of characters is one."""
    found: list[str] = []
    for token in _TOKEN.findall(words.fold(excerpt(text))):
        if " " in token:
            run = token.replace(" ", "")
            found += [run[start : start + 2] for start in range(len(run) - 1)]
        elif len(token) <= _LONGEST_WORD and not _HAS_DIGIT(token):
            found.append(token)
    return list(dict.fromkeys(found))


def term_of(word: str) -> int:
    """Forms that differ only in a plural's or a long word's ending are one term."""
    stem = word[:-1] if len(word) > 3 and word[-1] == "s" else word
    return crc32(stem[:6].encode())


def packed(message_words: Sequence[str]) -> bytes:
    return np.array(sorted(set(map(term_of, message_words))), "<u4").tobytes()


@dataclass(frozen=True)
class Bags:
    """One entry for each term of each message, in the order of the messages."""

    size: int  # the number of messages
    message: Ints
    term: Ints  # a position in `vocabulary`
    vocabulary: Hashes  # sorted

    @classmethod
    def of(cls, messages: Sequence[bytes]) -> "Bags":
        vocabulary, term = np.unique(np.frombuffer(b"".join(messages), "<u4"), return_inverse=True)
        lengths = np.fromiter(map(len, messages), np.intp, len(messages)) // 4
        return cls(len(messages), np.repeat(np.arange(len(messages)), lengths), term, vocabulary)

    def counts(self, among: Flags | None = None) -> Ints:
        """How many messages hold each term."""
        terms = self.term if among is None else self.term[among[self.message]]
        return np.bincount(terms, minlength=len(self.vocabulary))

    def holding(self, terms: Ints) -> Flags:
        """Which messages hold any of these terms."""
        return np.bincount(self.message[np.isin(self.term, terms)], minlength=self.size) > 0

    def unit_weights(self) -> Floats:
        """TF-IDF for each entry, scaled so that every message has length 1."""
        weights = np.log((1 + self.size) / self.counts())[self.term]
        lengths = np.sqrt(np.bincount(self.message, weights**2, self.size))
        return weights / lengths[self.message]
