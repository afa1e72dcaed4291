"""Opening, showing and importing datasets, with no collector."""

import json
from pathlib import Path

import pytest

from modeltap.errors import ModeltapError
from modeltap_evals.case import Case
from modeltap_evals.datasets import open_dataset
from modeltap_evals.datasets.draft import Draft

GOLDEN = """\
Question,Intent,Must mention,Forbidden references,Tone notes,Split,Owner
"Where is it, ann@example.org?",billing,"30 days; 1,200",Globex,Warm,Dev,Bo
Cancel my plan,Cancel,,,,,
Cancel my plan,Cancel,,,,,
Is VAT included?,billing,"[[""VAT"",""tax""]]",,,,
Send my receipt,Billing.,,,,,
"""


def many(count, **fields):
    return [{"input": f"Question {n}"} | fields for n in range(count)]


def test_a_teams_table_becomes_masked_cases(repository):
    Path("golden.csv").write_text(GOLDEN)

    said = repository.run("create golden --from golden.csv")

    assert "not used: Owner." in said.stderr
    assert "1 repeated row" in said.stderr
    cases = list(open_dataset("golden", split="all").cases())
    assert [case.label for case in cases] == ["billing", "Cancel", "billing", "billing"]
    assert cases[0].input == "Where is it, person1@masked.example?"
    assert (cases[0].must_mention, cases[2].must_mention) == (
        ["30 days", "1,200"],
        [["VAT", "tax"]],
    )
    assert (cases[0].forbidden_references, cases[0].tone_notes) == (["Globex"], "Warm")
    assert (cases[0].split, cases[0].expected_from.by) == ("validation", "person")

    edited = repository.path("golden").read_text().replace("Cancel my plan", "End my plan")
    repository.path("golden").write_text(edited)
    assert repository.json("add golden --from golden.csv")["added"] == 0
    assert repository.path("golden").read_text() == edited
    copy = repository.json("create copy --from datasets/golden.jsonl")
    assert copy["version"] == open_dataset("golden").version


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_dataset(repository):
    Path("a.csv").write_text("input,label\nHello,greet\nBye,leave\n")
    Path("b.csv").write_bytes(
        b"\xef\xbb\xbfMy set;\r\n\r\nINPUT; Label\r\nHello ;greet\r\n;\r\nBye;leave"
    )
    made = [repository.json(f"create {name} --from {name}.csv")["version"] for name in "ab"]
    assert made[0] == made[1]


def test_rows_with_one_input_share_a_split_and_chats_keep_their_messages(repository):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    rows = [{"input": chat, "ideal": f"Hello {n}"} for n in range(10)]
    Path("own.jsonl").write_text("\n".join(map(json.dumps, rows)))

    made = repository.json("create own --from own.jsonl --expected-from gpt-4o-2024-08-06")

    assert made["splits"] == {"train": 10}
    dataset = open_dataset("own")
    assert {(case.input, len(case.messages)) for case in dataset.cases()} == {("Hi", 2)}
    assert "under comparison" in dataset.warnings(["gpt-4o"])[-1]
    assert "under comparison" not in dataset.warnings(["gpt-4o-mini"])[-1]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ("label\nx", "needs a column named input"),
        ("input,label\n", "has no rows"),
        ("input,label\n,x", "line 2: the input is empty"),
        ("input,split\na,holdout", "line 2: Invalid enum value 'holdout' - at `split`"),
        ("id,input\n1,a\n1,b", "line 3: line 2 has the id 1 too"),
        ('{"messages": ["hi"]}', "line 1: each message needs a role"),
        ("input,tools\na,[oops", "line 2: tools is not valid JSON"),
    ],
)
def test_a_bad_table_names_its_fault_and_changes_nothing(repository, table, complaint):
    repository.write("set", many(1))
    Path("own.csv").write_text(table)
    assert complaint in repository.refusal("create set --replace --from own.csv")
    assert repository.cases("set") == many(1)


def test_test_cases_stay_closed_unless_asked_for(repository):
    hidden = {"id": "t", "input": "A held-out okapi", "split": "test", "label": "okapi"}
    repository.write("set", [{"input": "Open"}, hidden])

    dataset = open_dataset("set")

    assert ([case.id for case in dataset.cases()], dataset.held_out) == (["line-1"], 1)
    for words in ("show set", "show set --json", "list", "list --json"):
        assert "okapi" not in repository.run(words).output
    assert "--split test" in repository.refusal("show set t")
    assert "--split all" in repository.refusal("show set line-1 --split train")
    assert "okapi" in repository.run("show set t --split test").stdout


@pytest.mark.parametrize(
    ("cases", "warning"),
    [
        (many(29), "tiny"),
        (many(40, conversation_id="c"), "tiny"),
        (many(38, label="yes") + many(2, label="no"), "95% of its labels are yes"),
        (many(38, category="a") + many(2, category="b"), "95% of its cases are in a"),
        (many(40, recorded_at="2020-01-01T00:00:00"), "stale"),
        (
            many(40, conversation_id=None)
            + many(1, id="x", conversation_id="c")
            + many(1, conversation_id="c", split="test"),
            "not independent",
        ),
    ],
)
def test_a_set_that_would_mislead_says_so(repository, cases, warning):
    repository.write("bad", cases)
    repository.write("good", many(20, label="yes") + many(20, label="no"))
    bad, good = repository.json("list")["datasets"]
    assert [warning in each for each in bad["warnings"]] == [True]
    assert good["warnings"] == []


def test_the_version_follows_the_content_and_not_the_line_endings(repository):
    repository.write("set", many(3))
    path, dataset = repository.path("set"), open_dataset("set")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert open_dataset(path).version == dataset.version
    repository.write("set", many(4))
    assert open_dataset(path).version != dataset.version
    with pytest.raises(ModeltapError, match="changed while it was in use"):
        dataset.cases()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b'{"input": "a", "must_menton": []}', "must_menton"),
        (b'{"input": "a", "version": 2}', "newer modeltap"),
        (b'{"input": "a", "id": "line-1"}', "line 1 has the id"),
        (b'{"label": "a"}', "neither input nor messages"),
        (b'{"input": "caf\xe9"}', "not a case"),
        (b"<<<<<<< HEAD", "merge conflict"),
        (b"question,label", "--from FILE"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, complaint):
    (path := tmp_path / "set.jsonl").write_bytes(b'{"input": "fine"}\n' + line)
    with pytest.raises(ModeltapError, match=f"set.jsonl, line 2: .*{complaint}"):
        open_dataset(path)


def test_a_name_is_found_from_anywhere_in_the_repository(repository, monkeypatch):
    repository.write("invoices", many(1))
    for made in (".git", "src/datasets"):
        Path(made).mkdir(parents=True)
    monkeypatch.chdir("src")
    assert open_dataset("invoices").path == Path("../datasets/invoices.jsonl")
    assert "did you mean invoices?" in repository.refusal("show invoice")


def test_an_edit_saved_during_an_addition_is_not_lost(repository):
    repository.write("set", many(1))
    draft = Draft("set", "add")
    repository.write("set", many(2))
    with pytest.raises(ModeltapError, match="changed meanwhile"):
        draft.write([Case(id="new", input="New")])
    assert repository.cases("set") == many(2)
    assert list(Path("datasets").iterdir()) == [repository.path("set")]


def test_a_cases_text_cannot_drive_the_terminal(repository):
    repository.write("set", [{"input": "\x1b[2J", "label": "\x1b[2J", "notes": "\x1b[2J"}] * 5)
    for words in ("show set", "show set line-1", "list"):
        assert "\\x1b[2J" in repository.run(words).output


def test_ids_that_are_personal_data_are_replaced(repository):
    rows = "id,conversation_id,input\nann@example.org,bo@example.org,Hi\n7,bo@example.org,Bye"
    Path("own.csv").write_text(rows)
    repository.run("create own --from own.csv")
    first, second = repository.cases("own")
    assert "@" not in repository.path("own").read_text()
    assert (first["conversation_id"], second["id"]) == (second["conversation_id"], "7")


def test_an_address_that_a_row_asks_for_stays_and_is_reported(repository):
    Path("own.csv").write_text("input,must_mention\nWho can help?,help@example.org")
    assert "In 1 row, an email" in repository.run("create own --from own.csv").stderr
    assert repository.cases("own")[0]["must_mention"] == ["help@example.org"]
