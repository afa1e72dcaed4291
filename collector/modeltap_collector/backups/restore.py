"""The collector's side of a restore. From `begin` to `finish` no collector writes anything else."""

import shutil
import tempfile
import threading
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from modeltap import figures
from modeltap_collector.api import ApiError
from modeltap_collector.backups import pieces
from modeltap_collector.collector import Collector
from modeltap_collector.erasure.eraser import reapply
from modeltap_collector.erasure.register import FOLDER, Register
from modeltap_collector.retention.sweeper import Sweeper
from modeltap_collector.store import schema
from modeltap_collector.store.parts import active_parts
from modeltap_collector.store.transfers import Transfer, WriteGate, current_transfer, transferring

Mode = Literal["empty", "merge", "replace"]

# Two stores number their passes apart, so the backup's stand, and other calls are derived anew.
_DERIVED = (
    *("derived_calls", "call_links", "tasks", "tool_spans", "link_keys", "link_ids"),
    *("call_prompts", "prompt_versions", "topics", "openers", "drift_hours", "drift_charts"),
)
_FIRST_UNCLAIMED = """
SELECT minOrNull(received_at) FROM calls WHERE _partition_id = {day:String}
    AND span_id NOT IN (SELECT span_id FROM derived_calls WHERE _partition_id = {day:String})"""
_REWIND = """
INSERT INTO checkpoints SELECT * REPLACE (least(watermark, {arrival:DateTime64(6)}) AS watermark)
FROM checkpoints WHERE name = 'deriver'"""


class Restorer:
    def __init__(self, collector: Collector, gate: WriteGate) -> None:
        self._collector = collector
        self._store = collector.store
        self._gate = gate
        self._lock = threading.Lock()

    def begin(
        self, backup: str, migrations: list[str], table_bytes: Mapping[str, int], mode: Mode
    ) -> None:
        store = self._store
        with self._lock, transferring():
            tables = pieces.copied_tables(store)
            if unknown := set(migrations) - schema.migration_scripts().keys():
                raise ApiError(409, f"The backup is of a newer modeltap ({max(unknown)}): upgrade.")
            if unknown := table_bytes.keys() - tables:
                raise ApiError(409, f"The backup has a table that modeltap lacks: {min(unknown)}.")
            earlier = current_transfer(store)
            if earlier and earlier.reason == "move":
                raise ApiError(409, "This store has moved; `modeltap move --cancel` undoes that.")
            if earlier != Transfer("restore", backup):
                self._require_room(sum(table_bytes.values()), mode)
                self._require_consent(mode)
                self._gate.close(Transfer("restore", backup))
                try:
                    self._require_consent(mode)  # a call may have come just now
                except ApiError:
                    if earlier:
                        self._gate.close(earlier)
                    else:
                        self._gate.open()
                    raise
            Register(store).save_to(self._collector.data_dir / FOLDER)
            for table in tables if mode == "replace" else (*pieces.NOT_DATA, *_DERIVED):
                store.execute(f"TRUNCATE TABLE {table}")

    def add(self, backup: str, table: str, piece: bytes) -> None:
        with self._lock:
            self._require_begun(backup)
            if table not in pieces.copied_tables(self._store):
                raise ApiError(404, "No table has this name.")
            pieces.write_piece(self._store, table, piece)

    def finish(
        self, backup: str, migrations: list[str], erasures: Mapping[str, str]
    ) -> tuple[int, bool]:
        """`erasures` are files of another data directory.

        Gives how many erasures were carried out again, and whether anything had expired.
        """
        store = self._store
        with self._lock, transferring():
            self._require_begun(backup)
            self._migrate_from(migrations)
            self._rewind_deriver()
            with tempfile.TemporaryDirectory() as folder:
                for name, text in erasures.items():
                    Path(folder, name).write_text(text, "utf-8")
                erased = reapply(store, self._collector.data_dir, Path(folder))
            expired = Sweeper(store).sweep(self._collector.config, datetime.now(UTC).date())
            self._collector.gate.register.note_change()  # before any spooled record is let in
            with self._collector.deriver.paused():
                self._gate.open()
        self._collector.deriver.wake()
        return erased, bool(expired)

    def _migrate_from(self, applied: list[str]) -> None:
        """The later migrations run again, so that any which rewrites rows meets the backup's."""
        with self._store.client() as client:
            engine = schema.database_engine(client, str(client.database))
            scripts = schema.migration_scripts()
            later = [scripts[name] for name in sorted(scripts.keys() - applied)]
            schema.run_scripts(client, later, engine)

    def _require_begun(self, backup: str) -> None:
        if current_transfer(self._store) != Transfer("restore", backup):
            raise ApiError(409, "No restore of this backup is under way.")

    def _require_consent(self, mode: Mode) -> None:
        if mode == "empty" and pieces.holds_data(self._store):
            calls = figures.plural(self._store.value("SELECT count() FROM calls"), "call")
            raise ApiError(
                409,
                f"The store is not empty ({calls}), so nothing was restored: "
                "pass --merge to keep what it holds, or --replace to delete that.",
            )

    def _require_room(self, needed: int, mode: Mode) -> None:
        room = shutil.disk_usage(self._collector.data_dir).free
        if mode == "replace":
            room += sum(part.disk_bytes for part in pieces.copied_parts(self._store))
        if self._store.embedded and needed > room:
            sizes = f"{figures.size(needed)}, and the collector's disk has {figures.size(room)}"
            raise ApiError(507, f"The backup needs {sizes}.")

    def _rewind_deriver(self) -> None:
        """It must look back to the calls that the store held and the backup did not know."""
        days = {part.partition for part in active_parts(self._store) if part.table == "calls"}
        arrivals = (self._store.value(_FIRST_UNCLAIMED, {"day": day}) for day in days)
        if first := min(filter(None, arrivals), default=None):
            self._store.execute(_REWIND, {"arrival": datetime.fromisoformat(first)})
