"""An opened dataset."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import get_args

from modeltap import figures
from modeltap.client import Client
from modeltap.errors import ModeltapError
from modeltap_evals.case import Case, Split
from modeltap_evals.datasets import files
from modeltap_evals.datasets.survey import Survey

CHOICES = (*get_args(Split), "all")


class Dataset:
    """`version` and `splits` describe the whole file; the rest, the cases that are open."""

    def __init__(self, path: Path, split: str | None, client: Client | None) -> None:
        self.path, self.name = path, path.stem
        self._split, self._client = split, client
        self._stamp = files.stamp(path)
        self._gone: dict[str, str] = {}
        self.version = _digest(path)
        self.survey = Survey()
        self.splits = Counter[str]()
        self.held_out = 0
        sides: dict[str, set[bool]] = {}
        for _, case in files.read_cases(path):
            self.splits[case.split or "none"] += 1
            if case.conversation_id:
                sides.setdefault(case.conversation_id, set()).add(case.split == "test")
            if self._is_open(case):
                self.survey.add(case)
            else:
                self.held_out += case.split == "test"
        self._leaks = sum(len(seen) > 1 for seen in sides.values())

    def entries(self) -> Iterator[Case]:
        """The open cases as the file has them, so an ids-only one has no content."""
        if files.stamp(self.path) != self._stamp and _digest(self.path) != self.version:
            raise ModeltapError(f"{self.path} changed while it was in use.")
        return (case for _, case in files.read_cases(self.path) if self._is_open(case))

    def cases(self) -> Iterator[Case]:
        """The open cases. An ids-only one whose content is gone goes to `warnings` instead."""
        return self._resolved(self.entries()) if self.survey.ids_only else self.entries()

    def case(self, case_id: str) -> Case:
        for _, case in files.read_cases(self.path):
            if case.id == case_id and not self._is_open(case):
                split = case.split or "all"
                raise ModeltapError(f"Case {case_id} stays closed without --split {split}.")
            if case.id == case_id:
                return next(self._resolved(iter([case]))) if case.ids_only else case
        raise ModeltapError(f"{self.path} has no case {case_id}.")

    def warnings(self, models: Collection[str] = ()) -> list[str]:
        """`models` are those under comparison."""
        found = self.survey.warnings(models)
        if self._leaks:
            leaks = figures.plural(self._leaks, "conversation")
            found.append(f"The test split is not independent: it shares {leaks} with the others.")
        for reason, count in Counter(self._gone.values()).items():
            found.append(f"Left out {figures.plural(count, 'ids-only case')}: {reason}.")
        return found

    def _is_open(self, case: Case) -> bool:
        return case.split != "test" if self._split is None else self._split in ("all", case.split)

    def _resolved(self, cases: Iterator[Case]) -> Iterator[Case]:
        from modeltap_evals.datasets.ids_only import resolve  # needs every dialect

        self._client = self._client or Client()
        is_empty = True
        for case in resolve(self._client, cases, self._gone):
            is_empty = False
            yield case
        if is_empty and self._gone:
            reason = next(iter(self._gone.values()))
            raise ModeltapError(f"{self.path} holds ids only, and at {self._client.url} {reason}.")


def open_dataset(
    name_or_path: str | Path, *, split: str | None = None, client: Client | None = None
) -> Dataset:
    """`split` is train, validation, test or all. None opens every case that is not in test."""
    if split not in (None, *CHOICES):
        raise ModeltapError(f"The split must be one of {', '.join(CHOICES)}, not {split!r}.")
    return Dataset(files.existing_path(name_or_path), split, client)


def _digest(path: Path) -> str:
    """The same whatever line endings a checkout has."""
    digest = hashlib.sha256()
    for line in filter(None, map(files.bare, files.read_lines(path))):
        digest.update(line + b"\n")
    return digest.hexdigest()[:12]
