"""The data directory, which only its owner can read and only one server can use."""

import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO

from modeltap.errors import ModeltapError

# A server that was just stopped or killed may still be letting go.
_LOCK_PATIENCE_SECONDS = 3


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "modeltap"


def private_folder(path: Path) -> Path:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
        # A shared folder such as /tmp, or a volume of someone else's, is not ours to close.
        if status.st_mode & 0o077 and status.st_uid == os.geteuid() and not status.st_mode & 0o1000:
            path.chmod(0o700)
    except OSError as error:
        raise ModeltapError(f"Cannot use {path} for data: {error.strerror}.") from error
    return path


def lock(data_dir: Path, role: str) -> BinaryIO:
    """Claim `data_dir` for one "proxy" or "collector", until the file returned is closed."""
    try:
        file = (private_folder(data_dir) / f"{role}.lock").open("ab")
    except OSError as error:
        raise ModeltapError(f"Cannot use {data_dir} for data: {error.strerror}.") from error
    deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
    while not try_lock(file.fileno()):
        if time.monotonic() > deadline:
            file.close()
            raise ModeltapError(
                f"The data directory {data_dir} is locked by another modeltap {role}: "
                "stop that one, or choose another --data-dir."
            )
        time.sleep(0.05)
    return file


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
