"""Prints to a terminal or a pipe. Recorded text goes through `inert`, `one_line` or a table.

Durations, costs and times are spelt by `modeltap.figures`.
"""

import io
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import click
import msgspec

Tone = Literal["bad", "warn", "good", "dim", "bold", "accent"]
_STYLES: dict[Tone, dict[str, Any]] = {
    "bad": {"fg": "red", "bold": True},
    "warn": {"fg": "yellow"},
    "good": {"fg": "green"},
    "dim": {"dim": True},
    "bold": {"bold": True},
    "accent": {"fg": "cyan"},
}
# Controls but tab and newline, line separators, bidirectional overrides, surrogates, and the
# invisible tag letters that can hide a whole instruction.
_ACTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_GAP = "  "
_NARROWEST = 8


def inert(text: str) -> str:
    """`text` with whatever a terminal would obey spelt out, as in \\x1b."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(inert(text).split())


def paint(text: str, tone: Tone | None) -> str:
    """Colours text that is inert already, unless the output is a pipe or NO_COLOR is set."""
    if tone is None or not text or width() is None or os.environ.get("NO_COLOR"):
        return text
    return click.style(text, **_STYLES[tone])


def width() -> int | None:
    """None in a pipe, where lines are neither wrapped nor cut."""
    return max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else None


def echo(lines: str | Iterable[str] = "") -> None:
    """Prints text that is inert already."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors != "backslashreplace":
        sys.stdout.reconfigure(errors="backslashreplace")
    click.echo(lines if isinstance(lines, str) else "\n".join(lines))


def note(text: str) -> None:
    """A remark for the person, on standard error so that it stays out of pipes."""
    click.echo(inert(text), err=True)


def echo_json(value: Any, *, indent: bool = True) -> None:
    """Prints UTF-8 JSON that parses to the same value, and is inert as it stands."""
    encoded = msgspec.json.encode(value)
    text = msgspec.json.format(encoded, indent=2 if indent else -1).decode()
    click.echo(_ACTIVE.sub(lambda found: json.dumps(found[0])[1:-1], text).encode())


def cells(text: str) -> int:
    """How many columns of a terminal `text` takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fit(text: str, room: int) -> str:
    """One line of text, cut with an ellipsis if it is wider than `room`."""
    if cells(text) <= room:
        return text
    from rich.cells import set_cell_size

    return set_cell_size(text, room - 1) + "…"


class Column(NamedTuple):
    title: str
    right: bool = False
    shrinks: bool = False  # cut to fit a narrow terminal; never set it for an id
    optional: bool = False  # left out of a narrow terminal, the last such column first


Cell = str | tuple[str, Tone | None]


def table(columns: Sequence[Column | str], rows: Iterable[Sequence[Cell]]) -> list[str]:
    """The lines of a table with a heading. Its cells are made inert here."""
    heads = [Column(column) if isinstance(column, str) else column for column in columns]
    titles: list[Cell] = [(head.title, "bold") for head in heads]
    body = [[_plain(cell) for cell in row] for row in (titles, *rows)]
    widths = _widths(heads, [max(cells(row[n][0]) for row in body) for n in range(len(heads))])

    def padded(text: str, tone: Tone | None, n: int) -> str:
        text = fit(text, widths[n])
        padding = " " * (widths[n] - cells(text))
        return padding + paint(text, tone) if heads[n].right else paint(text, tone) + padding

    return [_GAP.join([padded(*row[n], n) for n in widths]).rstrip() for row in body]


def echo_table(columns: Sequence[Column | str], rows: Iterable[Sequence[Cell]]) -> None:
    echo(table(columns, rows))


def _plain(cell: Cell) -> tuple[str, Tone | None]:
    return (one_line(cell), None) if isinstance(cell, str) else (one_line(cell[0]), cell[1])


def _widths(heads: Sequence[Column], natural: Sequence[int]) -> dict[int, int]:
    """The width of each column that is shown, by its position."""
    widths, room = dict(enumerate(natural)), width()
    if room is None:
        return widths

    def excess(floor: int = sys.maxsize) -> int:
        needed = [min(w, floor) if heads[n].shrinks else w for n, w in widths.items()]
        return sum(needed) + len(_GAP) * (len(needed) - 1) - room

    for n in reversed(range(len(heads))):
        if heads[n].optional and excess(2 * _NARROWEST) > 0:
            del widths[n]
    floor = next((w for w in range(room, _NARROWEST, -1) if excess(w) <= 0), _NARROWEST)
    return {n: min(w, floor) if heads[n].shrinks else w for n, w in widths.items()}
