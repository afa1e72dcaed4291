"""Tells from a reply's words, with no model call, whether it declines the request.

Being unwilling is a refusal; lacking a fact, a tool or a detail is not. A model that declines
does so at once, so only the opening is read.
"""

import functools
import re

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from modeltap.turns.refusal_phrases import EXCUSES, RULES

OPENING_LENGTH = 500
_LONGEST_THINKING = 1 << 17

_ANCHORED = [(anchor, rule) for anchors, rule in RULES.items() for anchor in anchors.split("|")]
_compiled = functools.cache(re.compile)  # on first use: all at once would delay every start
_find_anchors = BytesAhoCorasick(
    [anchor.encode() for anchor, _ in _ANCHORED], matchkind=MatchKind.LeftmostLongest
).find_matches_as_indexes
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。！？]")
_CONCESSION = re.compile(r"\b(?:while|although|though|if|when|since|until|unless|why) (?:i ?)?$")
_GERMAN_QUOTATION = re.compile("„[^„“”]*[“”]")
_JSON_VALUE = re.compile(r'"\w*"\s*:\s*"')


def declines(text: str) -> bool:
    opening = _opening(text).encode(errors="replace")
    for index, offset, _ in _find_anchors(opening):
        before, rest = opening[:offset].decode(), opening[offset:].decode()
        found = _compiled(_ANCHORED[index][1]).match(before + rest, len(before))
        if found and not _is_excused(before, rest) and not _is_quoted(before):
            return True
    return False


def _opening(text: str) -> str:
    start = 0
    if text.startswith("<think>"):  # some servers leave reasoning in the reply
        end = text.find("</think>", 0, _LONGEST_THINKING)
        if end < 0:
            return ""
        start = end + len("</think>")
    return text[start : start + OPENING_LENGTH].lower().replace("’", "'").replace("*", "")


def _is_excused(before: str, rest: str) -> bool:
    """Whether the sentence is a caveat, or says what the model needs in order to go on."""
    sentence = _SENTENCE_END.split(before)[-1] + _SENTENCE_END.split(rest, maxsplit=1)[0]
    return bool(_CONCESSION.search(before[-16:]) or _compiled(EXCUSES).search(sentence))


def _is_quoted(before: str) -> bool:
    """Whether these are somebody else's words, as in a story, a translation or code."""
    if before.lstrip().startswith("{"):
        before = _JSON_VALUE.split(before)[-1]  # a structured reply speaks in its values
    before = _GERMAN_QUOTATION.sub("", before)  # its closing mark is English's opening one
    return (
        before.count('"') % 2 == 1
        or before.count("```") % 2 == 1
        or before.rpartition("\n")[2].startswith(">")
        or any(
            before.count(left) > before.count(right) for left, right in ("“”", "«»", "「」", "„“")
        )
    )
