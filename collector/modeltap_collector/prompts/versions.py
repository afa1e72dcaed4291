"""A prompt version, as it is stored and as the deriver holds it."""

from collections import deque
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from modeltap_collector.prompts.alignment import sentences, shared_length
from modeltap_collector.prompts.templates import PASSAGE, VALUE, Template, without_shapes

# "text": found in the prompt. "caller": named by a header. "hash": the app keeps no content.
Source = Literal["text", "caller", "hash"]

# A word that so many users or conversations have all been sent is not one of their names.
SETTLED_VOICES = 12
_RUN = 30  # prompts in a row; a popular passage is seldom retrieved first so often
_EDGE_CHARS = 1000


class VersionRow(Struct, kw_only=True):
    app: str
    id: str
    source: Source
    template: str = ""
    parent: str = ""
    merged_into: str = ""
    first_seen: datetime
    last_seen: datetime
    voices: list[int] = []
    forgotten: int = 0


ROW_COLUMNS = ", ".join(VersionRow.__struct_fields__)


class Use(NamedTuple):
    """One call's use of a prompt."""

    instructions: int  # the hash of its exact text
    at: datetime
    voice: int  # the user or conversation


class _Filled(NamedTuple):
    use: Use
    heads: list[str]
    tails: list[str]  # backwards


class Version:
    def __init__(self, row: VersionRow) -> None:
        self.row = row
        self.retemplate(row.template)

    @property
    def settled(self) -> bool:
        return len(self.row.voices) >= SETTLED_VOICES

    @property
    def run(self) -> list[Use]:
        """The uses of its latest distinct prompts."""
        return [filled.use for filled in self._run]

    def retemplate(self, text: str) -> None:
        self.row.template, self.template = text, Template(text)
        self.pieces = pieces_of(text)
        # A guess from a few prompts: its marks may cover words that never vary.
        self.is_draft = not self.settled
        self._run: deque[_Filled] = deque(maxlen=_RUN)

    def narrowed(self, use: Use, fillings: list[str]) -> str | None:
        """The template, with the words that have lately stood at the edge of every filling.

        A sentence added right beside a mark would otherwise pass for part of the filling.
        """
        if not fillings or any(use.voice == filled.use.voice for filled in self._run):
            return None
        heads = [filling[:_EDGE_CHARS] for filling in fillings]
        self._run.append(_Filled(use, heads, [each[: -_EDGE_CHARS - 1 : -1] for each in fillings]))
        if len(self._run) < _RUN:
            return None
        text = self.template.fixed[0]
        for n, mark in enumerate(self.template.marks):
            text += self._with_edges(n, mark) + self.template.fixed[n + 1]
        if text != self.template.text:
            return text
        self.is_draft = False
        return None

    def _with_edges(self, n: int, mark: str) -> str:
        first, last = self._run[0], self._run[-1]
        if first.heads[n][:3] != last.heads[n][:3] and first.tails[n][:3] != last.tails[n][:3]:
            return mark
        heads = [filled.heads[n] for filled in self._run]
        if len(set(heads)) == 1 and len(heads[0]) < _EDGE_CHARS:
            return mark  # the same filling for a while, as a date is
        head = _shared_words(heads)
        tail = _shared_words([filled.tails[n] for filled in self._run])[::-1]
        return _if_wording(head, mark) + mark + _if_wording(tail, mark)


def pieces_of(template: str) -> set[str]:
    """What shows cheaply that two templates may be related: its sentences and their ends."""
    parts = [part for sentence in sentences(template) if len(part := sentence.strip()) > 3]
    return {piece for part in parts for piece in (part, part[:12], part[-12:])}


def _shared_words(texts: list[str]) -> str:
    """The whole words that all of the texts start with."""
    text = min(texts)
    end = shared_length(text, max(texts))
    while end and text[end - 1].isalnum() and text[end - 1] < "\u0e00":
        end -= 1
    return text[:end]


def _if_wording(edge: str, mark: str) -> str:
    template = without_shapes(edge)
    if mark == VALUE and (VALUE in template or any(map(str.isdigit, edge))):
        return ""
    letters = sum(map(str.isalpha, template))
    return template if letters >= (8 if mark == PASSAGE else 4) else ""
