"""The product, Prometheus and Alertmanager together: alerts, their links, panels and metrics."""

import json
import re
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.ops.traffic import AWKWARD_APP, CONFIG, SNAPSHOT, THRESHOLDS, Traffic
from tests.support.console import http
from tests.support.programs import program
from tests.support.prometheus import Monitoring, ask
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted(ROOT.glob("grafana/dashboards/*.json"))
    if path.stem != "traces"  # it asks ClickHouse: see tests/otlp/test_views.py
}
ALERT_OF_APP = {
    AWKWARD_APP: "ModeltapTruncation",
    "refuses": "ModeltapRefusals",
    "swapped": "ModeltapModelMismatch",
    "outage": "ModeltapProviderErrors",
    "own-fault": "ModeltapBadRequests",
    "no-usage": "ModeltapUsageMissing",
    "no-price": "ModeltapPricesMissing",
    "garbled": "ModeltapUndecodedReplies",
    "dear": "ModeltapTasksCostly",
    "slow": "ModeltapTasksSlow",
    "broken-tool": "ModeltapToolErrors",
    "retries": "ModeltapRetryStorm",
}


@pytest.fixture(scope="module")
def watched(make_product):
    return make_product(CONFIG).start()


@pytest.fixture(scope="module")
def monitoring(watched, tmp_path_factory):
    with Monitoring(tmp_path_factory.mktemp("monitoring"), watched, THRESHOLDS) as running:
        yield running


@pytest.fixture(scope="module", autouse=True)
def traffic(watched, monitoring, _upstream):
    _upstream.reset()
    sent = Traffic(watched, _upstream)
    sent.send_all()
    return sent


def calls_at(url):
    """What the page at `url` lists: the API takes the same query."""
    response = http("GET", url.replace("/calls?", "/api/calls?limit=100&"))
    assert response.status == 200, (url, response.data)
    return {call["span_id"] for call in response.json()["calls"]}


@pytest.mark.parametrize(("app", "alertname"), ALERT_OF_APP.items(), ids=ALERT_OF_APP.values())
def test_a_fault_sends_a_webhook_whose_link_lists_its_calls(
    watched, monitoring, traffic, app, alertname
):
    def link_is_right():
        link = monitoring.notified(alertname, app=app)["annotations"]["link"]
        assert link.startswith(f"{watched.console_url}/calls?")
        listed = calls_at(link)
        # A busy machine can slow down other tasks too.
        assert listed >= traffic.faulty[app] if app == "slow" else listed == traffic.faulty[app]
        return True

    eventually(link_is_right)
    alert = monitoring.notified(alertname, app=app)
    assert alert["receiver"] == ("pager" if app == "outage" else "tickets")
    assert alert["annotations"]["summary"].startswith(f"{app} (default): ")
    runbook = http("GET", alert["annotations"]["runbook_url"])
    assert runbook.data.startswith(f"# {alertname}\n".encode())


def test_a_drift_alert_sends_a_webhook_with_the_collectors_own_link(watched, monitoring):
    [opened] = watched.get("/api/alerts", signal="truncation", state="open")["alerts"]
    alert = monitoring.notified("ModeltapDrift", app="drifting", signal="truncation")
    assert alert["annotations"]["link"] == opened["link"]


def test_nothing_else_is_raised_and_an_outage_silences_its_retries(monitoring):
    def settled():
        raised = {"active": set(), "suppressed": set(), "unprocessed": set()}
        for alert in http("GET", f"{monitoring.alertmanager_url}/api/v2/alerts").json():
            labels = alert["labels"]
            raised[alert["status"]["state"]].add((labels.get("app"), labels["alertname"]))
        raised["active"].discard((None, "ModeltapDiskLow"))  # true of some test machines
        assert raised["active"] == {*ALERT_OF_APP.items(), ("drifting", "ModeltapDrift")}
        return ("outage", "ModeltapRetryStorm") in raised["suppressed"]

    eventually(settled)


def test_every_rule_evaluates(monitoring):
    rules = [rule for group in ask(monitoring.url, "rules")["groups"] for rule in group["rules"]]
    assert rules
    assert [rule["lastError"] for rule in rules if rule["health"] == "err"] == []


def panels(dashboard):
    return [panel for panel in DASHBOARDS[dashboard]["panels"] if panel["type"] != "row"]


def interpolated(expr, app=".*", model=".*"):
    values = {
        "app": app,
        "environment": ".*",
        "model": model,
        "__rate_interval": "5m",
        "__range": "1h",
    }
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], expr)


def results(monitoring, target, **filters):
    expr, now = interpolated(target["expr"], **filters), time.time()
    if target.get("instant"):
        found = monitoring.query(expr)
    else:
        found = ask(monitoring.url, "query_range", query=expr, start=now - 60, end=now, step=15)[
            "result"
        ]
    assert "NaN" not in str(found), expr
    return found


@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_every_query_returns_data_with_the_labels_that_its_panel_uses(monitoring, dashboard):
    def complete():
        for panel in panels(dashboard):
            in_links = re.findall(r"(?:labels|fields)\.(\w+)", json.dumps(panel["fieldConfig"]))
            for target in panel["targets"]:
                found = results(monitoring, target)
                assert found, f"{panel['title']}: {target['expr']}"
                used = {*in_links, *re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))}
                assert all(used <= series["metric"].keys() for series in found), panel["title"]
        return True

    eventually(complete)


def test_the_filters_narrow_the_figures(monitoring):
    [target] = next(p for p in panels("overview") if p["title"] == "Truncated")["targets"]

    def share(**filters):
        return [
            round(float(found["value"][1]), 1) for found in results(monitoring, target, **filters)
        ]

    eventually(lambda: share(app=AWKWARD_APP) == [0.7])
    assert share(app="refuses") == [0]
    assert share(app="refuses", model="another") == []


def test_variables_and_marks_have_values(watched, monitoring):
    dashboard = DASHBOARDS["overview"]
    queries = {variable["name"]: variable["query"] for variable in dashboard["templating"]["list"]}

    def values(variable, label, **filters):
        """Both kinds of variable query wrap a PromQL expression."""
        expr = re.fullmatch(rf"\w+\((.+?)(, {label})?\)", queries[variable])[1]
        return {found["metric"][label] for found in monitoring.query(interpolated(expr, **filters))}

    eventually(lambda: values("app", "app") >= ALERT_OF_APP.keys())
    assert values("environment", "environment") == {"default"}
    assert values("model", "model", app="no-price") == {SNAPSHOT, "house-model"}
    assert values("console", "public_url") == {watched.console_url}
    assert values("sole_app", "app", app="slow") == {"slow"}
    assert values("sole_app", "app", app="(slow|dear)") == set()
    eventually(lambda: monitoring.query(interpolated(dashboard["annotations"]["list"][0]["expr"])))


@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_each_panels_link_finds_something(watched, monitoring, dashboard):
    def finds_something(url, labels):
        url = re.sub(r"\${__\w+\.(?:labels|fields)\.(\w+).*?}", lambda m: quote(labels[m[1]]), url)
        url = re.sub(r"\${sole_.*?}", "", url)
        url = url.replace("${console:raw}", watched.console_url).replace("${__from}", "0")
        if "/alert/" in url:
            return http("GET", url.replace("/alert/", "/api/alerts/")).status == 200
        return calls_at(url.replace("${__to}", str(int(time.time() * 1000))))

    def all_lead_somewhere():
        for panel in panels(dashboard):
            for link in panel["fieldConfig"]["defaults"].get("links", []):
                found = results(monitoring, panel["targets"][0])
                assert any(finds_something(link["url"], s["metric"]) for s in found), panel["title"]
        return True

    eventually(all_lead_somewhere)


def test_exemplars_lead_to_traces(watched, monitoring):
    targets = [
        t for name in DASHBOARDS for p in panels(name) for t in p["targets"] if t.get("exemplar")
    ]
    assert targets
    for target in targets:
        query = interpolated(target["expr"])
        found = eventually(lambda: ask(monitoring.url, "query_exemplars", query=query))  # noqa: B023
        assert watched.lookup(found[0]["exemplars"][0]["labels"]["trace_id"])["calls"]


def scrape(watched):
    return "".join(
        http("GET", f"{url}/metrics").data.decode() for url in (watched.console_url, watched.url)
    )


def documented_metrics():
    rows = re.findall(
        r"^\| `(\w+)` \| (\w+) \|(.*?)\|", (ROOT / "docs/metrics.md").read_text(), re.M
    )
    return {
        f"modeltap_{name}": (kind, set(re.findall(r"\w+", labels))) for name, kind, labels in rows
    }


def test_the_reference_lists_exactly_what_is_exported(watched):
    documented = documented_metrics()

    def agrees():
        exported = set()
        for family in text_string_to_metric_families(scrape(watched)):
            name = family.name + ("_total" if family.type == "counter" else "")
            exported.add(name)
            for sample in family.samples:
                labels = sample.labels.keys() - {"le", "environment"}
                assert (family.type, labels) == documented.get(name), f"{name} in docs/metrics.md"
        assert exported == documented.keys()
        return True

    eventually(agrees)


def test_rules_use_only_documented_metrics():
    used = set(re.findall(r"modeltap_\w+", (ROOT / "alerts/rules.yml").read_text()))
    assert {name.removesuffix("_bucket") for name in used} <= documented_metrics().keys()


def test_the_promtool_tests_feed_series_that_the_product_exports():
    documented = documented_metrics()
    for path in ROOT.glob("alerts/tests/*.yml"):
        for name, labels in re.findall(r"series: '?(modeltap_\w+)({.*?})?", path.read_text()):
            own = set(re.findall(r'(\w+)="', labels)) - {"le", "environment", "instance"}
            assert own <= documented[name.removesuffix("_bucket")][1], (path.name, name)


def test_the_scrape_follows_prometheus_conventions(watched):
    command = [program("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=scrape(watched), capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
