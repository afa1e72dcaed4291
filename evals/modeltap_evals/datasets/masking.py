"""Masks a case's personal data, so that its requests stay valid and it still makes sense."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from modeltap.dialects import Json
from modeltap_evals.case import Case, Expectations
from modeltap_evals.datasets.stand_ins import StandIns
from modeltap_evals.words import is_short

SIGNED_REASONING = "signed_reasoning"
_EXPECTATIONS = Expectations.__struct_fields__
_MATCHED = ("must_mention", "forbidden_references", "must_not_invent", "checks")
_CACHE_KEY = "prompt_cache_key"  # may be a user's id, or as well a product's name
_USER_FIELDS = ("user", "safety_identifier", _CACHE_KEY)
_METADATA_FIELDS = ("metadata", "requestMetadata", "labels")
_NAMES_A_USER = re.compile(r"(?i)(?:\w*_)?(?:user|customer|account)(?:[_-]?(?:id|uuid|name))?")
# Below these keys lies a tool's own data, where an "id" may well be somebody's address.
_PAYLOADS = frozenset(("arguments", "input", "args", "response", "result", "json"))
_PROVIDERS_ID = re.compile(r"(?:\w*_)?id|\w+Id|model")
_SEALED = re.compile(r"(?i)\w*signature|encrypted\w*|redactedContent|data|bytes")
_SHORTEST_SEAL = 20  # longer than any card number
_BASE64 = re.compile(r"(?:data:[\w/.+-]+;base64,)?[A-Za-z0-9+/_=-]++")
_JSON_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|-?\d[\d.eE+-]*+')
_SMALLEST_PERSONAL_NUMBER = 100_000


def mask_case(case: Case, users: Iterable[str] = ()) -> int:
    """In place. Counts the contacts that answers are searched for and the conversation lacks.

    No model could say their stand-ins, so a written case keeps them: they are mostly the company's
    own. In a recorded case they may as well be the customer's, and are masked.
    `users` are end users' ids that the case's own requests may not name as such.
    """
    stand_ins = StandIns()
    for user in users:
        stand_ins.user(user)
    named = [
        (fields, key, stand_ins.user(fields[key], in_text=key != _CACHE_KEY))
        for fields, key in _user_fields(case)
    ]
    # Content comes before expectations, so that adding one changes no other stand-in.
    content, remarks = list(_content(case)), list(_remarks(case))
    _read(stand_ins.learn, content)
    _read(stand_ins.keep, (place for place in remarks if _is_matched(*place)))
    unseen = len(stand_ins.kept)
    if case.is_recorded:
        stand_ins.kept.clear()
    _read(stand_ins.learn, remarks)
    if not stand_ins.counts:
        return unseen
    for fields, key, stand_in in named:
        fields[key] = stand_in
    rewriter = _Rewriter(stand_ins.replace)
    for holder, name in (*content, *remarks):
        setattr(holder, name, rewriter.value(getattr(holder, name), is_payload=name == "state"))
    stand_ins.counts[SIGNED_REASONING] = rewriter.dropped
    case.masked = dict(+stand_ins.counts)
    return unseen


def _read(read: Callable[[str], str], places: Iterable[tuple[object, str]]) -> None:
    reader = _Rewriter(read)
    for holder, name in places:
        reader.value(getattr(holder, name), is_payload=name == "state")


def _content(case: Case) -> Iterator[tuple[object, str]]:
    yield from ((case, name) for name in ("messages", "input", "system", "tools"))
    for step in (step for turn in case.turns for step in turn.steps):
        yield from ((step, name) for name in ("system", "tools", "options", "reply", "allowed_ids"))
    yield case, "state"


def _remarks(case: Case) -> Iterator[tuple[object, str]]:
    for entry in (*case.turns, case):
        yield from ((entry, name) for name in _EXPECTATIONS)
    yield from ((case, name) for name in ("notes", "category"))


def _is_matched(holder: object, name: str) -> bool:
    """Whether answers are searched for its very words."""
    return name in _MATCHED or (name == "expected" and is_short(getattr(holder, name) or ""))


def _user_fields(case: Case) -> Iterator[tuple[Json, str]]:
    """Where a request names its end user, and where a reply echoes that."""
    bodies = [body for turn in case.turns for s in turn.steps for body in (s.options, s.reply)]
    for body in {id(body): body for body in bodies if isinstance(body, dict)}.values():
        found = [(body, key) for key in _USER_FIELDS]
        for fields in (body.get(name) for name in _METADATA_FIELDS):
            if isinstance(fields, dict):
                found += [(fields, key) for key in fields if _NAMES_A_USER.fullmatch(key)]
        yield from ((fields, key) for fields, key in found if _is_text(fields.get(key)))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


class _Rewriter:
    """Applies a function to all the text in a JSON value, and copies the rest."""

    def __init__(self, rewrite: Callable[[str], str]) -> None:
        self._rewrite = rewrite
        self.dropped = 0

    def value(self, value: Any, *, is_payload: bool) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            return self._items(value, is_payload)
        if isinstance(value, dict):
            return dict(self._field(key, inner, is_payload) for key, inner in value.items())
        if is_payload and type(value) is int and value >= _SMALLEST_PERSONAL_NUMBER:
            return int(text) if (text := self._rewrite(str(value))).isdigit() else text
        return value

    def _items(self, items: list[Any], is_payload: bool) -> list[Any]:
        kept = []
        for item in items:
            rewritten = self.value(item, is_payload=is_payload)
            # A provider refuses reasoning that no longer matches its signature.
            if _is_signed(item) and rewritten != item:
                self.dropped += 1
            else:
                kept.append(rewritten)
        return kept

    def _field(self, key: str, value: Any, is_payload: bool) -> tuple[str, Any]:
        if key == "logprobs" and isinstance(value, dict | list) and not is_payload:
            return key, type(value)()  # they spell the reply again, a token at a time
        if isinstance(value, str):
            is_sealed = len(value) >= _SHORTEST_SEAL and _SEALED.fullmatch(key)
            is_id = not is_payload and _PROVIDERS_ID.fullmatch(key)
            if (is_id or is_sealed or value.startswith("data:")) and _BASE64.fullmatch(value):
                return key, value
        rewritten = self.value(value, is_payload=is_payload or key in _PAYLOADS)
        return self._rewrite(key) if is_payload else key, rewritten

    def _text(self, text: str) -> str:
        if text.lstrip().startswith(("{", "[")) and _is_json(text):
            return _JSON_TOKEN.sub(self._token, text)
        return self._rewrite(text)

    def _token(self, token: re.Match[str]) -> str:
        """JSON in a string keeps its layout, and stays valid."""
        value = msgspec.json.decode(token[0])
        rewritten = self.value(value, is_payload=True)
        return token[0] if rewritten == value else msgspec.json.encode(rewritten).decode()


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _is_signed(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    return "reasoningContent" in block or bool(block.get("signature") and "thinking" in block)
