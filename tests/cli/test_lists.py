"""`calls`, `tail` and `sql`."""

import json
import signal
import subprocess
import time

import pytest

from modeltap.client import Client, CollectorError
from modeltap_cli.arrivals import Arrivals
from modeltap_cli.commands import calls
from tests.support.collector import exchange
from tests.support.product import MODELTAP, clean_environment
from tests.support.replies import chat_reply, question


def add(collector, app, count=1, **options):
    return [c.span_id for c in collector.add(*(exchange(app=app, **options) for _ in range(count)))]


def ids(found):
    return sorted(call["span_id"] for call in found)


def test_calls_filters_and_pages(shared, modeltap, monkeypatch):
    monkeypatch.setattr(calls, "_PAGE", 2)
    add(shared, "list", 4)
    [cut] = add(shared, "list", request=question(model="o3"), reply=chat_reply(finish="length"))
    page = json.loads(modeltap("calls", "--app", "list", "-n", "3", "--json").stdout)
    assert (len(set(ids(page["calls"]))), page["total"]) == (3, 5)
    _, row = modeltap("calls", "--app", "list", "--outcome", "Truncated").stdout.splitlines()
    assert cut in row and "truncated+mismatch" in row
    wrong = modeltap("calls", "--since", "whenever")
    assert wrong.exit_code == 1 and "since" in wrong.stderr


@pytest.mark.parametrize("earlier", [0, 3])
def test_tail_misses_no_call_and_repeats_none(shared, earlier):
    app = f"tail-{earlier}"
    before = add(shared, app, 30) + add(shared, app, 30)
    arrivals = Arrivals(Client(shared.console_url), {"app": app}, "none")
    started = arrivals.start(earlier)
    assert len(started) == earlier and set(ids(started)) <= set(before[30:])
    assert arrivals.poll() == []
    long_stream = add(shared, app, at=time.time() - 7200, seconds=7200)
    assert ids(arrivals.poll()) == long_stream
    burst = add(shared, app, 300)
    assert ids(arrivals.poll()) == sorted(burst)
    assert arrivals.poll() == []


def test_tail_finds_an_insert_that_lands_behind_later_ones(shared):
    arrivals = Arrivals(Client(shared.console_url), {"app": "slow"}, "none")
    assert arrivals.start(10) == []
    [first, *_] = add(shared, "slow", 50)
    assert len(arrivals.poll()) == 50
    shared.store.execute(
        "INSERT INTO calls SELECT * REPLACE ('behind' AS span_id, received_at - 5 AS received_at) "
        f"FROM calls WHERE calls.span_id = '{first}'"
    )
    assert ids(arrivals.poll()) == ["behind"]


def test_tail_loses_nothing_when_a_poll_fails_midway(shared):
    class Flaky(Client):
        fails = True

        def get(self, path, parameters=None):
            if self.fails and "cursor" in parameters:
                self.fails = False
                raise CollectorError("down")
            return super().get(path, parameters)

    arrivals = Arrivals(Flaky(shared.console_url), {"app": "flaky"}, "none")
    arrivals.start(0)
    added = add(shared, "flaky", 50)
    with pytest.raises(CollectorError):
        arrivals.poll()
    assert ids(arrivals.poll()) == sorted(added)


def test_tail_prints_into_a_pipe_at_once_and_ends_on_ctrl_c(shared):
    [old] = add(shared, "piped")
    command = [*MODELTAP, "tail", "--app", "piped", "--url", shared.console_url]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=clean_environment()
    ) as tail:
        try:
            assert old in tail.stdout.readline()
            [new] = add(shared, "piped")
            assert new in tail.stdout.readline()
            tail.send_signal(signal.SIGINT)
            assert tail.wait(30) == 0
        finally:
            tail.kill()


def test_sql(modeltap):
    query = "SELECT 12345 AS n, NULL AS gone, ['a'] AS list"
    assert modeltap("sql", query).stdout == '    n  gone  list\n12345  NULL  ["a"]\n'
    piped = modeltap("sql", "-", "--json", stdin=f"\ufeff-- saved\r\n{query};\r\n".encode())
    assert json.loads(piped.stdout) == [{"n": 12345, "gone": None, "list": ["a"]}]
    refused = modeltap("sql", "DROP TABLE calls")
    assert refused.exit_code == 1 and "read-only" in refused.stderr


def test_sql_as_json_keeps_columns_that_share_a_name(modeltap):
    query = "SELECT 0 AS a, 0 AS a, 0 AS a_2 UNION ALL SELECT 1, 2, 3"
    assert {"a": 1, "a_3": 2, "a_2": 3} in json.loads(modeltap("sql", query, "--json").stdout)
