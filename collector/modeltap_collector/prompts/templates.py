"""A template is a prompt's text with a mark in place of each filling."""

import re

from modeltap.turns.facts import without_nonce

# Unicode sets these two aside for a program's own use.
VALUE = "\ufdd0"  # part of one sentence: a date, a name, an id
PASSAGE = "\ufdd1"  # any text
MAX_CHARS = 200_000

_LONGEST_VALUE = 120
_MOST_TRIES = 2000
_MARK = re.compile(f"([{VALUE}{PASSAGE}])")
# A short word before a full stop may be a title, as in "Dr. Ada Lee", unless a sentence follows.
_SENTENCE_BREAK = re.compile(
    r"\n|[。！？]|\w{4}[.!?] +\w|\d[.!?] +[^\W\d]+ [^\W\d]"
    r"|\w\w[.!?] +[A-Z]\w*(?: [a-z]{1,3}){0,4} [a-z]{4}"
)
_WEEKDAY = r"""(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun
    |(?:Mon|Diens|Donners|Frei|Sams|Sonn)tag|Mittwoch|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche
    |lunes|martes|miércoles|jueves|viernes|sábado|domingo)"""
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\ ?[AaPp][Mm]\b)?(?:Z|\ ?[+-]\d\d:?\d\d|\ [A-Z]{1,3}T)?"
# What is a filling by its shape alone. A time or a weekday without a date may be opening hours.
_SHAPES = re.compile(
    rf"""(?<![A-Za-z0-9])(?:
        (?:(?:{_CLOCK},?\ (?:on\ )?)?{_WEEKDAY},?\ )?
        (?: \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d{{4}} | \d\d?/\d\d?/\d\d
          | {_MONTH}\ {{1,2}}{_DAY},?\ (?:{_CLOCK}\ )?\d{{4}} | {_MONTH}\ 20\d\d
          | {_DAY}\ (?:of\ |de\ )?[^\W\d]{{3,10}},?\ (?:de\ )?20\d\d
          | \d{{4}}\ ?[年년]\ ?\d\d?\ ?[月월]\ ?\d\d?\ ?[日일]
        )
        (?:(?:T|,?\ (?:at\ )?){_CLOCK})? (?:,?\ ?\(?(?:{_WEEKDAY}\b|星期.|.曜日)\)?)?
      | \d\d?:\d\d:\d\d(?:\.\d+)?
      | [0-9a-fA-F]{{8}}(?:-[0-9a-fA-F]{{4}}){{3}}-[0-9a-fA-F]{{12}}
      | (?=[a-f]{{0,63}}\d)[0-9a-f]{{12,64}}
    )(?![A-Za-z0-9])""",
    re.VERBOSE,
)
_NEIGHBOURING_VALUES = re.compile(rf"{VALUE}(?:[ ,:/-]{{0,3}}{VALUE})+")
# Between passages there may be numbering, tags or a short label, and there may be any number.
_TAG = r"</?\w{1,30}(?: \w{1,30}=)?"
_JOINT = rf"(?:{_TAG}|\w{{1,12}}(?: \d{{1,3}})?:|[^\w{PASSAGE}{VALUE}]|\d){{0,60}}+"
_STRAY_WORD = rf"(?:\w{{1,12}}[^\w{PASSAGE}{VALUE}]{{0,3}})?"
_NEIGHBOURING_PASSAGES = re.compile(f"{PASSAGE}(?:{_JOINT}{_STRAY_WORD}[{PASSAGE}{VALUE}])+")
_REPEATED_LINES = re.compile(rf"^(?=[^\n]*[{VALUE}{PASSAGE}])([^\n]+)(?:\n+\1$)+", re.MULTILINE)


def plain(prompt: str) -> str:
    """The text that templates are matched against."""
    text = without_nonce(prompt).replace("\r\n", "\n").strip()
    if len(text) > MAX_CHARS:
        text = f"{text[: MAX_CHARS // 2]}\n{text[-MAX_CHARS // 2 :]}"
    return text.replace(VALUE, "\ufffd").replace(PASSAGE, "\ufffd")


def without_shapes(text: str) -> str:
    """The template that one prompt alone suggests."""
    return _SHAPES.sub(VALUE, text)


def mark_for(*fillings: str) -> str:
    return VALUE if all(map(_is_value, fillings)) else PASSAGE


def tidy(template: str) -> str:
    """Join marks that are one filling, such as a list of retrieved passages."""
    template = _NEIGHBOURING_VALUES.sub(VALUE, template)
    return _NEIGHBOURING_PASSAGES.sub(PASSAGE, _REPEATED_LINES.sub(PASSAGE, template))


def shown(template: str) -> str:
    return _MARK.sub("{…}", template)


class Template:
    def __init__(self, text: str) -> None:
        self.text = text
        pieces = _MARK.split(text)
        self.fixed, self.marks = pieces[::2], pieces[1::2]
        self.size = len(text) - len(self.marks)

    def fillings(self, prompt: str) -> list[str] | None:
        """What stands in `prompt` for each mark, or None where it is another prompt."""
        fixed, marks = self.fixed, self.marks
        if not marks:
            return [] if prompt == self.text else None
        limit = len(prompt) - len(fixed[-1])
        if len(prompt) < self.size or not prompt.startswith(fixed[0]):
            return None
        if not prompt.endswith(fixed[-1]):
            return None
        spans: list[tuple[int, int]] = []
        start = search_from = len(fixed[0])
        for _ in range(len(marks) + _MOST_TRIES):
            n = len(spans)
            is_last = n == len(marks) - 1
            end = limit if is_last else prompt.find(fixed[n + 1], search_from, limit)
            if end < 0:
                return None
            if marks[n] == PASSAGE or _is_value(prompt[start : min(end, start + 999)]):
                spans.append((start, end))
                if is_last:
                    return [prompt[start:end] for start, end in spans]
                start = search_from = end + len(fixed[n + 1])
            elif spans:  # the filling before may hold the text that was taken to follow it
                start, end = spans.pop()
                search_from = end + 1
            else:
                return None
        return None


def _is_value(text: str) -> bool:
    return len(text) <= _LONGEST_VALUE and PASSAGE not in text and not _SENTENCE_BREAK.search(text)
