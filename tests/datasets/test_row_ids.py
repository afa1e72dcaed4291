"""Which rows of a team's file a dataset has already."""

import json
from pathlib import Path

import pytest

WORDING = "61e286f24c77"  # of "Cancel it"


def added(repository, *rows):
    Path("own.jsonl").write_text("\n".join(json.dumps({"input": "Cancel it"} | r) for r in rows))
    return repository.json("add set --from own.jsonl")["added"]


@pytest.mark.parametrize(
    "other", [{"system": "Airline"}, {"tools": [{"name": "cancel"}]}, {"state": 0}, {}]
)
def test_the_same_input_in_another_setting_is_another_case(repository, other):
    repository.write("set", [{"input": "Hi"}])
    assert added(repository, {"system": "Shop"}) == 1
    assert added(repository, other) == 1
    assert added(repository, other, {"system": "Shop"}) == 0
    assert {case["conversation_id"] for case in repository.cases("set")[1:]} == {WORDING}


def test_cases_that_were_named_by_their_input_alone_are_found(repository):
    rows = [{"id": "mine"}, {"system": "Shop"}, {}, {"system": "Shop", "label": "x"}, {"state": 1}]
    stored = [{"id": f"{WORDING}-{n}", "input": "Edited"} | row for n, row in enumerate(rows, 1)]
    repository.write("set", stored)
    assert added(repository, *rows) == 0
    assert added(repository, {"system": "Airline"}) == 1
