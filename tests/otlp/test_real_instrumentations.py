"""Other projects' instrumentations and exporters, run as their users run them."""

import subprocess
from pathlib import Path

import pytest

from tests.otlp.weather import SERVED, WORDS, answers, run_app
from tests.support.product import clean_environment
from tests.support.programs import program
from tests.support.waiting import eventually

WITH_CONTENT = {
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_only",
    "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
}
PACKAGES = [
    ("opentelemetry.instrumentation.genai.openai", "openai"),
    ("openinference.instrumentation.openai", "openai"),
    ("opentelemetry.instrumentation.openai", "openai"),  # OpenLLMetry
    # With Anthropic, the SDK's own span is a second observation of each call.
    ("openinference.instrumentation.anthropic", "anthropic"),
    ("opentelemetry.instrumentation.anthropic", "anthropic"),
    ("none", "anthropic"),
]


def assert_weather_calls(calls, api):
    asks, cut_short, limited = calls
    assert [call["outcome"] for call in calls] == ["tool_call", "truncated", "error"]
    assert (asks["served_model"], asks["model_check"]) == (SERVED[api], "match")
    assert (asks["input_tokens"], asks["cache_read_tokens"], asks["output_tokens"]) == (110, 100, 5)
    assert (cut_short["input_tokens"], cut_short["output_tokens"]) == (10, 5)
    assert (asks["stream"], cut_short["stream"]) == (False, True)
    assert asks["cost_usd"] > 0
    assert (limited["status"], limited["served_model"], limited["cost_usd"]) == (429, None, None)


@pytest.mark.parametrize(("package", "api"), PACKAGES)
def test_an_agent_is_recorded(collector, upstream, app, package, api):
    upstream.push(*answers(api))
    urls = f"{upstream.url}/v1", upstream.url
    trace_id = run_app(package, api, urls, collector.console_url, app, **WITH_CONTENT)
    collector.derive()

    found = collector.lookup(trace_id)
    assert_weather_calls(found["calls"], api)
    asks, cut_short, _ = found["calls"]
    assert (asks["app"], asks["upstream"], asks["parameters"]["max_tokens"]) == (app, api, "64")
    assert "GET /weather" in [span["name"] for span in found["spans"]]
    assert collector.metric("tokens_total", app=app, type="input") == 120
    assert collector.metric("provider_errors_total", app=app, kind="rate_limit") == 1
    if package == "none":
        assert (asks["content"], asks["text"]) == ("not_kept", None)
        return
    assert [(t["name"], t["arguments"]) for t in asks["tool_calls"]] == [
        ("weather", {"city": "Zürich"})
    ]
    assert cut_short["text"] == "".join(WORDS)
    assert collector.get("/api/calls", app=app, q="zürich warm")["total"] >= 1
    assert collector.metric("tool_results_total", app=app, tool="weather", result="ok") == 1


def test_with_the_proxy_too_each_call_counts_once(product, upstream, app):
    package, api = PACKAGES[1]  # which sends no traceparent
    upstream.push(*answers(api))
    urls = f"{product.url}/app/{app}/openai/v1", f"{product.url}/app/{app}/anthropic"
    trace_id = run_app(package, api, urls, product.console_url, app)

    def answered_by_the_proxy():
        calls = product.get("/api/calls", app=app)["calls"][::-1]
        return [call["source"] for call in calls].count("proxy") == 3 and calls

    calls = eventually(answered_by_the_proxy)
    assert_weather_calls(calls, api)
    assert len(product.lookup(trace_id)["calls"]) == 3
    eventually(lambda: product.metric("calls_total", app=app) == 3)
    assert product.metric("tokens_total", app=app, type="input") == 120


@pytest.mark.parametrize("encoding", ["http", "proto"])
def test_the_node_exporter(collector, app, encoding):
    folder = Path(__file__).with_name("node")
    node = program("node")
    if not (folder / "node_modules").is_dir():
        pytest.skip("@opentelemetry/sdk-trace-base is missing: npm install in tests/otlp/node")
    environment = clean_environment(OTEL_EXPORTER_OTLP_ENDPOINT=collector.console_url)
    command = [node, folder / "app.js", encoding, app]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    found = collector.lookup(done.stdout.strip())
    [call], [root] = found["calls"], found["spans"]
    assert (call["app"], call["parent_span_id"]) == (app, root["span_id"])
    assert (call["model_check"], call["outcome"]) == ("mismatch", "complete")
    assert (call["input_tokens"], call["text"]) == (12, "Grüezi 👋")
    assert root["attributes"]["cart.total"] == 9.5
