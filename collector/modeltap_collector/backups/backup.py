"""Writes a backup while the collector runs, and stops nothing for it.

A list of parts is the state of their tables at one instant, which is what a crash would leave, and
the deriver recovers from that. So parts are copied until one whole list is in the file.
"""

import uuid
import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from modeltap.errors import ModeltapError
from modeltap.files import replacing
from modeltap_collector.backups.archive import MANIFEST, Manifest, Table
from modeltap_collector.backups.pieces import PartGone
from modeltap_collector.backups.source import Source
from modeltap_collector.store.parts import Part

Progress = Callable[[int], None]  # is told of each part's size on disk, once it is copied

# Busy tables get an instant of their own, each later than that of the tables which refer to it.
# Erasures come first: one that a backup shows as done is not carried out again.
_FIRST = (("erasures", "erased_marks"),)
_LAST = (("scores",), ("calls", "spans"), ("contents",))
_MOST_ROUNDS = 500


def write_backup(source: Source, path: Path, progress: Progress = lambda size: None) -> Manifest:
    """The file appears only once it is whole, and only its owner can read it."""
    try:
        with replacing(path, 0o600) as output, zipfile.ZipFile(output, "w") as file:
            return _Writer(source, file, progress).write()
    except OSError as error:
        raise ModeltapError(f"Cannot write {path}: {error.strerror}.") from None


class _Writer:
    def __init__(self, source: Source, file: zipfile.ZipFile, progress: Progress) -> None:
        self._source = source
        self._file = file
        self._progress = progress
        self._copied: dict[Part, list[str]] = {}

    def write(self) -> Manifest:
        started, catalogue = datetime.now(UTC), self._source.catalogue
        apart = {table for group in (*_FIRST, *_LAST) for table in group}
        others = [table for table in catalogue.tables if table not in apart]
        tables: defaultdict[str, Table] = defaultdict(Table)
        for group in (*_FIRST, others, *_LAST):
            for part in self._copy_one_instant(group):
                table = tables[part.table]
                table.rows += part.rows
                table.disk_bytes += part.disk_bytes
                table.pieces += self._copied[part]
        manifest = Manifest(
            id=uuid.uuid4().hex, created_at=started, migrations=catalogue.migrations, tables=tables
        )
        self._file.writestr(MANIFEST, msgspec.json.encode(manifest))
        return manifest

    def _copy_one_instant(self, tables: Sequence[str]) -> list[Part]:
        for _ in range(_MOST_ROUNDS):
            parts = self._source.parts(tables)
            # ClickHouse lists one table after another; two equal lists show that none changed.
            is_one_instant = parts == self._source.parts(tables)
            # Small parts are the next to be merged away.
            for part in sorted(set(parts) - self._copied.keys(), key=lambda p: p.disk_bytes):
                with suppress(PartGone):
                    self._copied[part] = [self._add(part, p) for p in self._source.pieces(part)]
                    self._progress(part.disk_bytes)
            if is_one_instant and all(part in self._copied for part in parts):
                return parts
        raise ModeltapError("The store changes faster than it can be copied: try a quieter hour.")

    def _add(self, part: Part, piece: bytes) -> str:
        name = f"{part.table}/{len(self._file.infolist())}.native.zst"
        self._file.writestr(name, piece)
        return name
