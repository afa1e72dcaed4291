import json
import subprocess
from pathlib import Path

import jsonschema
import pytest

from grafana.boards import render_all
from tests.support.programs import program

FOLDER = Path(__file__).parents[2] / "grafana"
DASHBOARDS = sorted(FOLDER.glob("dashboards/*.json"))
each_dashboard = pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def validator():
    """Grafana's own types as a JSON Schema. `npm install --prefix grafana` provides them."""
    generator = program(
        "ts-json-schema-generator", FOLDER / "node_modules/.bin/ts-json-schema-generator"
    )
    options = ["--path", "schema.ts", "--type", "Checked", "--no-type-check", "--expose", "none"]
    schema = subprocess.run([generator, *options], cwd=FOLDER, capture_output=True, check=True)
    return jsonschema.Draft7Validator(json.loads(schema.stdout))


def schema_errors(validator, dashboard):
    """The dashboard's type says nothing of each kind of panel, so those are checked beside it."""
    for annotation in dashboard["annotations"].get("list", ()):
        del annotation["expr"], annotation["titleFormat"]  # the Prometheus plugin's own keys
    checked = {"dashboard": dashboard, "stat": [], "table": [], "timeseries": [], "lines": []}
    for panel in dashboard["panels"]:
        if panel["type"] not in ("row", "traces"):
            checked[panel["type"]].append(panel["options"])
        if panel["type"] == "timeseries":
            checked["lines"].append(panel["fieldConfig"]["defaults"]["custom"])
    return [jsonschema.exceptions.best_match([error]) for error in validator.iter_errors(checked)]


def test_the_dashboards_are_fresh():
    committed = {path.name: path.read_text() for path in DASHBOARDS}
    assert committed == render_all(), "run `python -m grafana`"


@each_dashboard
def test_it_passes_grafanas_schema(path, validator):
    errors = schema_errors(validator, json.loads(path.read_text()))
    assert [f"{error.json_path}: {error.message[-200:]}" for error in errors] == []


@pytest.mark.parametrize(("right", "wrong"), [('"w": 4', '"w": "4"'), ('"bottom"', '"below"')])
def test_the_schema_catches_mistakes(validator, right, wrong):
    spoilt = (FOLDER / "dashboards/overview.json").read_text().replace(right, wrong, 1)
    assert schema_errors(validator, json.loads(spoilt))


@each_dashboard
def test_panels_fill_the_grid_without_gaps_or_overlaps(path):
    cells = [
        (at["x"] + x, at["y"] + y)
        for at in (panel["gridPos"] for panel in json.loads(path.read_text())["panels"])
        for x in range(at["w"])
        for y in range(at["h"])
    ]
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]
