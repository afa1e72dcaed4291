"""Planted changes, from exchanges to alerts. One check judges all of the apps."""

import time

import pytest

from modeltap_collector.drift.signals import MEASURES
from tests.drift.conftest import Story
from tests.drift.traffic import NEW_RULE, OTHER_MODEL, Plant, hours_ago

START = hours_ago(30)
# The detector doubts the first weekend that it sees, and can then miss a rise to 0.15 for a day.
STARK = 0.35
HOSTILE = 'it\'s {a:String} \\ "%s" <b>'
PLANTS = {
    "swap": [Plant("model_swap", START, rate=STARK)],
    "canary": [Plant("model_swap", START, share=0.4, rate=0.7)],
    "prompt": [Plant("prompt_edit", START, rate=STARK)],
    "tool": [Plant("broken_tool", START)],
    "inputs": [Plant("longer_inputs", START)],
    "tail": [Plant("long_tail", START)],
    "outage": [Plant("outage", START, rate=STARK)],
    "noisy user": [Plant("noisy_user", hours_ago(60))],
    "noisy conversation": [Plant("noisy_conversation", hours_ago(60))],
    "quiet": [],
    HOSTILE: [Plant("more_refusals", START, rate=STARK)],
}


@pytest.fixture(scope="module")
def shops(make_collector):
    collector = make_collector()
    for seed, (app, plants) in enumerate(PLANTS.items()):
        Story(collector, app, *plants, seed=seed, days=5, per_day=400).until()
        collector.derive()
    collector.post("/api/drift/check")
    return collector


def alerts_of(shops, app):
    return {alert["signal"]: alert for alert in shops.get("/api/alerts", app=app)["alerts"]}


@pytest.mark.parametrize(
    ("app", "signal", "dimension", "value"),
    [
        ("swap", "truncation", "served_model", OTHER_MODEL),
        ("swap", "task_cost", "served_model", OTHER_MODEL),
        ("canary", "truncation", "served_model", OTHER_MODEL),
        ("tool", "tool_error", "tool", "order_status"),
        ("inputs", "input_length", "category", "billing"),
    ],
)
def test_the_planted_cause_comes_first_and_lists_its_calls(shops, app, signal, dimension, value):
    alert = alerts_of(shops, app)[signal]
    cause = alert["causes"][0]
    assert (alert["state"], cause["dimension"], cause["value"]) == ("open", dimension, value)
    assert cause["share"] > 0.8
    assert value in alert["summary"]
    listed = shops.get("/api/calls", **cause["filter"], content="none")["total"]
    assert 0 < listed <= shops.get("/api/calls", **alert["filter"], content="none")["total"]


def test_a_prompt_edit_comes_with_its_diff(shops):
    alert = alerts_of(shops, "prompt")["refusal"]
    change = shops.get(f"/api/alerts/{alert['id']}")["prompt_diff"]
    assert alert["causes"][0]["dimension"] == "prompt_version"
    assert change["new"] == alert["causes"][0]["value"]
    assert f"+{NEW_RULE}" in change["unified"]


def test_a_longer_tail_alerts_though_the_typical_length_stays(shops):
    alert = alerts_of(shops, "tail")["input_length"]
    assert "tokens or more" in alert["summary"]
    assert alert["after"] > 2 * alert["before"]


def test_signals_that_move_together_are_one_incident(shops):
    alerts = alerts_of(shops, "outage")
    assert {"error", "retry"} <= alerts.keys()
    assert len({alert["incident"] for alert in alerts.values()}) == 1
    # Failed calls have no served model, which must not make the requested one look guilty.
    assert alerts["error"]["causes"] == []
    beside = shops.get(f"/api/alerts/{alerts['error']['id']}")["incident"]
    assert alerts["retry"] in beside


@pytest.mark.parametrize("app", ["noisy user", "noisy conversation", "quiet"])
def test_no_one_caller_raises_an_alert(shops, app):
    assert alerts_of(shops, app) == {}


def test_an_alert_says_what_moved_and_shows_the_worst_conversations(shops):
    alert = alerts_of(shops, HOSTILE)["refusal"]
    assert alert["before"] == pytest.approx(0.015, abs=0.012)
    assert alert["after"] == pytest.approx(0.7 * STARK, abs=0.08)  # tool calls are never cut
    assert f"{alert['before']:.1%} → {alert['after']:.1%} since" in alert["summary"]
    window = {"app": HOSTILE, "since": alert["since"], "content": "none"}
    failed = shops.get("/api/calls", **window, outcome="error")["total"]
    assert alert["calls"] == shops.get("/api/calls", **window)["total"] - failed

    detail = shops.get(f"/api/alerts/{alert['id']}")
    worst = detail["conversations"]
    assert len({each["conversation_id"] for each in worst}) == len(worst) == 20
    assert all(each["text"] for each in worst)
    assert shops.lookup(worst[0]["span_id"])["calls"][0]["outcome"] == "refused"
    assert sum(detail["chart"]["calls"]) > alert["calls"]


def test_the_overview_charts_every_signal_against_its_baseline(shops):
    overview = shops.get("/api/drift", hours=120)
    assert overview["apps"][0]["state"] == "alert"
    [quiet] = [status for status in overview["apps"] if status["app"] == "quiet"]
    charts = {each["signal"]: each["charts"][0] for each in quiet["signals"] if each["charts"]}
    assert charts.keys() == {measure.signal for measure in MEASURES} - {"score:"}
    assert quiet["state"] == "ok"
    assert charts["error"]["filter"] == {"outcome": "error", "side": "0"}
    chart = charts["input_length"]
    assert set(chart["baseline"][:40]) == {None}
    rows = zip(chart["low"][60:], chart["value"][60:], chart["high"][60:], strict=True)
    inside = [low <= value <= high for low, value, high in rows if value and low]
    assert len(inside) > 50
    assert sum(inside) > 0.8 * len(inside)


def test_a_second_check_changes_nothing(shops):
    before = shops.get("/api/alerts")
    assert shops.post("/api/drift/check") == before


def test_a_backtest_finds_the_same_and_stores_nothing(shops):
    stored = shops.get("/api/alerts")
    same = shops.post("/api/drift/backtest", {"app": "tool"})
    assert [a["summary"] for a in same["alerts"]] == [
        alert["summary"] for alert in alerts_of(shops, "tool").values()
    ]
    plain = shops.post("/api/drift/backtest", {"app": "quiet", "settings": {"method": "sigma"}})
    assert len(plain["alerts"]) > 2
    before = {"app": "tool", "until": START}
    assert shops.post("/api/drift/backtest", before)["alerts"] == []
    assert shops.get("/api/alerts") == stored


def test_environments_have_baselines_of_their_own(collector):
    for environment, start in (("staging", hours_ago(20)), ("production", time.time())):
        plant = Plant("more_refusals", start, rate=0.4)
        Story(collector, "shop", plant, days=4, per_day=300, environment=environment).until()
    alerts = collector.post("/api/drift/check")["alerts"]
    assert [(a["environment"], a["signal"]) for a in alerts] == [("staging", "refusal")]


@pytest.mark.parametrize("hours", [24, 120])
def test_states_are_the_same_without_charts(shops, hours):
    apps = shops.get("/api/drift", hours=hours)["apps"]
    signals = [signal for app in apps for signal in app["signals"]]
    assert len({signal["state"] for signal in signals}) > 1
    for signal in signals:
        signal["charts"] = []
    assert shops.get("/api/drift", hours=hours, charts=False)["apps"] == apps
