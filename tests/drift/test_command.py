import json

import pytest
from click.testing import CliRunner

from modeltap_cli.main import main
from tests.drift.conftest import Story
from tests.drift.traffic import NEW_RULE, Plant, hours_ago


@pytest.fixture(scope="module")
def run(make_collector):
    collector = make_collector()
    Story(collector, "shop", Plant("prompt_edit", hours_ago(20), rate=0.3), days=4).until()
    Story(collector, "young\x1b[2J", days=1).until()

    def run(*arguments):
        return CliRunner().invoke(main, ["alerts", "--url", collector.console_url, *arguments])

    return run


def test_from_the_list_to_the_explanation_to_a_decision(run):
    assert "No alerts." in run().stderr
    listed = run("--check")
    [alert] = json.loads(run("--json").stdout)["alerts"]
    assert listed.stdout.splitlines()[1].split()[:4] == [alert["id"], "open", "shop", "refusal"]
    assert r"young\x1b[2J is still learning" in listed.stderr

    explained = run("explain", alert["link"]).stdout
    assert alert["summary"] in explained
    assert f"\n+{NEW_RULE}" in explained
    assert "WORST CALLS" in explained
    assert run("explain", f"{alert['link']}/?from=chat#causes").stdout == explained

    assert "is silent until" in run("dismiss", alert["id"]).stdout
    assert json.loads(run("accept", alert["id"], "--json").stdout)["state"] == "accepted"
    assert json.loads(run("list", "--state", "open", "--json").stdout) == {"alerts": []}
    assert json.loads(run("--state", "open", "--json", "list").stdout) == {"alerts": []}
    refused = run("dismiss", alert["id"])
    assert (refused.exit_code, "has already been accepted" in refused.stderr) == (1, True)


def test_a_backtest_tries_other_settings(run):
    assert run("backtest", "--app", "shop").stdout.endswith("1 alert in 1 incident.\n")
    tried = run("backtest", "--app=shop", "--method=sigma", "--threshold=0.1", "--json")
    assert len(json.loads(tried.stdout)["alerts"]) > 1


def test_an_option_before_a_subcommand_is_taken_or_refused(run):
    assert run("--app", "shop", "backtest").stdout.endswith("1 alert in 1 incident.\n")
    refused = run("--app", "shop", "dismiss", "4be07c1d92af")
    assert (refused.exit_code, "--app does not go with dismiss." in refused.stderr) == (2, True)


@pytest.mark.parametrize("alert_id", ["nope", "", "../calls", "a?b#c"])
def test_an_unknown_id_is_an_error(run, alert_id):
    result = run("explain", alert_id)
    assert (result.exit_code, result.stderr) == (1, "Error: No alert has this id.\n")
