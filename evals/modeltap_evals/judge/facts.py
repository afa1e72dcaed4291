"""Reads the file of what is true now: prose, a list or a table."""

from pathlib import Path

from modeltap.errors import ModeltapError
from modeltap.tables import read_text

MAX_BYTES = 256 << 10  # all of it is sent with every reply that is judged


def read_facts(path: Path) -> str:
    """The judge reads it as a person would, so a table needs no particular columns."""
    lines = (line.strip() for line in read_text(path, MAX_BYTES).split("\n"))
    facts = "\n".join(line for line in lines if line.strip(',;|\t" '))
    if not facts:
        raise ModeltapError(f"{path} holds no facts.")
    return facts
