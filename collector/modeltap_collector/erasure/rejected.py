"""Clears a collector's folder of records that could not be stored."""

from contextlib import suppress
from pathlib import Path

from modeltap import frames
from modeltap_collector.erasure.gate import Gate

FOLDER = "rejected"


def clear_rejected(folder: Path, gate: Gate, until: float) -> None:
    """Nobody can tell whose a damaged piece is, so all from before `until` go."""
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            record = frames.record_in(*next(frames.payloads(path.read_bytes()), (b"", False)))
            if gate.is_erased(record.call) if record else path.stat().st_mtime <= until:
                path.unlink()
