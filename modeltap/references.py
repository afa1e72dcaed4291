"""Reads a reference set: the inputs of an eval set or a dataset, to compare traffic with."""

import random
from pathlib import Path
from typing import Any

from modeltap.errors import ModeltapError
from modeltap.tables import Row, parse_table, read_text

MAX_INPUTS = 10_000
_END_CHARS = 240
_HEADINGS = ("input", "question", "query", "text", "message", "prompt", "utterance", "messages")
_COLUMNS = {"input": [*_HEADINGS, "user_input", "user_message", "inputs", "questions"]}
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json")


def read_reference(path: Path) -> list[str]:
    """The inputs of a table, or the lines of any other file. A large set is sampled."""
    text = read_text(path)
    first_line = text.lstrip().partition("\n")[0]
    if path.suffix.lower() in _TABLE_SUFFIXES or first_line.startswith('{"') or "\t" in first_line:
        given = [_input_of(row) for row in parse_table(text, str(path), _COLUMNS)]
    else:
        given = text.split("\n")
    inputs = [short for each in given if (short := excerpt(each))]
    if not inputs:
        raise ModeltapError(f"{path} holds no inputs.")
    return inputs if len(inputs) <= MAX_INPUTS else random.Random(0).sample(inputs, MAX_INPUTS)


def excerpt(text: str) -> str:
    """A long message says what it wants at its start or its end; pasted material lies between."""
    text = text.strip()
    if len(text) <= 2 * _END_CHARS + 3:
        return text
    return f"{text[:_END_CHARS]} … {text[-_END_CHARS:]}"


def _input_of(row: Row) -> str:
    """Eval sets often give a chat's messages in place of a string."""
    value = row.values.get("input")
    if not isinstance(value, list):
        return row.text("input")
    for message in value:
        if isinstance(message, dict) and message.get("role") == "user":
            return _text_of(message.get("content"))
    raise row.error("the list of messages has none with the role user")


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        texts = [part.get("text") for part in content if isinstance(part, dict)]
        content = next(filter(None, reversed(texts)), "")
    return content if isinstance(content, str) else ""
