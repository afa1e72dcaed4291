"""Masks a case's personal data, so that its requests stay valid and it still makes sense."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from modeltap.dialects import Json
from modeltap.privacy.json_text import CACHE_KEY, Rewriter, user_fields
from modeltap_evals.case import TERM_LISTS, Case, Expectations
from modeltap_evals.datasets.stand_ins import StandIns
from modeltap_evals.words import is_short

SIGNED_REASONING = "signed_reasoning"
_EXPECTATIONS = Expectations.__struct_fields__
_MATCHED = (*TERM_LISTS, "checks")
_MASK = re.compile(r"\[[A-Za-z][A-Za-z_-]*\]")  # as an app that masks personal data stores it


def mask_case(case: Case, users: Iterable[str] = ()) -> int:
    """In place. Counts the contacts that answers are searched for and the conversation lacks.

    No model could say their stand-ins, so a written case keeps them: they are mostly the company's
    own. In a recorded case they may as well be the customer's, and are masked.
    `users` are end users' ids that the case's own requests may not name as such.
    """
    stand_ins = StandIns()
    for user in users:
        stand_ins.label(user)
    named = [
        (fields, key, stand_ins.user(fields[key], in_text=key != CACHE_KEY))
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
    if not stand_ins.found:
        return unseen
    for fields, key, stand_in in named:
        fields[key] = stand_in
    rewriter = _Rewriter(stand_ins.replace)
    for holder, name in (*content, *remarks):
        setattr(holder, name, rewriter.value(getattr(holder, name), is_payload=name == "state"))
    stand_ins.counts[SIGNED_REASONING] = rewriter.dropped
    case.masked = dict(stand_ins.found)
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
        yield from user_fields(body)


class _Rewriter(Rewriter):
    """Leaves out reasoning that no longer matches its signature, which a provider would refuse."""

    def __init__(self, rewrite: Callable[[str], str]) -> None:
        super().__init__(lambda text, _: rewrite(text))
        self.dropped = 0

    def items(self, items: list[Any], is_payload: bool, key: str) -> list[Any]:
        pairs = zip(items, super().items(items, is_payload, key), strict=True)
        kept = [new for old, new in pairs if not _is_signed(old) or new == old]
        self.dropped += len(items) - len(kept)
        return kept


def without_masked_reasoning(value: Any) -> Any:
    """For content that was masked when it was stored: see `_Rewriter`."""
    if isinstance(value, dict):
        return {key: without_masked_reasoning(inner) for key, inner in value.items()}
    if not isinstance(value, list):
        return value
    sound = (item for item in value if not (_is_signed(item) and _MASK.search(str(item))))
    return list(map(without_masked_reasoning, sound))


def _is_signed(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    return "reasoningContent" in block or bool(block.get("signature") and "thinking" in block)
