"""Each call is counted once, whatever is resent, restarted or interrupted."""

import time

import pytest

from modeltap_collector.metrics.counters import LABEL_CAPS
from modeltap_collector.store import StoreUnavailable
from tests.support.collector import exchange
from tests.support.console import http
from tests.support.replies import chat_reply, question


def test_f33_batches_cut_anew_and_restarts_change_no_figure(start):
    console = start()
    records = [console.recorder.record(exchange(app="f33")) for _ in range(6)]
    for batch in (records[:3], records[:3], records[2:5]):
        console.collector.ingest.add(batch)
        console.derive()
    console = start()
    console.collector.ingest.add(records)
    console.derive()
    assert console.get("/api/calls", app="f33")["total"] == 6
    assert console.metric("calls_total", app="f33") == 6
    assert console.metric("tokens_total", app="f33", type="input") == 60
    assert console.metric("cost_usd_total", app="f33") == pytest.approx(6 * 4.5e-6)


def test_no_scrape_after_a_restart_lacks_the_counters(start):
    console = start()
    console.add(exchange(app="restarted"))
    console.derive()
    assert start().metric("calls_total", app="restarted") == 1


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("written", [False, True])
@pytest.mark.parametrize("table", ["derived_calls", "checkpoints"])
def test_f33_a_pass_that_dies_counts_once(start, monkeypatch, request, table, written, restarted):
    console, app = start(), request.node.callspec.id
    console.add(exchange(app=app), exchange(app=app))
    insert = console.store.insert

    def failing(name, rows):
        if written or name != table:
            insert(name, rows)
        if name == table:
            raise StoreUnavailable("the answer was lost")

    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(console.store, "insert", failing)
        console.derive()
    console = start() if restarted else console
    console.add(exchange(app=app))
    console.derive()
    assert console.metric("calls_total", app=app) == 3


def test_a_backlog_enters_history_but_not_the_live_counters(start):
    console, hour_ago = start(), time.time() - 3600
    console.add(exchange(app="late", at=hour_ago), exchange(app="late", at=hour_ago, seconds=3590))
    console.derive()
    assert [console.metric(n, app="late") for n in ("late_calls_total", "calls_total")] == [1, 1]


def test_f39_junk_names_overflow_and_leave_room_for_real_ones(start):
    console, missing = start(), {"error": {"message": "No such model."}}
    console.add(
        *(exchange(question(model=f"j{n}"), missing, status=404, app="f39") for n in range(300))
    )
    console.add(exchange(app="f39", seconds=0))
    console.derive()
    assert console.metric("calls_total", app="f39", model="gpt-4o-mini") == 1
    console.add(*(exchange(reply=chat_reply(model=f's"\n{n}'), app="f39") for n in range(300)))
    console.derive()
    scrape = http("GET", f"{console.console_url}/metrics").data.decode()
    assert scrape.count('modeltap_calls_total{app="f39"') <= LABEL_CAPS["model"] + 2
    assert console.metric("calls_total", app="f39") == 601
    assert console.get("/api/calls", model="j299")["total"] == 1


def test_prometheus_sees_a_new_series_as_zero_first(start):
    console = start()
    console.add(exchange(app="new"))
    console.derive()

    def scrape():
        headers = {"X-Prometheus-Scrape-Timeout-Seconds": "10"}
        lines = http("GET", f"{console.console_url}/metrics", headers=headers).data.decode()
        prefix = 'modeltap_calls_total{app="new"'
        return [line.split()[-1] for line in lines.splitlines() if line.startswith(prefix)]

    assert [scrape(), scrape()] == [["0.0"], ["1.0"]]
