"""On a small file system of the test's own."""

import shutil
import subprocess

import pytest

from modeltap_collector.retention.disk import reserve_bytes
from tests.otlp import spans
from tests.retention.stock import midnight
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually

MB, GB = 1 << 20, 1 << 30


@pytest.mark.parametrize(
    ("room", "stored", "largest_part", "expected"),
    [
        (500 * GB, 0, 0, 5 * GB),
        (100 * GB, 400 * GB, 10 * GB, 24 * GB),
        (3 * GB, 0, 0, 1 * GB),  # a laptop that is nearly full still records
        (1 * GB, 8 * GB, 1 * GB, 3 * GB),
        (10 * MB, 0, 0, 32 * MB),
    ],
)
def test_the_reserve_fits_the_disk(room, stored, largest_part, expected):
    assert reserve_bytes(room, stored, largest_part, spool_cap=4 * GB) == expected


@pytest.fixture
def small(make_product):
    product = make_product("apps.old.retention.content_days = 5")
    product.data_dir.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", product.data_dir]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("This account may not mount a file system.")
    try:
        yield product.start()
    finally:
        product.kill()
        subprocess.run(["umount", "--lazy", product.data_dir], check=True)


def test_on_a_low_disk_records_wait_and_all_else_works(small, upstream):
    upstream.respond = lambda received: Answer(chat_reply())

    def call(user):
        return small.send("/openai/v1/chat/completions", question(user), {"x-modeltap-user": user})

    first = call("ann")
    small.call_of(first)
    old = spans.chat(spans.dialogue("expiringword"), at=midnight(3).timestamp())
    spans.send(small, old, app="old")
    ballast = small.data_dir / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(small.data_dir).free - 24 * MB))
    eventually(lambda: small.metric("ingest_paused", reason="disk"))
    waiting = call("bob")
    assert waiting.status == 200
    for span in (spans.span(), spans.chat()):
        assert spans.post(small, spans.encode(spans.request(span))).status == 503
    assert "The disk is low" in small.log.read_text()
    assert "disk is low" in small.run("retention").stdout

    small.stop()
    (small.folder / "modeltap.toml").write_text("apps.old.retention.content_days = 1")
    small.start()
    small.post("/api/erasures", {"user": "ann"})
    eventually(lambda: small.get("/api/calls")["total"] == 1)
    eventually(lambda: small.lookup(old["spanId"])["calls"][0]["content"] == "expired")
    assert small.post("/api/sql", {"query": "SELECT count() FROM spans"})["rows"] == [[0]]

    ballast.unlink()
    assert small.call_of(waiting)["user"] == "bob"
    assert small.metric("ingest_paused", reason="disk") == 0
