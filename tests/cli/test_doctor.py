import json

import pytest

from modeltap import frames
from modeltap.proxy_report import ProxyReport
from modeltap_cli import proxies
from modeltap_cli.checkup import proxy_findings, variable_findings
from tests.support.collector import exchange
from tests.support.console import http
from tests.support.replies import chat_reply
from tests.support.upstream import Answer
from tests.support.waiting import eventually, free_port

PROXY = "http://127.0.0.1:5100"
UPSTREAMS = {"openai": "https://api.openai.com", "anthropic": "https://api.anthropic.com"}
REPORT = ProxyReport("elsewhere", PROXY, UPSTREAMS, needs_token=False)


def faults(result):
    return [c["check"] for c in json.loads(result.stdout)["checks"] if c["level"] == "fault"]


def test_a_sound_product_passes_and_no_upstream_is_contacted(product, upstream):
    eventually(lambda: product.get("/api/status")["proxies"])
    result = product.run("doctor")
    assert result.returncode == 0 and product.url in result.stdout
    assert upstream.url not in result.stdout and upstream.received == []


def test_upstreams_are_tried_when_asked(modeltap, tmp_path, upstream):
    urls = {"openai": upstream.url, "anthropic": upstream.url}
    urls["gemini"] = f"http://127.0.0.1:{free_port()}"
    lines = [f'upstreams.{name}.url = "{url}"' for name, url in urls.items()]
    (tmp_path / "modeltap.toml").write_text("\n".join(lines))
    assert faults(modeltap("doctor", "--json")) == []
    assert faults(modeltap("doctor", "--json", "--upstreams")) == ["upstream"]
    assert upstream.received == []


def test_a_collector_that_hangs_or_is_something_else_is_a_fault(modeltap, upstream, monkeypatch):
    monkeypatch.setattr(proxies, "_PATIENCE_SECONDS", 0.2)
    for answer in (Answer(steps=[5]), Answer([])):
        upstream.push(answer)
        assert faults(modeltap("doctor", "--json", "--url", upstream.url)) == ["collector"]


@pytest.mark.parametrize(
    "answers",
    [
        [Answer({"error": "No such route."}, 404)],
        [Answer({"token": None})],
        [
            Answer({"token": None, "roles": ["admin", "write"], "apps": None}),
            Answer({"store_up": 1}),
        ],
    ],
)
def test_a_collector_of_another_release_is_named_as_that(modeltap, upstream, answers):
    upstream.push(*answers)
    result = modeltap("doctor", "--url", upstream.url)
    assert (result.exit_code, "as a collector of this release" in result.stdout) == (1, True)


def test_every_fault_is_listed_and_the_status_is_1(modeltap, tmp_path):
    (tmp_path / "modeltap.toml").write_text("tokn = 1")
    result = modeltap("doctor", "--json", "--url", f"http://127.0.0.1:{free_port()}")
    assert (result.exit_code, faults(result)) == (1, ["config", "collector"])


def test_recent_trouble_is_a_warning_with_the_command_that_lists_it(shared, modeltap):
    [call] = shared.add(exchange(reply=chat_reply(finish="length")))
    result = modeltap("doctor")
    command = result.stdout.partition("1 cut off: modeltap ")[2].splitlines()[0]
    assert result.exit_code == 0 and call.span_id in modeltap(*command.split()).stdout


def test_settings_under_a_name_that_is_almost_an_apps_are_a_warning(shared, modeltap, tmp_path):
    shared.add(*(exchange(app=name) for name in ("helpdesk", "care", "Care", "shop-1", "shop-2")))
    (tmp_path / "modeltap.toml").write_text("[apps.helpdsk]\n[apps.care]\n[apps.shop-1]")
    checks = json.loads(modeltap("doctor", "--json").stdout)["checks"]
    assert [check["text"] for check in checks if check["check"] == "apps"] == [
        "The calls of Care fall under [defaults], not under [apps.care].",
        "The calls of helpdesk fall under [defaults], not under [apps.helpdsk].",
    ]


def test_records_that_the_collector_could_not_store_are_a_fault(collector, modeltap):
    junk = {"body": b"not a frame", "headers": {"Content-Type": frames.MEDIA_TYPE}}
    assert http("POST", f"{collector.console_url}/api/spool", **junk).status == 200
    result = modeltap("doctor", "--url", collector.console_url)
    assert (result.exit_code, "could not store 1 record:" in result.stdout) == (1, True)


def test_drops_are_a_fault():
    report = ProxyReport("elsewhere", PROXY, UPSTREAMS, needs_token=False, dropped=3)
    assert [found.level for found in proxy_findings([report])] == ["ok", "fault"]


@pytest.mark.parametrize(
    ("variables", "level"),
    [
        ({"OPENAI_BASE_URL": f"{PROXY}/app/a/openai/v1/"}, "ok"),
        ({"OPENAI_BASE_URL": f"{PROXY}/openai"}, "fault"),
        ({"OPENAI_BASE_URL": f"{PROXY}/v1"}, "fault"),
        ({"ANTHROPIC_BASE_URL": f"{PROXY}/anthropic/v1"}, "fault"),
        ({"ANTHROPIC_BASE_URL": "127.0.0.1:5100/anthropic"}, "fault"),
        ({"ANTHROPIC_BASE_URL": "https://u:hunter2@own.example/hunter2"}, "warn"),
        ({"ANTHROPIC_BASE_URL": f"{PROXY}/anthropic", "http_proxy": "http://out"}, "fault"),
        ({"ANTHROPIC_BASE_URL": f"{PROXY}/anthropic", "http_proxy": "x", "NO_PROXY": "*"}, "ok"),
    ],
)
def test_base_urls(variables, level):
    [found] = variable_findings(variables, [REPORT])
    assert found.level == level and "hunter2" not in found.text
