"""Bursts of calls that look alike: each counts once, and none is lost."""

import random
import secrets
from datetime import UTC, datetime

import pytest

from modeltap.call import Call
from modeltap_collector.otlp.sameness import second_sightings, sighting

NOW = 1_800_000_000
ALIKE = {
    "failures": {"outcome": "error", "status": 429},
    "a mock's one id": {"outcome": "complete", "response_id": "msg_01XFDUDYJgAACzvnptvVoYEL"},
}
bursts = pytest.mark.parametrize("alike", ALIKE.values(), ids=ALIKE)
traces = pytest.mark.parametrize("trace", [None, "a" * 32], ids=["own traces", "one trace"])


def report(source, at, seconds, trace, alike):
    return Call(
        trace_id=trace or secrets.token_hex(16),
        span_id=secrets.token_hex(8),
        source=source,
        started_at=datetime.fromtimestamp(NOW + at, UTC),
        duration_seconds=seconds,
        app="shop",
        upstream="openai",
        api="otel",
        operation="chat",
        **alike,
    )


def count(reports):
    sightings = [sighting(each, stored=False) for each in reports]
    return len(reports) - len(second_sightings(sightings, {}))


@bursts
@traces
def test_calls_in_quick_succession_by_any_road(alike, trace):
    sources = random.Random(1).choices(["proxy", "middleware", "otlp"], k=90)
    assert (
        count([report(each, n / 100, 0.009, trace, alike) for n, each in enumerate(sources)]) == 90
    )


@bursts
@traces
@pytest.mark.parametrize("sources", [["otlp"], ["proxy", "middleware"]], ids=str)
def test_calls_at_one_moment(alike, trace, sources):
    assert count([report(each, 0, 1, trace, alike) for each in sources * 5]) == 5 * len(sources)


@bursts
@traces
def test_overlapping_calls_of_which_some_are_seen_twice(alike, trace):
    chance = random.Random(2)
    times = [(chance.random(), chance.uniform(0.1, 0.3)) for _ in range(100)]
    spans = [report("otlp", at, seconds + 0.004, trace, alike) for at, seconds in times]
    proxied = [report("proxy", at + 0.002, seconds, trace, alike) for at, seconds in times[:60]]
    assert count(spans + proxied) == 100


@bursts
def test_the_middlewares_span_beside_the_proxys_under_an_sdks(alike):
    reports = []
    for at in (0, 0.2, 0.4):
        sdk = report("otlp", at, 0.1, "a" * 32, alike)
        inside = alike | {"parent_span_id": sdk.span_id}
        ours = inside | {"request_headers": {"user-agent": "modeltap"}}
        reports += [sdk, report("otlp", at + 0.01, 0.08, sdk.trace_id, ours)]
        reports += [report("proxy", at + 0.05, 0.01, sdk.trace_id, inside)]
    assert count(reports) == 3


@pytest.mark.parametrize(("host", "calls"), [("api.openai.com", 2), ("modeltap:4100", 1)])
def test_a_span_that_names_the_providers_host_did_not_pass_the_proxy(host, calls):
    failed = ALIKE["failures"]
    span = report("otlp", 0, 1, None, failed | {"upstream_url": f"https://{host}"})
    assert count([span, report("proxy", 0, 1, None, failed)]) == calls
