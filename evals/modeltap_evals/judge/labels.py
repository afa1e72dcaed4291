"""People's verdicts on replies: from a CSV or JSONL file, or from marks made in the pages."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from modeltap.client import Client, CollectorError
from modeltap.dialects import dialect_named
from modeltap.errors import ModeltapError
from modeltap.messages import Message, Text, text_or_json
from modeltap.scores import JUDGE_PREFIX, MARK
from modeltap.tables import Row, read_table
from modeltap_evals.judge.criteria import OVERALL
from modeltap_evals.judge.recorded import Reply, look_up, read_reply, why_unreadable

MAX_LABELS = 5000
_COLUMNS = {
    "label": ("label", "human label", "human", "verdict", "pass", "passed", "pass/fail", "mark"),
    "reply": ("reply", "output", "response", "answer", "completion", "assistant"),
    "input": ("messages", "input", "question", "user message", "prompt", "request", "user"),
    "system": ("system", "system prompt"),
    "rule": ("rule", "criterion"),
    "model": ("model",),
    "id": ("span id", "trace id", "call id", "id"),
}
_PASS = "pass passed good yes y true t 1 ok okay correct right acceptable 👍 ✓ ✔ ✅"
_FAIL = "fail failed bad no n false f 0 incorrect wrong unacceptable 👎 ✗ ✘ ❌"
_VERDICTS = dict.fromkeys(_PASS.split(), True) | dict.fromkeys(_FAIL.split(), False)


@dataclass(frozen=True)
class Example:
    place: str  # where a person finds it: a line of the file, or a call's id
    reply: Reply
    passes: bool
    rule: str = OVERALL

    @cached_property
    def case(self) -> str:
        """The same for the same conversation and reply, wherever in the file they stand."""
        return _digest((self.reply.history, self.reply.message))

    @cached_property
    def key(self) -> str:
        return _digest((self.case, self.rule, self.passes))


@dataclass
class Labels:
    examples: list[Example] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each with its place and cause

    def add(self, example: Example) -> None:
        if example.reply.outcome in ("complete", "tool_call"):
            self.examples.append(example)
        else:
            cause = f"the judge scores no reply whose outcome is {example.reply.outcome}"
            self.skipped.append(f"{example.place}: {cause}")


def read_labels(path: Path, client: Client | None = None) -> Labels:
    """A row holds the input and the reply, or the id of a recorded call."""
    labels = Labels()
    seen: dict[tuple[str, str], Example] = {}
    for row in read_table(path, _COLUMNS, optional=set(_COLUMNS) - {"label"}, max_rows=MAX_LABELS):
        place = f"line {row.line}"
        if not row.text("label").strip():
            labels.skipped.append(f"{place}: it has no label")
            continue
        rule = re.sub(r"\s+", "-", row.text("rule").strip().lower()).removeprefix(JUDGE_PREFIX)
        example = Example(place, _reply(row, client), _verdict(row), rule or OVERALL)
        if example.passes and not example.reply.message.parts:
            raise row.error(f"it passes, but has no reply in a column named {_names('reply')}")
        first = seen.setdefault((example.case, example.rule), example)
        if first is example:
            labels.add(example)
        elif first.passes != example.passes:
            raise row.error(f"the same reply has the opposite label on {first.place}")
        else:
            labels.skipped.append(f"{place}: it repeats {first.place}")
    if not labels.examples:
        raise ModeltapError(f"{path} has no labelled reply to judge.")
    if not any(example.reply.message.parts for example in labels.examples):
        raise ModeltapError(f"{path} needs replies, in a column named {_names('reply')}.")
    return labels


def read_marks(client: Client, app: str, most: int) -> Labels:
    """The app's newest calls that somebody marked."""
    labels, cursor = Labels(), None
    while len(labels.examples) < most:
        limit = min(most - len(labels.examples), 20)
        wanted = {"app": app, "score": MARK, "limit": limit, "cursor": cursor}
        page = client.get("/api/calls", wanted)
        for call in page["calls"]:
            [mark] = [score["value"] for score in call["scores"] if score["name"] == MARK]
            try:
                if mark is not None:
                    labels.add(Example(call["span_id"], read_reply(call, client), mark > 0))
            except ModeltapError:
                labels.skipped.append(f"{call['span_id']}: its content {why_unreadable(call)}")
        if not (cursor := page["next"]):
            break
    if not labels.examples:
        raise ModeltapError(
            f"No reply of the app {app} is marked: mark some as good or bad in the pages, "
            "or name a file of labels."
        )
    return labels


def _verdict(row: Row) -> bool:
    typed = unicodedata.normalize("NFKC", row.text("label")).strip()
    # Spreadsheets write 1 as 1.0 or 1,00, and emoji carry modifiers.
    word = re.sub(r"(?<=^[01])[.,]0{1,2}$|[.!]$|[\ufe0f\U0001f3fb-\U0001f3ff]", "", typed.lower())
    if word not in _VERDICTS:
        raise row.error(f"the label {typed[:40]!r} is not pass or fail, yes or no, or 1 or 0")
    return _VERDICTS[word]


def _reply(row: Row, client: Client | None) -> Reply:
    if "input" not in row.values:
        return _recorded(row, client)
    history = _history(row)
    if system := row.text("system").strip():
        history.insert(0, Message("system", [Text(system)]))
    if "reply" not in row.values and history[-1].role == "assistant":
        message = history.pop()
    else:
        text = text_or_json(row.values.get("reply", "")).strip()
        message = Message("assistant", [Text(text)] if text else [])
    return Reply(history, message, models=(row.text("model").strip() or None,))


def _history(row: Row) -> list[Message]:
    given: Any = row.values["input"]
    if isinstance(given, str) and re.match(r'\s*\[\s*\{\s*"(role|content)"', given):
        try:
            given = msgspec.json.decode(given)
        except (ValueError, RecursionError) as error:
            raise row.error(f"the messages are not valid JSON ({error})") from None
    if not isinstance(given, list):
        return [Message("user", [Text(row.text("input").strip())])]
    if not given or not all(isinstance(item, dict) and "role" in item for item in given):
        raise row.error("each of the messages needs a role and its content")
    return [dialect_named("openai.chat").read_message(item) for item in given]


def _recorded(row: Row, client: Client | None) -> Reply:
    if "id" not in row.values or "reply" in row.values:
        raise row.error(f"it needs what the user said, in a column named {_names('input')}")
    if client is None:
        raise row.error("a call that is named by its id needs the collector")
    try:
        return read_reply(look_up(client, row.text("id").strip()), client)
    except CollectorError as error:
        if error.status != 404:
            raise
        raise row.error("it has no input, and its id is not that of a recorded call") from None
    except ModeltapError as error:
        raise row.error(str(error).replace("The", "this", 1).rstrip(".")) from None


def _names(column: str) -> str:
    return " or ".join(_COLUMNS[column][:3])


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
