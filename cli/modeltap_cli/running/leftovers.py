"""The spools of private proxies. One that could not be delivered waits for its own collector."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modeltap.data_dir import lock, private_folder, try_lock
from modeltap_cli.proxies import server_name
from modeltap_proxy.spool import SUFFIX, segment_sizes, spool_folder

_ROLE = "run"


@contextmanager
def run_folder(data_dir: Path, collector_url: str) -> Iterator[Path]:
    """A data directory for one run, with what earlier runs left. It goes once it is delivered."""
    parent = private_folder(private_folder(data_dir) / _runs(collector_url))
    draft = Path(tempfile.mkdtemp(prefix=".", dir=parent))
    with lock(draft, _ROLE):
        # It gets its real name only once locked, or another run could take it for finished.
        folder = draft.rename(parent / f"run-{draft.name[1:]}")
        adopt(data_dir, collector_url, spool_folder(folder))
        try:
            yield folder
        finally:
            if not segment_sizes(spool_folder(folder)):
                shutil.rmtree(folder, ignore_errors=True)


def adopt(data_dir: Path, collector_url: str, spool: Path) -> None:
    """Move what finished runs could not deliver into `spool`, which ships to the same collector."""
    for folder in _finished(data_dir, collector_url):
        with suppress(OSError):
            for segment in _segments(folder):
                segment.rename(spool / segment.name)
            shutil.rmtree(folder)


def waiting_bytes(data_dir: Path, collector_url: str) -> int:
    folders = _finished(data_dir, collector_url)
    return sum(segment.stat().st_size for folder in folders for segment in _segments(folder))


def _finished(data_dir: Path, collector_url: str) -> Iterator[Path]:
    for path in (data_dir / _runs(collector_url)).glob(f"run-*/{_ROLE}.lock"):
        with suppress(OSError), path.open("rb") as file:
            if try_lock(file.fileno()):
                yield path.parent


def _segments(folder: Path) -> list[Path]:
    return list(folder.glob(f"*/*{SUFFIX}"))


def _runs(collector_url: str) -> Path:
    return Path("runs", hashlib.sha256(server_name(collector_url).encode()).hexdigest()[:16])
