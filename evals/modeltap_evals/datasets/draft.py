"""Writes cases into a dataset. What the file holds stays, byte for byte, unless it is replaced."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Literal

from modeltap.errors import ModeltapError
from modeltap_evals.case import Case, Expectations, Split, decode_case, encode_case
from modeltap_evals.datasets import files
from modeltap_evals.datasets.own_file import RowIds
from modeltap_evals.datasets.splits import USUAL_SHARES, Shares, deal
from modeltap_evals.datasets.survey import has_expectations

Mode = Literal["create", "replace", "add"]


@dataclass
class Changes:
    added: int = 0
    amended: int = 0  # they were there, and gained expectations
    present: int = 0  # they were there, and stay as they are
    conflicts: list[str] = field(default_factory=list)


class Draft:
    """A conversation keeps its split for good, even through a `replace`."""

    def __init__(self, name_or_path: str | Path, mode: Mode) -> None:
        self.path = files.path_for(name_or_path)
        self.conversations: set[str] = set()  # those that stay in the file
        self.is_ids_only = False  # then what is added should be too
        self._stamp = files.stamp(self.path)
        self._keeps_lines = mode == "add" and self._stamp is not None
        self._lines: dict[str, int] = {}
        self._categories: dict[str, str] = {}
        self._frozen: dict[str, Split] = {}
        if self._stamp and mode == "create":
            raise ModeltapError(
                f"{self.path} exists: `modeltap dataset add` extends it, and --replace starts anew."
            )
        row_ids = RowIds()
        for number, case in files.read_cases(self.path) if self._stamp else ():
            self._frozen.setdefault(case.conversation, case.split or "train")
            if self._keeps_lines:
                self._lines[case.id] = number
                self._lines.setdefault(row_ids.of_stored(case), number)
                self.is_ids_only |= case.ids_only
                self._count(case)
        self.conversations.update(self._categories)

    def write(
        self,
        cases: Iterable[Case],
        *,
        shares: Shares = USUAL_SHARES,
        seed: int = 0,
        amends: bool = False,
    ) -> Changes:
        """With `amends`, a case that is there takes what the new one has and it lacks."""
        changes = Changes()
        additions: dict[int, Case] = {}
        new_ids: set[str] = set()
        # The split needs every case's category first, and the cases may not fit in memory.
        with tempfile.TemporaryFile() as waiting:
            for case in _merged(cases, changes.conflicts) if amends else cases:
                if case.id in self._lines or case.id in new_ids:
                    changes.present += 1
                    if amends:
                        additions[self._lines[case.id]] = case
                    continue
                new_ids.add(case.id)
                self._count(case)
                if case.split:
                    self._frozen.setdefault(case.conversation, case.split)
                waiting.write(encode_case(case) + b"\n")
            amended = self._amended(additions, changes.conflicts)
            changes.added, changes.amended = len(new_ids), len(amended)
            changes.present -= changes.amended
            if new_ids or amended:
                splits = deal(self._categories, self._frozen, shares, seed)
                lines = chain(self._old_lines(amended), _with_splits(waiting, splits))
                files.write_lines(self.path, lines, self._stamp)
        return changes

    def _count(self, case: Case) -> None:
        self._categories.setdefault(case.conversation, case.category or case.label or "")

    def _amended(self, additions: dict[int, Case], conflicts: list[str]) -> dict[int, bytes]:
        lines = {}
        for number, case in files.read_cases(self.path) if additions else ():
            if number in additions:
                before = encode_case(case)
                conflicts += _amend(case, additions[number])
                if (after := encode_case(case)) != before:
                    lines[number] = after
        return lines

    def _old_lines(self, amended: dict[int, bytes]) -> Iterator[bytes]:
        for number, line in enumerate(files.read_lines(self.path) if self._keeps_lines else (), 1):
            line = amended.get(number, line)
            yield line if line.endswith(b"\n") else line + b"\n"


def _with_splits(waiting: IO[bytes], splits: dict[str, Split]) -> Iterator[bytes]:
    waiting.seek(0)
    for case in map(decode_case, waiting):
        case.split = splits[case.conversation]
        yield encode_case(case) + b"\n"


def _merged(cases: Iterable[Case], conflicts: list[str]) -> Iterable[Case]:
    """Two calls of one turn give one case."""
    merged: dict[str, Case] = {}
    for case in cases:
        conflicts += _amend(merged.setdefault(case.id, case), case)
    return merged.values()


def _amend(case: Case, addition: Case) -> list[str]:
    """Lists grow and blanks are filled. Says what would have replaced somebody's words."""
    conflicts = []
    pairs: list[tuple[Expectations, Expectations]] = [(case, addition)]
    pairs += zip(case.turns, addition.turns, strict=False)
    if any(has_expectations(new) for _, new in pairs) and not any(
        has_expectations(old) for old, _ in pairs
    ):
        case.expected_from = addition.expected_from
    for old, new in pairs:
        for name in Expectations.__struct_fields__:
            mine, theirs = getattr(old, name), getattr(new, name)
            if isinstance(mine, list):
                setattr(old, name, mine + [each for each in theirs if each not in mine])
            elif not mine:
                setattr(old, name, theirs)
            elif theirs not in (None, mine):
                conflicts.append(f"Case {case.id} keeps its {name} {mine!r}, and not {theirs!r}.")
    if addition.notes and addition.notes not in (case.notes or ""):
        case.notes = "\n".join(filter(None, (case.notes, addition.notes)))
    return conflicts
