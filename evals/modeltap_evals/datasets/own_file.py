"""Cases from a team's own CSV or JSONL file."""

import hashlib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from modeltap.dialects import Json
from modeltap.dialects.openai_chat import CHAT
from modeltap.privacy import personal_data
from modeltap.tables import Row, read_table
from modeltap_evals.case import TERM_LISTS, Case, Provenance, encode_case
from modeltap_evals.datasets.masking import mask_case
from modeltap_evals.datasets.survey import has_expectations

_INPUTS = ("input", "question", "query", "prompt", "text", "message", "utterance", "user_input")
_TEXTS = {
    "id": ("id", "case_id"),
    "conversation_id": ("conversation_id",),
    "app": ("app",),
    "category": ("category", "topic"),
    "label": ("label", "intent", "class", "expected_label", "expected_tool"),
    "expected": ("expected", "expected_output", "expected_answer", "answer", "ideal", "reference"),
    "system": ("system", "system_prompt"),
    "tone_notes": ("tone_notes", "tone"),
    "notes": ("notes", "note", "comment"),
}
_STRUCTURES = ("messages", "tools", "turns", "checks", "state", "feedback")
_COLUMNS = {
    "input": (*_INPUTS, "user_message", "messages"),
    **_TEXTS,
    **{name: (name,) for name in (*TERM_LISTS, *_STRUCTURES, "split", "expected_from")},
}
_SPLITS = {"training": "train", "val": "validation", "valid": "validation", "dev": "validation"}
_BY_WORDING = re.compile(r"([0-9a-f]{12})(?:-\d+)?")


@dataclass
class OwnFile:
    cases: list[Case] = field(default_factory=list)
    repeats: int = 0  # rows that were the same as an earlier one
    unmasked: int = 0  # rows that expect an address or number which their input lacks
    unused_columns: list[str] = field(default_factory=list)


class RowIds:
    """Names rows that have no id by all that the model is given, and numbers those alike."""

    def __init__(self) -> None:
        self._given = Counter[str]()

    def give(self, wording: str, case: Case) -> str:
        setting = (case.system, case.tools, case.state)
        name = wording if setting == (None, [], None) else _digest(wording, *setting)
        self._given[name] += 1
        return f"{name}-{self._given[name]}".removesuffix("-1")

    def of_stored(self, case: Case) -> str:
        """The id that its row would get. Before 0.3.0, ids came from the wording alone."""
        found = _BY_WORDING.fullmatch(case.id)
        return self.give(found[1], case) if found else case.id


def read_provenance(text: str) -> Provenance:
    """From "person", "checked", "checked:MODEL" or a model's name."""
    word, _, model = (part.strip() for part in text.partition(":"))
    if word.lower() in ("person", "human"):
        return Provenance(by="person")
    if word.lower() in ("checked", "model"):
        by_model = word.lower() == "model"
        return Provenance(by="model" if by_model else "checked", model=model or None)
    return Provenance(by="model", model=text.strip())


def read_own_file(path: Path, *, expected_from: str = "person", mask: bool = True) -> OwnFile:
    """`expected_from` holds for the rows that have expectations, and do not say."""
    found = OwnFile()
    rows = read_table(path, _COLUMNS, optional=_COLUMNS.keys() - {"input"})
    seen: set[bytes] = set()
    lines: dict[str, int] = {}
    renamed: dict[str, str] = {}
    ids = RowIds()
    unused: dict[str, None] = {}
    for row in rows:
        case = _case(row)
        if "version" not in row.fields:
            unused |= dict.fromkeys(_unused(row))
        if not case.expected_from and any(map(has_expectations, (case, *case.turns))):
            case.expected_from = read_provenance(expected_from)
        if mask and not case.masked:
            try:
                found.unmasked += mask_case(case) > 0 and not case.is_recorded
            except RecursionError:
                raise row.error("the row is nested too deeply") from None
        if (whole := encode_case(case)) in seen:
            found.repeats += 1
            continue
        seen.add(whole)
        # From the content, so that adding the file again finds its cases, edited or not.
        wording = _digest(case.input, case.messages)
        if mask and personal_data.find(case.id):
            case.id = ""
        if mask and personal_data.find(given := case.conversation_id or ""):
            case.conversation_id = renamed.setdefault(given, wording)
        case.conversation_id = case.conversation_id or wording
        case.id = case.id or ids.give(wording, case)
        if (first := lines.setdefault(case.id, row.line)) != row.line:
            raise row.error(f"line {first} has the id {case.id} too")
        found.cases.append(case)
    for name in ("label", "category"):
        _spell_alike(found.cases, name)
    found.unused_columns = list(unused)
    return found


def _digest(*values: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:12]


def _case(row: Row) -> Case:
    is_ours = isinstance(row.fields.get("version"), int) and "id" in row.fields
    try:
        case = msgspec.convert(row.fields if is_ours else _fields(row), Case)
    except msgspec.ValidationError as error:
        raise row.error(str(error).replace("`$.", "`")) from None
    if case.messages and not case.is_recorded:
        if not all(isinstance(item, dict) and "role" in item for item in case.messages):
            raise row.error("each message needs a role and a content")
        asked = [each for each in map(CHAT.read_message, case.messages) if each.role == "user"]
        if not asked:
            raise row.error("the list of messages has none with the role user")
        case.input = asked[0].own_words
    elif not (case.input.strip() or case.is_recorded):
        raise row.error("the input is empty")
    return case


def _fields(row: Row) -> Json:
    fields: Json = {name: row.text(name).strip() for name in _TEXTS if name in row.values}
    fields |= {name: _phrases(row, name) for name in TERM_LISTS if name in row.values}
    fields |= {name: _structure(row, name) for name in _STRUCTURES if name in row.values}
    if isinstance(given := row.values.get("input"), list):
        fields.setdefault("messages", given)
    elif "messages" not in fields:
        fields["input"] = row.text("input").strip()
    if split := row.text("split").strip().lower():
        fields["split"] = _SPLITS.get(split, split)
    source = row.values.get("expected_from")
    if isinstance(source, str):
        source = msgspec.to_builtins(read_provenance(source))
    return fields | {"expected_from": source}


def _structure(row: Row, name: str) -> Any:
    """A spreadsheet's cell holds JSON as text."""
    value = row.values[name]
    if not (isinstance(value, str) and value.startswith(("[", "{"))):
        return value
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError) as error:
        raise row.error(f"{name} is not valid JSON ({error})") from None


def _phrases(row: Row, name: str) -> Any:
    value = row.values[name]
    if isinstance(value, list) or re.match(r'\[\s*["\[\]]', str(value)):
        return _structure(row, name)
    return [phrase for part in re.split(r"[;|\n]", row.text(name)) if (phrase := part.strip())]


def _unused(row: Row) -> list[str]:
    """A row's values are the very objects of those of its fields that were taken."""
    used = {id(value) for value in row.values.values()}
    return [name for name, cell in row.fields.items() if cell and id(cell) not in used]


def _spell_alike(cases: list[Case], name: str) -> None:
    """Billing and billing are one class, under the commoner spelling."""
    spellings = Counter(value for case in cases if (value := getattr(case, name)))
    usual = {_plain(value): value for value, _ in reversed(spellings.most_common())}
    for case in cases:
        if value := getattr(case, name):
            setattr(case, name, usual[_plain(value)])


def _plain(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().removesuffix(".")
