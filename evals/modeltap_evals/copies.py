"""Finds the datasets and run folders on this machine that hold copies of some recorded calls."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from modeltap.errors import ModeltapError
from modeltap_evals.case import Case
from modeltap_evals.datasets import files
from modeltap_evals.replay.directory import FINGERPRINT, RUNS_FOLDER

_CASE_OF_LINE = re.compile(rb'^\{"case":("(?:[^"\\]|\\.)*")')


class DatasetCopy(Struct):
    name: str
    path: str
    cases: list[str]
    ids_only: bool  # those cases hold no conversation, only what people wrote about it


class RunCopy(Struct):
    path: str
    dataset: str
    cases: list[str]


class Copies(Struct):
    datasets: list[DatasetCopy] = []
    runs: list[RunCopy] = []
    unreadable: list[str] = []  # why a file could not be searched


class _Named(Struct):
    name: str


class _Fingerprint(Struct):
    dataset: _Named


def find_copies(
    has_call: Callable[[str], bool],
    has_conversation: Callable[[str, str], bool],
    more_folders: Iterable[Path] = (),
) -> Copies:
    """Looks in the usual places, and anywhere under `more_folders`."""

    def is_copy(case: Case) -> bool:
        span_ids = [case.id, *(step.span_id for turn in case.turns for step in turn.steps)]
        named = has_conversation(case.app or "", case.conversation_id or "")
        return named or any(map(has_call, span_ids))

    datasets, runs = _places(more_folders)
    copies = Copies()
    for path in datasets:
        try:
            if cases := [case for _, case in files.read_cases(path) if is_copy(case)]:
                ids_only = all(case.ids_only for case in cases)
                copies.datasets.append(
                    DatasetCopy(path.stem, str(path), [c.id for c in cases], ids_only)
                )
        except ModeltapError as error:
            copies.unreadable.append(str(error))
    known = {(each.name, case) for each in copies.datasets for case in each.cases}
    for folder in runs:
        try:
            text = (folder / FINGERPRINT).read_bytes()
            name = msgspec.json.decode(text, type=_Fingerprint).dataset.name
            # A recorded case is named after its last call, so it is found without its dataset.
            if ids := sorted(
                c for c in set(_cases_in(folder)) if (name, c) in known or has_call(c)
            ):
                copies.runs.append(RunCopy(str(folder), name, ids))
        except (ModeltapError, OSError, ValueError) as error:
            copies.unreadable.append(f"The run in {folder} cannot be read: {error}")
    return copies


def _places(more_folders: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    datasets = files.dataset_paths()
    usual = (place / RUNS_FOLDER for place in files.places())
    runs = [path.parent for each in usual for path in sorted(each.glob(f"*/{FINGERPRINT}"))]
    for folder in more_folders:
        runs += [path.parent for path in sorted(folder.rglob(FINGERPRINT))]
        found = sorted(folder.rglob(f"*{files.SUFFIX}"))
        datasets += [path for path in found if not (path.parent / FINGERPRINT).exists()]
    return _each_once(datasets), _each_once(runs)


def _each_once(paths: list[Path]) -> list[Path]:
    return list({path.resolve(): path for path in paths}.values())


def _cases_in(run: Path) -> Iterator[str]:
    for path in run.glob(f"*{files.SUFFIX}"):
        for line in files.read_lines(path):
            if found := _CASE_OF_LINE.match(line):
                yield msgspec.json.decode(found[1], type=str)
