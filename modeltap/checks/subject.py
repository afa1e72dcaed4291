"""The call that a check looks at."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from modeltap.checks.asides import asides
from modeltap.dialects import Dialect, Json
from modeltap.dialects.decoding import decode_or_none
from modeltap.messages import Message, Part, Reasoning, Text, ToolCall

# Models write ids with typographic hyphens, Markdown escapes and invisible characters.
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_PLAIN = (
    dict.fromkeys(_INVISIBLE, "")
    | dict.fromkeys("\u2010\u2012\u2013\u2015\u2212", "-")
    | {"\u2018": "'", "\u2019": "'", "\u2014": " - "}
)
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[-_*#.@+])")
# The closing quote is optional, so that no stretch of text is searched twice.
_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
# A run of underscores at either edge of a word, so not those of snake_case.
_EDGE_UNDERSCORES = re.compile(r"_(?:(?<!\w_)_*+|(?<!__)_*+(?!\w))")
_CHOICE_FIELDS = ("choices", "candidates")


@dataclass
class Prompt:
    """The request: its system prompt and history as messages, and each tool's JSON Schema."""

    messages: list[Message] = field(default_factory=list)
    tools: dict[str, Json | None] = field(default_factory=dict)

    @classmethod
    def read(cls, dialect: Dialect, system: Any, history: Iterable[Any], tools: Any) -> "Prompt":
        """From the provider's own JSON values."""
        opening = [] if system is None else [dialect.read_system(system)]
        schemas = {} if tools is None else dialect.tool_schemas(tools)
        items = list(history)
        for item in items:  # Codex offers its tools in an item of the history
            if isinstance(item, dict) and "tools" in item:
                schemas |= dialect.tool_schemas(item["tools"])
        return cls([*opening, *map(dialect.read_message, items)], schemas)


@dataclass
class Subject:
    """A check of your own gets one of these, and may read all that is public in it."""

    choices: Sequence[Message]  # one, unless the request asked for several
    load_prompt: Callable[[], Prompt] = Prompt  # a long history is read only if a check needs it
    outcome: str = "complete"
    allowed_ids: frozenset[str] | None = None
    sent: Sequence[Json] = ()  # the provider's own JSON, which can say more than the choices
    _folded: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def text(self) -> str:
        return self.choices[0].text

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for choice in self.choices for call in choice.tool_calls]

    @property
    def messages(self) -> list[Message]:
        return self.prompt.messages

    @cached_property
    def prompt(self) -> Prompt:
        return self.load_prompt()

    @cached_property
    def request_text(self) -> str:
        return plain("\n".join(text for message in self.messages for text in message.texts()))

    @cached_property
    def answers(self) -> list[str]:
        """The text of each choice. An id can straddle two blocks, as it does around a citation."""
        return [plain(choice.text) for choice in self.choices]

    def output(self, *, reasoning: bool = True) -> str:
        """All that the caller can read in the reply: each choice, tool arguments and thinking."""
        said, thought = self._output
        return f"{said}\n{thought}" if reasoning and thought else said

    def folded(self, text: str) -> str:
        """`fold`, done once for all the checks of this call."""
        return self._folded.get(text) or self._folded.setdefault(text, fold(text))

    @cached_property
    def _output(self) -> tuple[str, str]:
        parts = [part for choice in self.choices for part in choice.parts]
        known = {part.content for part in parts if isinstance(part, Text | Reasoning)}
        for value in self.sent:
            parts += asides(value, known)
        others: list[Part] = [part for part in parts if not isinstance(part, Text | Reasoning)]
        said = (*self.answers, *map(plain, dict.fromkeys(Message("assistant", others).texts())))
        thought = (plain(part.content) for part in parts if isinstance(part, Reasoning))
        return "\n".join(said), "\n".join(thought)


def subject_of(
    dialect: Dialect, reply: Json, load_prompt: Callable[[], Prompt], allowed_ids: str | None
) -> Subject:
    """From a reply in the provider's own JSON, and the text of x-modeltap-allowed-ids."""
    first = dialect.read_reply(reply, {})
    choices = [first.message]
    for name in _CHOICE_FIELDS:
        if isinstance(others := reply.get(name), list):
            choices += [dialect.read_reply(reply | {name: [it]}, {}).message for it in others[1:]]
    return Subject(choices, load_prompt, first.outcome, read_ids(allowed_ids), [reply])


def read_ids(header: str | None) -> frozenset[str] | None:
    return None if header is None else frozenset(plain(item.strip()) for item in header.split(","))


def plain(text: str) -> str:
    """Text as a reader sees it, with one spelling for each character."""
    if "\\" in text:
        text = _MARKDOWN_ESCAPE.sub("", _JSON_STRING.sub(_unescaped, text))
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        for typographic, simple in _PLAIN.items():
            if typographic in text:  # faster than a replacement that finds nothing
                text = text.replace(typographic, simple)
    return text


def fold(text: str) -> str:
    """Plain text without its letter case, asterisks and line breaks."""
    return " ".join(without_asterisks(text).casefold().split())


def without_asterisks(text: str) -> str:
    return text.replace("*", "") if "*" in text else text  # the test is far faster


def unemphasised(text: str) -> str:
    text = without_asterisks(text)
    return _EDGE_UNDERSCORES.sub("", text) if "_" in text else text


def views(text: str) -> Iterator[str]:
    """As written and without emphasis, since the marks may be meant, as in __proto__."""
    yield text
    if (bare := unemphasised(text)) != text:
        yield bare


def _unescaped(literal: re.Match[str]) -> str:
    value = decode_or_none(literal[0])
    return literal[0] if value is None else f'"{value}"'
