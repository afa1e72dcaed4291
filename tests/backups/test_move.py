import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from modeltap.client import Client, CollectorError
from modeltap.config.servers import StoreConfig
from modeltap_collector.backups import pieces
from modeltap_collector.backups.move import Move
from modeltap_collector.backups.source import Source
from modeltap_collector.store import open_store
from tests.backups.commands import run
from tests.retention.stock import midnight, task
from tests.support.collector import exchange
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually, free_port


def test_calls_before_during_and_after_a_move_are_all_counted_once(
    make_product, upstream, clickhouse
):
    product, sent = make_product().start(), []
    upstream.respond = lambda received: Answer(chat_reply())

    def call():
        sent.append(product.send("/openai/v1/chat/completions", question(f"Number {len(sent)}")))

    for _ in range(3):
        call()
    eventually(lambda: product.metric("calls_total") == 3)
    url = f"{clickhouse.url}/moved"
    with ThreadPoolExecutor(1) as pool:
        moving = pool.submit(product.run, "move", url, timeout=600)
        while not wait([moving], 0.5).done:
            call()
    assert f'url = "{url}"' in moving.result().stdout, moving.result().stderr
    call()
    assert product.metric("ingest_paused", reason="move") == 1
    checked = product.run("doctor")
    assert (checked.returncode, "The store has moved" in checked.stdout) == (1, True)
    assert product.call_of(sent[0])["text"] == "Hi there."
    with pytest.raises(CollectorError, match="has moved"):
        product.post("/api/feedback", {"id": "any", "name": "thumb", "value": 1})

    product.stop()
    (product.folder / "modeltap.toml").write_text(f'store.url = "{url}"')
    product.start()
    eventually(lambda: product.metric("calls_total") == len(sent))
    calls = product.get("/api/calls", limit=1000)["calls"]
    assert [call["content"] for call in calls] == ["kept"] * len(sent)
    assert "has not moved" in run(product, "move", "--cancel").output


@pytest.fixture(scope="module")
def source(make_collector):
    console = make_collector(database="leaving")
    for days in (2, 1):
        task(console, "shop", "word", midnight(days).timestamp())
    console.derive()
    return console


@pytest.mark.long
def test_an_interrupted_move_copies_only_what_differs(source, clickhouse, tmp_path, monkeypatch):
    target = open_store(StoreConfig(url=f"{clickhouse.url}/resumed"), tmp_path)
    written, write = [], pieces.write_piece

    class Interrupted(Source):
        def hold(self, *, held):
            super().hold(held=held)
            if held:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Move(Interrupted(Client(source.console_url)), target).run()
    source.add(exchange(at=time.time()))
    source.store.execute(f"ALTER TABLE contents DROP PARTITION '{midnight(2):%F}'")
    monkeypatch.setattr(pieces, "write_piece", lambda *a: (written.append(a[1]), write(*a)))
    rows = Move(Source(Client(source.console_url)), target).run()
    assert sorted(written) == ["calls", "contents"]
    assert rows["calls"] == target.value("SELECT count() FROM calls") == 5
    assert target.value("SELECT min(day) FROM contents") == f"{midnight(1):%F}"

    assert "already holds data" in run(source, "move", f"{clickhouse.url}/resumed").output
    assert run(source, "move", "--cancel").exit_code == 0
    source.add(exchange())
    target.close()


def test_a_wrong_destination_leaves_the_source_recording(source, clickhouse):
    for url, expected in (
        (f"{clickhouse.url}/leaving", "already uses"),
        (f"http://user:secret@127.0.0.1:{free_port()}", "cannot be reached"),
        ("clickhouse://user:secret@127.0.0.1", "http://"),
    ):
        result = run(source, "move", url)
        assert (result.exit_code, expected in result.output) == (1, True), result.output
        assert "secret" not in result.output
    source.add(exchange())
