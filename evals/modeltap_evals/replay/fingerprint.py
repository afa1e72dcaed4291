"""What a run was made of, so that it can be made again, and an interrupted one recognised."""

import hashlib
import inspect
import os
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from modeltap_evals.datasets import Dataset
from modeltap_evals.datasets.files import stamp
from modeltap_evals.replay.directory import FILES, FINGERPRINT
from modeltap_evals.replay.entry_point import function_name, function_of, is_url
from modeltap_evals.replay.plan import Plan
from modeltap_evals.replay.settings import Function, Variant
from modeltap_evals.replay.spending import JUDGE

_LOCK_FILES = (
    *("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock", "requirements.txt"),
    *("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "go.sum", "Cargo.lock", "Gemfile.lock"),
)
_RECORDED = "as recorded"


def fingerprint(dataset: Dataset, plan: Plan) -> dict[str, Any]:
    settings = plan.settings
    commit, uncommitted = _git("rev-parse", "HEAD"), _git("diff", "HEAD")
    chosen = ("turn", "repetitions", "against", "split", "limit")
    compared = {
        "dataset": {"name": dataset.name, "version": dataset.version},
        "variants": {
            name: _variant(variant) | {"models": sorted(plan.models[name])}
            for name, variant in plan.variants.items()
        },
        "settings": {name: getattr(settings, name) for name in chosen},
    }
    # A provider's answer depends on the request alone; an entry point's on the code around it.
    has_entry = any(variant.entry for variant in plan.variants.values())
    untracked = _untracked(dataset.path) if has_entry else {}

    def identity(without: set[Path | None]) -> str:
        stamps = [each for path, each in untracked.items() if path not in without]
        return _digest((compared, (commit, uncommitted, *stamps) if has_entry else None))

    # A run may be graded again by a new metric, whose file was or was not there at its start.
    whole, without_metrics = identity(set()), identity(set(map(_file, settings.metrics)))
    return {
        "identity": whole if _holds_run(settings.out, whole) else without_metrics,
        "started_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": commit,
        "uncommitted_changes": None if commit is None else bool(uncommitted),
        "lock_files": _lock_files(),
        "modeltap": version("modeltap"),
        **compared,
        "judge": next(iter(plan.models.get(JUDGE, ())), None),
        "functions": {function_name(each): _source(each) for each in settings.metrics},
    }


def _variant(variant: Variant) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "system": _RECORDED if variant.system is None else _digest(variant.system),
        "tools": _RECORDED if variant.tools is None else _digest(variant.tools),
        "parameters": dict(variant.parameters),
        "upstream": variant.upstream or _RECORDED,
    }
    if entry := variant.entry:
        del facts["upstream"]
        facts["entry"] = function_name(entry).partition("?")[0]  # a query may hold a key
        facts["entry_source"] = _digest(entry) if is_url(entry) else _source(entry)
    return facts


def _file(function: Function) -> Path | None:
    with suppress(OSError, TypeError):
        return Path(inspect.getfile(inspect.unwrap(function_of(function)))).resolve()
    return None


def _source(function: Function) -> str | None:
    with suppress(OSError):
        return _digest(file.read_bytes()) if (file := _file(function)) else None
    return None


def _untracked(dataset: Path) -> dict[Path, object]:
    """Each file's name, time and size. Not those that a run writes, or none could be resumed."""
    top = Path(_git("rev-parse", "--show-toplevel") or ".")
    skipped = [f"--exclude={pattern}" for pattern in (*FILES, "*.pyc", "*.log", "nohup.out")]
    listed = _git("-C", str(top), "ls-files", "-z", "--others", "--exclude-standard", *skipped)
    # The dataset has its version, and this command's output may be going to a file.
    known = {_inode(each) for each in (dataset, 1, 2)}
    return {
        path: (name, stamp(path))
        for name in (listed or "").split("\0")
        if name and _inode(path := top / name) not in known
    }


def _inode(file: Path | int) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.fstat(file) if isinstance(file, int) else file.stat()
        return status.st_dev, status.st_ino
    return None


def _holds_run(folder: Path | None, identity: str) -> bool:
    with suppress(OSError):
        return folder is not None and identity.encode() in Path(folder, FINGERPRINT).read_bytes()
    return False


def _lock_files() -> dict[str, str]:
    """Those nearest above the working directory, within its repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        files = [folder / name for name in _LOCK_FILES if (folder / name).is_file()]
        if files or (folder / ".git").exists():
            return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    return {}


def _git(*arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]
