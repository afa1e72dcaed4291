"""A run's directory. Each finished call is on disk at once, so that none is ever made twice."""

import errno
import hashlib
import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from msgspec import Raw, Struct

from modeltap.data_dir import private_folder, try_lock
from modeltap.errors import ModeltapError
from modeltap.files import replacing

RUNS_FOLDER = Path("modeltap-runs")
FINGERPRINT, SUMMARY, REPORT = "fingerprint.json", "summary.json", "report.html"
_CALLS, _RESULTS, _ERRORS = "calls.jsonl", "results.jsonl", "errors.jsonl"
FILES = (FINGERPRINT, SUMMARY, REPORT, _CALLS, _RESULTS, _ERRORS)

Result = TypeVar("Result")
_encode = msgspec.json.Encoder().encode


class _Logged(Struct):
    key: str
    result: Raw


class RunDirectory:
    """Results and errors are written afresh by each attempt, from the calls that are kept."""

    def __init__(self, path: Path, fingerprint: Mapping[str, Any]) -> None:
        self.path = path
        self.reused = 0
        try:
            self._claim(fingerprint)
            self._places = self._read_places()
            self._results = (path / _RESULTS).open("wb")
            self._errors = (path / _ERRORS).open("wb")
        except OSError as error:
            raise ModeltapError(f"Cannot use {path} for the run: {error.strerror}.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        for file in (self._results, self._errors, self._calls):
            try:
                file.close()
            except OSError as unwritten:
                error = unwritten
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise ModeltapError(f"{self.path} is full: make room, and run it again to go on.")

    def recall(self, key: str, kind: type[Result]) -> Result | None:
        """The result of a call that an earlier attempt finished."""
        if key not in self._places:
            return None
        self.reused += 1
        line = os.pread(self._calls.fileno(), *self._places[key])
        return msgspec.json.decode(msgspec.json.decode(line, type=_Logged).result, type=kind)

    def keep(self, key: str, facts: Mapping[str, Any], result: Any) -> None:
        """Safe to call from any thread."""
        self._calls.write(_encode({**facts, "result": result, "key": key}) + b"\n")
        self._calls.flush()

    def add_result(self, result: Any) -> None:
        self._results.write(_encode(result) + b"\n")

    def add_error(self, error: Any) -> None:
        self._errors.write(_encode(error) + b"\n")

    def write_json(self, name: str, value: Any) -> None:
        self.write_text(name, msgspec.json.format(_encode(value), indent=2).decode() + "\n")

    def write_text(self, name: str, text: str) -> None:
        with replacing(self.path / name) as file:
            file.write(text.encode(errors="replace"))

    def _claim(self, fingerprint: Mapping[str, Any]) -> None:
        path = self.path
        earlier = _read_json(path / FINGERPRINT).get("identity")
        if earlier is None and any((path / name).exists() for name in FILES):
            raise ModeltapError(f"{path} holds files that are no run's: choose another --out.")
        if earlier not in (None, fingerprint["identity"]):
            raise ModeltapError(
                f"{path} holds a run of other cases, variants or code: choose another --out."
            )
        if not path.exists():
            # It holds whole conversations.
            (private_folder(path) / ".gitignore").write_text("*\n")
        self._calls = (path / _CALLS).open("a+b")
        if not try_lock(self._calls.fileno()):
            self._calls.close()
            raise ModeltapError(f"Another replay is running in {path}.")
        self.write_json(FINGERPRINT, fingerprint)
        for name in (SUMMARY, REPORT):
            (path / name).unlink(missing_ok=True)

    def _read_places(self) -> dict[str, tuple[int, int]]:
        places, offset = {}, 0
        self._calls.seek(0)
        for line in self._calls:
            if not line.endswith(b"\n"):
                self._calls.truncate(offset)  # the process died while writing it
                break
            try:
                places[msgspec.json.decode(line, type=_Logged).key] = len(line), offset
            except ValueError:
                raise ModeltapError(
                    f"{self.path / _CALLS} is damaged at byte {offset}: choose another --out."
                ) from None
            offset += len(line)
        return places


def call_key(*parts: Any) -> str:
    return hashlib.sha256(_encode(parts)).hexdigest()[:32]


def default_path(dataset: str, identity: str) -> Path:
    """The unfinished run of this very comparison if there is one, else a new directory."""
    name = re.sub(r"[^\w.-]+", "-", dataset)[:60]
    for earlier in sorted(RUNS_FOLDER.glob(f"*-{identity}"), reverse=True)[:1]:
        if not _read_json(earlier / SUMMARY).get("finished"):
            return earlier
    return RUNS_FOLDER / f"{datetime.now(UTC):%Y%m%d-%H%M%S.%f}-{name}-{identity}"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    except (OSError, ValueError):
        return {}
