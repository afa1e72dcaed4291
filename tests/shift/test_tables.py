import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltap.errors import ModeltapError
from modeltap.references import read_reference
from modeltap.tables import parse_table, read_table

COLUMNS = {"input": ["input", "user question"], "label": ["label"]}


def saved(tmp_path, content, name="rows.csv"):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ('input,label\n"Hi, you",1\nCafé,0\n', [2, 3]),
        ("\ufeffLABEL;User_Question\r\n1;Hi, you\r\n;\r\n0; Café \r\n", [2, 4]),
        ("Input\n\nid\tinput\tlabel\t\r7\tHi, you\t1\r8\tCafé\t0", [4, 5]),
        ('sep=|\ninput|label\n"Hi, you"|1\ninput|label\nCafé|0', [3, 5]),
        ('{"Input": "Hi, you", "label": 1}\n\n{"label": 0, "input": "Café"}', [1, 3]),
        ('[{"input": "Hi, you", "label": 1},\n {"input": "Café", "label": 0}]', [1, 2]),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content, lines):
    rows = read_table(saved(tmp_path, content), COLUMNS)
    cells = [(row.text("input"), row.text("label")) for row in rows]
    assert cells == [("Hi, you", "1"), ("Café", "0")]
    assert [row.line for row in rows] == lines


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (" \n", "is empty"),
        ("input,verdict\na,b", "needs a column named label"),
        ("input,label\na,1\nb, c,0", "line 3: 3 cells under 2 headings"),
        ('input,label\na,1\n"b,0\nc,1', "line 3: a quoted cell"),
        ("input,label,Label\na,1,0", "line 1: two columns are named label"),
        ('{"input": "a", "label": 1}\n{"input": ', "line 2: expected one JSON object"),
        ('{"input": "a", "label": 1}\n[]', "line 2: each row must be"),
        ('{"input": ' + "[" * 900, "line 1: expected one JSON object"),
        ("input,label\né,1".encode("utf-16"), "not UTF-8"),
        ("input,label\n" + "a,1\n" * 6, "more than 5 rows"),
        ("input,label\n" + "a" * 1000, "larger than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, complaint):
    with pytest.raises(ModeltapError, match=complaint):
        read_table(saved(tmp_path, content), COLUMNS, max_bytes=1000, max_rows=5)


@given(st.lists(st.text('a,;"\t\n |', max_size=8), max_size=5), st.sampled_from(",;\t|"))
def test_what_a_spreadsheet_writes_comes_back(cells, separator):
    csv.writer(file := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(
        [("input", "label"), *((cell, "x") for cell in cells)]
    )
    rows = parse_table(file.getvalue(), "rows.csv", COLUMNS)
    assert [row.text("input") for row in rows] == [cell.strip() for cell in cells]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("inputs.txt", "Hi, you\r\n\r\nBye\r\n"),
        ("inputs.csv", "Question\nHi, you\nBye"),
        ("cases.jsonl", '{"input": "Hi, you", "messages": []}\n{"input": "Bye", "id": 2}'),
        (
            "chats.jsonl",
            '{"input": [{"role": "system"}, {"role": "user", "content": "Hi, you"}]}\n'
            '{"messages": [{"role": "user", "content": [{"type": "text", "text": "Bye"}]}]}',
        ),
    ],
)
def test_reference_files(tmp_path, name, content):
    assert read_reference(saved(tmp_path, content, name)) == ["Hi, you", "Bye"]


def test_a_code_fence_is_no_row_and_accents_have_one_spelling():
    rows = parse_table("```csv\ninput\ncafe\u0301\n```\n", "pasted.csv", {"input": ["input"]})
    assert [row.text("input") for row in rows] == ["caf\u00e9"]
