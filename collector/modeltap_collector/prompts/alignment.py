"""Lines two templates up: first by sentence, then by word inside sentences that are alike."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from modeltap_collector.prompts.templates import PASSAGE, VALUE, mark_for

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_SENTENCE = re.compile(
    r"[^\n]+?(?:(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!Mrs)[.!?](?= )|[。！？]|$)|\n", re.MULTILINE
)
_TOKEN = re.compile(rf"(?:(?![{_UNSPACED}])\w)+| +|.", re.DOTALL)
_MARKUP = re.compile(r"</?\w+(?: \w+=)?")
_WORD = re.compile(r"[^\W\d_]\w*")
_LINE_START = re.compile(r"(?:^|\n|[.!?] )[\W\d]*$")
_ALIKE = 0.5
# Matching takes time with the square of these. Past them, a stretch differs as a whole.
_MOST_ITEMS = 1500
_MOST_PAIRS = 400


class Stretch(NamedTuple):
    old: str
    new: str

    @property
    def differs(self) -> bool:
        return self.old != self.new

    @property
    def fits(self) -> bool:
        """Whether one side is a mark that the other side could fill."""
        return any(
            mark.strip() == PASSAGE or (mark.strip() == VALUE and mark_for(other) == VALUE)
            for mark, other in (self, self[::-1])
        )


def sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text)


def align(old: str, new: str) -> list[Stretch]:
    """Stretches that are the same and that differ, in turn. Each side joins up to its text."""
    found: list[Stretch] = []
    for was, now in _blocks(sentences(old), sentences(new)):
        found += [Stretch("".join(was), "".join(now))] if was == now else _by_sentence(was, now)
    found = _joined(found)
    # A space or a comma that two changes have between them is chance.
    runs: list[Stretch] = []
    for n, stretch in enumerate(found):
        is_glue = 0 < n < len(found) - 1 and not stretch.differs and not stretch.old.strip(" ,")
        if runs and runs[-1].differs and (stretch.differs or is_glue):
            runs[-1] = Stretch(runs[-1].old + stretch.old, runs[-1].new + stretch.new)
        else:
            runs.append(stretch)
    return runs


def looks_filled(stretch: Stretch, before: str) -> bool:
    """Whether the difference lies in names and ids, with no ordinary word."""
    sides = [_WORD.findall(_MARKUP.sub("", side)) for side in stretch]
    is_marked = any(mark in side for mark in (VALUE, PASSAGE) for side in stretch)
    if not is_marked and not all(sides):
        return False
    if not is_marked and _LINE_START.search(before[-12:]):
        return False  # any word has a capital there
    return all(
        _is_name(word) or (0 < n < len(side) - 1 and len(word) <= 3)  # as in "Grace van Dam"
        for side in sides
        for n, word in enumerate(side)
    )


def _is_name(word: str) -> bool:
    return (word[0].isupper() and not word[1:].isupper()) or not word.isalpha()


def _blocks(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    head = shared_length(old, new)
    tail = shared_length(old[head:][::-1], new[head:][::-1])
    was, now = old[head : len(old) - tail], new[head : len(new) - tail]
    yield old[:head], new[:head]
    if max(len(was), len(now)) > _MOST_ITEMS:
        yield was, now
    else:
        matcher = SequenceMatcher(str.isspace, was, now, autojunk=len(now) > 300)
        yield from ((was[i:j], now[k:m]) for _, i, j, k, m in matcher.get_opcodes())
    yield old[len(old) - tail :], new[len(new) - tail :]


def shared_length(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((n for n, (was, now) in pairs if was != now), min(len(old), len(new)))


def _by_sentence(old: list[str], new: list[str]) -> Iterator[Stretch]:
    """Pair the sentences that are alike, in order. Words that others share are chance."""
    old_words, new_words = ([_solid_tokens(each) for each in side] for side in (old, new))
    i = k = 0
    for j, was in enumerate(old_words):
        # In a long stretch, only the sentences at its two ends can be told from a passage's.
        is_short = len(old) * len(new) <= _MOST_PAIRS
        places = range(k, len(new)) if is_short else {j, len(new) - len(old) + j}
        scores = [(_likeness(was, new_words[m]), -m) for m in places if k <= m < len(new)]
        likeness, place = max(scores, default=(0, 0))
        if likeness >= _ALIKE:
            yield Stretch("".join(old[i:j]), "".join(new[k:-place]))
            yield from _by_word(old[j], new[-place])
            i, k = j + 1, 1 - place
    yield Stretch("".join(old[i:]), "".join(new[k:]))


def _solid_tokens(sentence: str) -> list[str]:
    return [token for token in _TOKEN.findall(sentence) if token[0].isalnum() or token == ":"]


def _likeness(old: list[str], new: list[str]) -> float:
    """A shared opening such as "Context:" or "The user is" pairs sentences of any length."""
    if not (old and new):
        return 0
    head = shared_length(old, new)
    opens_alike = head >= 4 or ":" in old[:head] or head == len(old) >= 2
    share = 2 * len(set(old) & set(new)) / (len(set(old)) + len(set(new)))
    return max(share, _ALIKE * opens_alike)


def _by_word(old: str, new: str) -> Iterator[Stretch]:
    for was, now in _blocks(_TOKEN.findall(old), _TOKEN.findall(new)):
        yield Stretch("".join(was), "".join(now))


def _joined(stretches: list[Stretch]) -> list[Stretch]:
    groups = groupby((each for each in stretches if any(each)), lambda each: each.differs)
    return [Stretch(*map("".join, zip(*group, strict=True))) for _, group in groups]
