"""The files that a server's settings come from, and whether they have changed."""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from modeltap.config import Config, load_config
from modeltap.config.section import named_files
from modeltap.config_file import DEFAULT_FILE, find_config
from modeltap.errors import ModeltapError
from modeltap.user_code import forget_functions

# An editor saves in steps, and a certificate and its key are written one after the other.
_SETTLE_SECONDS = 1.5
_EMPTY = hashlib.sha256().digest()

_Stamp = tuple[int, int, int] | None


class Source:
    def __init__(
        self,
        path: Path | None,
        upstreams: Mapping[str, str] | None = None,
        also_watched: Path | None = None,
    ) -> None:
        self._also_watched = also_watched
        self._path = path
        self._upstreams = upstreams
        self._stamps: dict[Path, _Stamp] = {}
        self._digests: dict[Path, bytes | None] = {}
        self._touched_at: float | None = None
        self._had_text = False
        self._target: Path | None = None
        self._swapped_in: bytes | None = None
        self.is_whole = False  # what was last loaded came by a swapped link, and so all at once

    def load(self) -> Config:
        # Once found it is kept, so that a file that goes missing is not taken for no settings.
        self._path = find_config(self._path)
        path = self._path or DEFAULT_FILE
        self._stamps, self._digests, self._touched_at = {}, {}, None
        for file in filter(None, (path, self._also_watched)):
            self._remember(file)
        self._follow_link(path)
        self.is_whole = self._digests[path] == self._swapped_in
        if self._digests[path] != _EMPTY:
            self._had_text |= self._digests[path] is not None
        elif self._had_text:
            raise ModeltapError(f"{path} is empty; if that is meant, put a comment in it.")
        forget_functions()
        with named_files() as files:
            try:
                config = load_config(self._path, self._upstreams)
                files -= _read_at_each_use(config)
            finally:
                for file in files:
                    self._remember(file)
        return config

    def has_changed(self) -> bool:
        """Whether the content differs from that of the last load, and has come to rest."""
        stamps = {path: _stamp(path) for path in self._stamps}
        if stamps != self._stamps:
            self._stamps, self._touched_at = stamps, time.monotonic()
        if self._touched_at is None or time.monotonic() - self._touched_at < _SETTLE_SECONDS:
            return False
        self._touched_at = None
        if any(_digest(path) != digest for path, digest in self._digests.items()):
            return True
        self._follow_link(self._path or DEFAULT_FILE)
        return False

    def _follow_link(self, path: Path) -> None:
        target = Path(os.path.realpath(path))
        if self._target not in (None, target):
            self._swapped_in = self._digests[path]
        self._target = target

    def _remember(self, path: Path) -> None:
        self._stamps[path], self._digests[path] = _stamp(path), _digest(path)


def _read_at_each_use(config: Config) -> set[Path | None]:
    apps = [config.defaults, *config.apps.values()]
    return {app.reference for app in apps} | {app.judge.facts for app in apps if app.judge}


def _stamp(path: Path) -> _Stamp:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_ctime_ns, status.st_size
    return None


def _digest(path: Path) -> bytes | None:
    with suppress(OSError):
        if path.is_file():  # reading a pipe would take its content away
            return hashlib.sha256(path.read_bytes().strip()).digest()
    return None
