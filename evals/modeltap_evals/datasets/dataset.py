"""Opens a dataset."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

from modeltap.client import Client
from modeltap.errors import ModeltapError
from modeltap_evals.case import Case, decode_case


class Dataset:
    def __init__(self, path: Path, split: str | None, client: Client | None) -> None:
        self.path, self.name, self._split, self._client = path, path.stem, split, client
        self.version = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
        self.held_out = sum(case.split == "test" and not self._opens(case) for case in self._all())

    def cases(self) -> Iterator[Case]:
        return filter(self._opens, self._all())

    def warnings(self, models: Collection[str] = ()) -> list[str]:
        count = sum(1 for _ in self.cases())
        return [f"Only {count} cases: only a large difference will show."] if count < 30 else []

    def _opens(self, case: Case) -> bool:
        return case.split != "test" if self._split is None else self._split in ("all", case.split)

    def _all(self) -> Iterator[Case]:
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    try:
                        case = decode_case(line)
                    except ValueError as error:
                        raise ModeltapError(f"{self.path}, line {number}: {error}.") from None
                    case.id = case.id or f"line-{number}"
                    yield case


def open_dataset(
    name_or_path: str | Path, *, split: str | None = None, client: Client | None = None
) -> Dataset:
    for path in (Path(name_or_path), Path("datasets", f"{name_or_path}.jsonl")):
        if path.is_file():
            return Dataset(path, split, client)
    raise ModeltapError(f"There is no dataset {name_or_path}.")
