"""Reads what the judge answered. Its wrapping may vary; its content must be a verdict."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import msgspec

from modeltap_evals.judge.criteria import Criterion
from modeltap_evals.judge.model import Answer

_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_ELLIPSIS = re.compile(r"\.{3}|…")
_NUMBER = re.compile(r"\d{1,3}(\.\d+)?", re.ASCII)
_LONGEST_REASON = 400
MISQUOTED = "(The judge's quote is not in the text.)"


class Junk(Exception):
    """An answer that is no verdict. The message says why, as a sentence."""


class Source:
    """The text that a quote must come from."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._text = "\n".join(texts)
        self._words: str | None = None

    def holds(self, quote: str) -> bool:
        """Letter case, spacing and punctuation may differ, and "..." may stand for a gap."""
        if quote in self._text:
            return True
        if self._words is None:
            self._words = _words(self._text)
        position = 0
        pieces = [words for piece in _ELLIPSIS.split(quote) if (words := _words(piece))]
        for piece in pieces:
            position = self._words.find(piece, position)
            if position < 0:
                return False
            position += len(piece)
        return bool(pieces)


def read_object(answer: Answer) -> dict[str, Any]:
    """The one JSON object in the answer, which may be fenced or have a sentence around it."""
    if answer.ending == "truncated":
        raise Junk("The judge's answer was cut off; raise judge.max_output_tokens.")
    if answer.ending == "refused":
        raise Junk("The judge declined to answer.")
    text = _THINKING.sub("", answer.text)
    # From the first brace to the last, so an object quoted beside the verdict spoils both.
    try:
        found = msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1], type=dict[str, Any])
    except (ValueError, RecursionError):
        raise Junk("The judge's answer is not a JSON object.") from None
    return {key.strip().lower(): value for key, value in found.items()}


def read_grade(given: Any, criterion: Criterion, source: Source) -> tuple[float | None, str]:
    """The score with its evidence; no score where the criterion does not apply."""
    if not isinstance(given, dict):
        raise Junk("The judge gave no verdict on this.")
    applies = str(given.get("applies", True)).lower()
    if applies == "false":
        return None, f"Does not apply. {_line(given.get('reason'))}".strip()
    score = given.get("score")
    if isinstance(score, str) and _NUMBER.fullmatch(score.strip()):
        score = float(score)
    # A fraction, such as 0.9, is on some other scale.
    if applies != "true" or isinstance(score, bool) or not isinstance(score, int | float):
        raise Junk("The judge's verdict has no score.")
    if not criterion.lowest <= score <= criterion.highest or 0 < score < 1:
        raise Junk(f"The judge's score is not from {criterion.lowest} to {criterion.highest}.")
    return float(score), read_evidence(given, source)


def read_evidence(given: dict[str, Any], source: Source) -> str:
    quote, reason = given.get("quote") or "", _line(given.get("reason"))
    if not isinstance(quote, str) or not (reason or quote.strip()):
        raise Junk("The judge gave no evidence.")
    if not quote.strip(" \n\"'"):
        return reason
    if source.holds(quote):
        return f"{reason} “{_line(quote)}”".strip()
    if not reason:
        raise Junk("The judge quoted words that are not in the text, and gave no reason.")
    # Good judges paraphrase now and then. Calibration exposes one that does so often.
    return f"{reason} {MISQUOTED}"


def _line(value: Any) -> str:
    text = " ".join(value.split()) if isinstance(value, str) else ""
    return text if len(text) <= _LONGEST_REASON else text[: _LONGEST_REASON - 1] + "…"


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())
