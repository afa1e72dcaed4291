"""Recorded text as bounded, wrapped and inert lines."""

from collections.abc import Iterator
from typing import NamedTuple

from modeltap import figures
from modeltap_cli import terminal
from modeltap_cli.terminal import Tone, cells, inert, paint

# No recorded line starts at the margin, so none can pass for one of ours.
GUTTER = "  │ "


class Bound(NamedTuple):
    lines: int
    characters: int


def quoted(text: str, bound: Bound | None, gutter: str = GUTTER) -> list[str]:
    text = text.strip("\r\n")
    shown = text
    if bound:
        shown = "\n".join(text[: bound.characters].split("\n")[: bound.lines])
    painted = paint(gutter, "dim")
    lines = [
        (painted + line).rstrip()
        for paragraph in inert(shown).split("\n")
        for line in _wrap(paragraph, cells(gutter))
    ]
    if hidden := len(text) - len(shown):
        rest = figures.plural(hidden, "more character")
        lines.append(paint(f"{gutter[:-2]}… {rest} (--all shows them)", "dim"))
    return lines


def hanging(label: str, text: str, tone: Tone | None = None) -> list[str]:
    """`text` as one paragraph after `label`, and indented past it where it wraps."""
    first, *rest = _wrap(terminal.one_line(text), cells(label))
    indent = " " * cells(label)
    return [paint(label + first, tone), *(indent + paint(line, tone) for line in rest)]


def _wrap(line: str, indent: int) -> Iterator[str]:
    if (width := terminal.width()) is None:
        yield line
        return
    line, room = line.expandtabs(4), max(width - indent, 10)
    if cells(line) <= room:
        yield line
        return
    from rich.cells import chop_cells

    words: list[str] = []
    used = -1
    for word in line.split(" "):
        for piece in [word] if cells(word) <= room else chop_cells(word, room):
            if used + 1 + cells(piece) > room and words:
                yield " ".join(words)
                words, used = [], -1
            words.append(piece)
            used += 1 + cells(piece)
    yield " ".join(words)
