"""Finds, reads and writes a dataset's file."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from modeltap.errors import ModeltapError
from modeltap.files import replacing
from modeltap_evals.case import FORMAT_VERSION, Case, decode_case

SUFFIX = ".jsonl"
MAX_LINE_BYTES = 256 << 20
_NAME = re.compile(r"\w[\w.-]*")
_IMPORT = "`modeltap dataset create NAME --from FILE` converts a file of another form"


def places() -> list[Path]:
    """The current directory, and those above it within its repository."""
    above = [Path.cwd(), *Path.cwd().parents]
    depth = next((n for n, place in enumerate(above) if (place / ".git").exists()), 0)
    return [Path(*[".."] * n) for n in range(depth + 1)]


def folder() -> Path:
    """The nearest `datasets` folder within this repository, else one in the current directory."""
    if chosen := os.environ.get("MODELTAP_DATASETS"):
        return Path(chosen).expanduser()
    nearest = (place / "datasets" for place in places())
    return next((each for each in nearest if any(each.glob(f"*{SUFFIX}"))), Path("datasets"))


def dataset_paths() -> list[Path]:
    return sorted(folder().glob(f"*{SUFFIX}"))


def path_for(name_or_path: str | Path) -> Path:
    """Where this dataset is, or would be."""
    given = os.fspath(name_or_path)
    if given.lower().endswith(SUFFIX):
        return Path(given).expanduser()
    if not _NAME.fullmatch(given):
        raise ModeltapError(
            f"{given!r} is neither a name (letters, digits, . - _) nor a path ending in {SUFFIX}."
        )
    return folder() / f"{given}{SUFFIX}"


def existing_path(name_or_path: str | Path) -> Path:
    given = Path(name_or_path)
    is_a_name = given.name == str(given) and not given.suffix
    if stamp(given) and not is_a_name:
        return given
    if stamp(path := path_for(name_or_path)):
        return path
    near = get_close_matches(path.stem, [each.stem for each in dataset_paths()], 1)
    hint = f"did you mean {near[0]}?" if near else "`modeltap dataset create` makes one."
    raise ModeltapError(f"There is no dataset at {path}; {hint}")


def read_lines(path: Path) -> Iterator[bytes]:
    """Each line as it is, with its ending."""
    try:
        with path.open("rb") as file:
            while line := file.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    raise ModeltapError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MiB.")
                yield line
    except OSError as error:
        raise ModeltapError(f"Cannot read {path}: {error.strerror}.") from None


def bare(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


def read_cases(path: Path) -> Iterator[tuple[int, Case]]:
    """Each case with its line's number. One without an id is named after that."""
    lines: dict[str, int] = {}
    for number, line in enumerate(map(bare, read_lines(path)), 1):
        if not line:
            continue
        try:
            case = _checked(line)
        except ValueError as error:
            raise ModeltapError(f"{path}, line {number}: {error}.") from None
        case.id = case.id or f"line-{number}"
        if (first := lines.setdefault(case.id, number)) != number:
            raise ModeltapError(f"{path}, line {number}: line {first} has the id {case.id} too.")
        yield number, case


def _checked(line: bytes) -> Case:
    if b"\0" in line[:4]:
        raise ValueError("this is not UTF-8 text; save the file as UTF-8")
    if line.startswith(b"<<<<<<<"):
        raise ValueError("a merge conflict is unresolved")
    try:
        case = decode_case(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not a case ({error}); {_IMPORT}") from None
    if case.version > FORMAT_VERSION:
        raise ValueError(f"a newer modeltap wrote this case, in format {case.version}; upgrade")
    if not (case.input or case.messages or case.is_recorded):
        raise ValueError("the case has neither input nor messages")
    return case


def stamp(path: Path) -> tuple[int, int] | None:
    """Changes when the file does. None where there is no file."""
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None


def write_lines(path: Path, lines: Iterable[bytes], expected: tuple[int, int] | None) -> None:
    """All or nothing, and only while the file still has the `expected` stamp."""
    target = path.resolve()  # a link stays a link
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            if expected:
                os.fchmod(file.fileno(), target.stat().st_mode)
            file.writelines(lines)
            if stamp(path) != expected:
                raise ModeltapError(f"{path} changed meanwhile, so nothing was written: try again.")
    except OSError as error:
        raise ModeltapError(f"Cannot write {path}: {error.strerror}.") from None
