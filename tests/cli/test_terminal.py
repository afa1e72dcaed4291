import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltap import figures
from modeltap_cli import terminal
from modeltap_cli.showing.prose import GUTTER, quoted
from modeltap_cli.terminal import Column

HOSTILE = "a\x1b]52;c;aGk=\x07\x1b[2J\x9b31m\rb\x08\u202e\u2066\U000e0041\x7f"


def is_inert(text):
    return not any(
        (unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") and c not in "\n\t")
        or unicodedata.bidirectional(c) in ("LRO", "RLO", "LRE", "RLE", "LRI", "RLI", "FSI")
        for c in text
    )


def test_no_character_stays_active():
    assert is_inert(terminal.inert("".join(map(chr, range(0x110000)))))


def test_ordinary_text_is_unchanged():
    text = "tab\there\n你好 שלום 👩‍👧 \\x1b"
    assert terminal.inert(text) == text


def test_json_is_inert_and_parses_to_the_same_value(capsys):
    terminal.echo_json({HOSTILE: [HOSTILE, "你好"]})
    printed = capsys.readouterr().out
    assert is_inert(printed)
    assert json.loads(printed) == {HOSTILE: [HOSTILE, "你好"]}


@given(st.text(st.sampled_from("ab 你\t\n\x1b"), max_size=400))
def test_wrapping_fits_the_terminal_and_loses_only_spaces(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(terminal, "width", lambda: 40)
        patch.setenv("NO_COLOR", "1")
        lines = quoted(text, None)
    assert all(terminal.cells(line) <= 40 and line.startswith(GUTTER[:-1]) for line in lines)
    kept = "".join(line[len(GUTTER) :] for line in lines)
    assert kept.replace(" ", "") == "".join(terminal.inert(text).split())


def test_a_table_fits_a_terminal_without_cutting_ids(monkeypatch):
    columns = ["ID", Column("TEXT", shrinks=True), Column("MORE", optional=True)]
    rows = [["f" * 16, "你好" * 40, "x" * 30]]
    assert terminal.table(columns, rows)[1] == "  ".join(rows[0])
    monkeypatch.setattr(terminal, "width", lambda: 50)
    line = terminal.table(columns, rows)[1]
    assert line.startswith("f" * 16) and line.endswith("…") and terminal.cells(line) == 50


@pytest.mark.parametrize(
    ("spell", "value", "text"),
    [
        (figures.cost, None, "unknown"),
        (figures.cost, 0, "$0"),
        (figures.cost, 4.5e-9, "$0.0000000045"),
        (figures.cost, 0.0123, "$0.012"),
        (figures.cost, 0.00155, "$0.0016"),
        (figures.cost, 0.0999, "$0.10"),
        (figures.duration, 1.15, "1.2 s"),
        (figures.percent, 0.0625, "6.3%"),
        (figures.cost, 1234.5, "$1,234.50"),
        (figures.duration, None, "unknown"),
        (figures.duration, 0.0002, "<1 ms"),
        (figures.duration, 0.9999, "1.0 s"),
        (figures.duration, 59.99, "1 min 0 s"),
        (figures.duration, 7260, "2 h 1 min"),
        (figures.size, 999_900, "1 MB"),
        (figures.count, None, "unknown"),
    ],
)
def test_figures(spell, value, text):
    assert spell(value) == text
