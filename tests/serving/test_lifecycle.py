"""Stopping, killing and restarting each process loses nothing and counts nothing twice."""

import http.client
import shutil
import socket
import threading
import time

import psutil
import pytest
import trustme

from modeltap import frames
from tests.proxy.raw import CHAT, RawCaller
from tests.support.clickhouse import ClickHouseServer
from tests.support.console import metric_sum
from tests.support.replies import chat_events, chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def always_answered(upstream):
    upstream.respond = lambda _: Answer(chat_reply())


@pytest.fixture
def fresh(make_product):
    """Makes a product that ends with the test."""
    made = []
    yield lambda *given, **options: made.append(make_product(*given, **options)) or made[-1]
    for product in made:
        product.kill()


def call_many(product, count, value=None):
    replies = [product.send(CHAT, value or question()) for _ in range(count)]
    assert {reply.status for reply in replies} == {200}
    return [reply.headers["x-modeltap-span-id"] for reply in replies]


def spooled(product):
    return b"".join(path.read_bytes() for path in sorted(product.data_dir.glob("spool/*.spool")))


def wait_until_spooled(product, span_ids):
    eventually(lambda: all(span_id.encode() in spooled(product) for span_id in span_ids))


def assert_exactly_once(product, span_ids):
    eventually(lambda: (product.metric("calls_total") or 0) >= len(span_ids))
    calls = product.get("/api/calls", limit=1000)["calls"]
    assert sorted(call["span_id"] for call in calls) == sorted(span_ids)
    assert {call["content"] for call in calls} == {"kept"}
    assert product.metric("calls_total") == len(span_ids)


def refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_f30_sigterm_drains_open_streams_and_cuts_those_that_outlast_it(fresh, upstream):
    product = fresh("[proxy]\ndrain_seconds = 4").start()
    go_on, events = threading.Event(), chat_events()
    upstream.push(
        *(Answer(steps=[*events[:2], e, *events[2:]]) for e in (go_on, threading.Event()))
    )
    with RawCaller(product) as first, RawCaller(product) as second, RawCaller(product):
        ending, endless = (c.post(CHAT, question(stream=True)).response() for c in (first, second))
        product.processes["serve"].terminate()
        eventually(lambda: refuses_connections(product.port))
        go_on.set()
        assert ending.read() == b"".join(events)
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            endless.read()
        assert product.stop() == 0
    assert spooled(product) == b""
    assert "Traceback" not in product.log.read_text()
    product.start("collector")
    assert product.call_of(ending)["outcome"] == "complete"
    assert product.call_of(endless)["text"] == "Hi"


def test_calls_that_arrive_together_with_the_order_to_stop_are_relayed(fresh, upstream):
    product = fresh().start("proxy")
    worker = product.children("proxy")["worker 1"]
    with RawCaller(product) as kept, RawCaller(product) as unused, RawCaller(product) as silent:
        kept.post(CHAT, question()).response().read()
        silent.post(CHAT, question()).response().read()
        worker.suspend()
        product.processes["proxy"].terminate()
        eventually(lambda: "Stopping" in product.log.read_text())
        time.sleep(0.2)  # for the order to reach the worker
        callers = [caller.post(CHAT, question()) for caller in (kept, unused)]
        worker.resume()
        replies = [caller.response() for caller in callers]
        assert [(reply.status, reply.will_close) for reply in replies] == [(200, True)] * 2
        assert silent.until_closed() == b""
    assert product.stop("proxy") == 0
    assert sum(is_whole for _, is_whole in frames.payloads(spooled(product))) == 4


def test_sigterm_waits_for_a_caller_that_has_yet_to_read_its_reply(fresh, upstream, monkeypatch):
    product, authority = fresh("[proxy.tls]\ncert_file = 'tls.pem'"), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(product.folder / "tls.pem")
    authority.cert_pem.write_to_path(product.folder / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(product.folder / "authority.pem"))
    product.url = product.url.replace("http:", "https:")
    upstream.respond = lambda _: Answer(chat_reply("word " * 100_000))
    with RawCaller(product.start("proxy")) as caller:
        reply = caller.post(CHAT, question()).response()
        wait_until_spooled(product, [reply.headers["x-modeltap-span-id"]])
        product.processes["proxy"].terminate()
        with pytest.raises(psutil.TimeoutExpired):
            product.children("proxy")["worker 1"].wait(3)
        assert reply.read().count(b"word") == 100_000
        assert product.stop("proxy") == 0


def test_f40_workers_share_calls_and_none_outlives_a_killed_supervisor(fresh):
    product = fresh(arguments=["--workers=2"]).start()
    sent = call_many(product, 30)
    wait_until_spooled(product, sent)
    assert len(list(product.data_dir.glob("spool/*.spool"))) == 2
    orphans = list(product.children().values())
    product.processes["serve"].kill()
    product.processes.pop("serve").wait()
    eventually(lambda: not any(map(is_alive, orphans)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.long
def test_f32_f33_calls_outlive_a_missing_collector_a_torn_spool_and_a_wiped_store(fresh):
    product = fresh().start("proxy")
    sent = call_many(product, 10)
    wait_until_spooled(product, sent)
    product.kill()
    [segment] = product.data_dir.glob("spool/*.spool")
    data = segment.read_bytes()
    segment.write_bytes(data[:-20].replace(sent[4].encode(), b"?" * 16))
    segment.with_name("1-0.spool").write_bytes(segment.read_bytes())
    newer = segment.with_name("0-0.spool")
    newer.write_bytes(frames.FAMILY + b"2\n" + data)

    product.start("proxy")
    open_segment = call_many(product, 5)
    product.start("collector")
    assert_exactly_once(product, sent[:4] + sent[5:-1] + open_segment)
    assert product.metric("rejected_records_total") == 2
    assert newer.exists()

    # The next calls refer to content that only the lost store had been sent.
    product.stop("collector")
    shutil.rmtree(product.data_dir / "clickhouse")
    open_segment += call_many(product, 5)
    product.start("collector")
    assert_exactly_once(product, open_segment)


def test_f32_past_the_spools_cap_calls_pass_and_drops_are_counted(fresh):
    product = fresh("[proxy]\nspool_max_mb = 0.1").start("proxy")
    sent = [span for n in range(30) for span in call_many(product, 1, question(f"{n} " * 4000))]

    def dropped():
        return metric_sum(product.url, "modeltap_proxy_dropped_records_total")

    def kept():
        return [span_id for span_id in sent if span_id.encode() in spooled(product)]

    eventually(lambda: dropped() + len(kept()) == 30)
    assert 0 < len(spooled(product)) <= 0.101 * 2**20
    assert "Records are being dropped" in product.log.read_text()
    expected = kept()
    product.start("collector")
    assert_exactly_once(product, expected)
    assert_exactly_once(product, expected + call_many(product, 1, question("29 " * 4000)))


@pytest.mark.long
def test_f44_the_store_may_be_down_at_start_up(fresh, tmp_path, request):
    store = ClickHouseServer(tmp_path)
    request.addfinalizer(store.stop)
    product = fresh(f'[store]\nurl = "{store.url}/modeltap"').start()
    sent = call_many(product, 5)
    assert product.metric("store_up") == 0
    store.start()
    assert_exactly_once(product, sent)
    assert "Traceback" not in product.log.read_text()
