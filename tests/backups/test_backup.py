import json
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from modeltap.client import Client
from modeltap.errors import ModeltapError
from modeltap_collector.backups import pieces
from modeltap_collector.backups.archive import open_archive
from modeltap_collector.backups.backup import write_backup
from modeltap_collector.backups.source import Source
from modeltap_collector.erasure.eraser import Eraser
from modeltap_collector.erasure.register import Register
from modeltap_collector.store import StoreUnavailable
from tests.backups.commands import contents_of, run, run_json
from tests.otlp.spans import chat, send
from tests.otlp.test_seen_twice import wire
from tests.retention.stock import stock, tables_with, task
from tests.store.conftest import start
from tests.support.collector import exchange

__all__ = ["start"]


@pytest.fixture(scope="module")
def original(make_collector):
    console = make_collector()
    stock(console, "shop", "oldword", 3)
    task(console, "shop", "annword", time.time() - 60, user="ann")
    console.derive()
    return console


@pytest.fixture(scope="module")
def backup(original, tmp_path_factory):
    path = tmp_path_factory.mktemp("backups") / "one.backup"
    run_json(original, "backup", path)
    return path


def test_a_restored_store_equals_the_original_and_goes_on_counting(
    original, backup, start, tmp_path
):
    console = start()
    for _ in range(5):  # an idle deriver has passes of its own
        console.derive()
    assert run_json(console, "restore", backup)["calls"] == 5
    assert contents_of(console.store) == contents_of(original.store)
    assert console.get("/api/calls") == original.get("/api/calls")
    assert console.get("/api/calls", q="annword")["total"] == 2
    task(console, "shop", "newword", time.time() - 20)
    console.derive()
    assert console.metric("calls_total") == original.metric("calls_total") + 2 == 4

    run_json(console, "backup", tmp_path / "again")
    assert (tmp_path / "again").stat().st_mode & 0o777 == 0o600
    assert [path.name for path in tmp_path.iterdir()] == ["again"]
    assert "--force" in run(console, "backup", tmp_path / "again").output
    assert run_json(console, "backup", tmp_path / "again", "--force")["rows"]["calls"] == 7

    before = contents_of(console.store)
    assert "not empty (7 calls)" in run(console, "restore", backup).output
    assert contents_of(console.store) == before

    # What is in both counts once, and what only the store has is derived again.
    assert run_json(console, "restore", backup, "--merge")["calls"] == 7
    console.derive()
    assert console.metric("calls_total") == 4
    assert console.metric("late_calls_total") == 3
    assert [found["calls"] for found in console.get("/api/tasks")["tasks"]] == [2, 2, 1, 2]

    assert run_json(console, "restore", backup, "--replace")["calls"] == 5
    assert contents_of(console.store) == contents_of(original.store)


def test_a_restored_call_that_a_proxy_reports_late_counts_once(collector, start, tmp_path):
    at, console, reply_id = time.time() - 5, start(), "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG"
    send(collector, chat({"gen_ai.response.id": reply_id}, at=at), app="twice")
    run_json(collector, "backup", tmp_path / "spans")
    console.add(exchange())
    run_json(console, "restore", tmp_path / "spans", "--replace")
    wire(console, "twice", at + 0.01, id=reply_id)()
    assert [call["source"] for call in console.get("/api/calls")["calls"]] == ["proxy"]


def test_calls_that_arrived_before_the_backup_was_made_are_counted_after_a_merge(backup, collector):
    collector.add(exchange(app="early", at=time.time() - 7200))
    collector.store.execute("""
        INSERT INTO calls SELECT * REPLACE (
            started_at AS received_at, version + 1 AS version) FROM calls""")
    run_json(collector, "restore", backup, "--merge")
    collector.derive()
    assert collector.metric("calls_total", app="early") == 1


@pytest.mark.long
def test_a_backup_is_whole_although_calls_passes_and_merges_come_between_its_pieces(
    make_collector, tmp_path, monkeypatch
):
    busy, copy = make_collector(), make_collector()
    monkeypatch.setattr(pieces, "_PIECE_BYTES", 1000)
    task(busy, "busy", "first", time.time() - 50)
    busy.derive()
    interruptions = {"call_links", "tasks", "calls", "contents"}

    class Interrupted(Source):
        def pieces(self, part):
            if part.table in interruptions:
                interruptions.remove(part.table)
                task(busy, "busy", part.table, time.time() - 40 + len(interruptions))
                busy.derive()
                busy.store.execute(f"OPTIMIZE TABLE {part.table} FINAL")
            return super().pieces(part)

    write_backup(Interrupted(Client(busy.console_url)), tmp_path / "busy")
    calls = run_json(copy, "restore", tmp_path / "busy")["calls"]
    copy.derive()
    assert not interruptions
    assert copy.metric("calls_total") == copy.metric("tool_results_total") * 2 == calls == 8
    assert {call["content"] for call in copy.get("/api/calls")["calls"]} == {"kept"}
    assert [found["calls"] for found in copy.get("/api/tasks")["tasks"]] == [2] * 4


def repacked(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(
                name, json.dumps(change(json.loads(data))) if name.endswith("json") else data
            )


def test_a_file_that_is_not_a_whole_backup_changes_nothing(original, backup, tmp_path):
    data, bad = backup.read_bytes(), tmp_path / "bad"
    before = contents_of(original.store)

    def complaint():
        result = run(original, "restore", bad, "--replace")
        assert result.exit_code == 1
        return result.output

    assert "No such file" in complaint()
    for wrong, expected in (
        (b"", "not a modeltap backup"),
        (data[: len(data) // 2], "end is missing"),
        (data[:100] + bytes([data[100] ^ 1]) + data[101:], "damaged"),
    ):
        bad.write_bytes(wrong)
        assert expected in complaint()
    for change, expected in (
        ({"format": "other"}, "not a modeltap backup"),
        ({"version": 2, "tables": 5}, "newer modeltap"),
        ({"migrations": ["9999_later"]}, "newer modeltap (9999_later)"),
        ({"tables": {"calls": {"pieces": ["lost"]}}}, "damaged"),
        ({"tables": {"system.one": {}}}, "a table that modeltap lacks"),
    ):
        repacked(backup, bad, lambda manifest, change=change: manifest | change)
        assert expected in complaint()
    assert contents_of(original.store) == before
    assert original.get("/api/retention")["paused"] == []


def test_no_changed_byte_gives_other_rows(backup, tmp_path):
    data, bad = backup.read_bytes(), tmp_path / "bad"
    with open_archive(backup) as archive:
        expected = list(archive.pieces())
    for position in range(0, len(data), 97):
        bad.write_bytes(data[:position] + bytes([data[position] ^ 0x88]) + data[position + 1 :])
        with suppress(ModeltapError), open_archive(bad) as archive:
            assert list(archive.pieces()) == expected


def test_an_interrupted_restore_takes_no_records_until_it_is_run_again(
    original, backup, make_collector, monkeypatch, tmp_path
):
    console, write = make_collector(database="interrupted"), pieces.write_piece

    def failing(store, table, piece):
        if table == "contents":
            raise StoreUnavailable("The server went away.")
        write(store, table, piece)

    with monkeypatch.context() as patch:
        patch.setattr(pieces, "write_piece", failing)
        assert "run this command again" in run(console, "restore", backup).output
    console.close()
    console = make_collector(database="interrupted")
    for work in (lambda: console.add(exchange()), console.derive):
        with pytest.raises(StoreUnavailable, match="being filled"):
            work()
    assert console.metric("ingest_paused", reason="restore") == 1
    for reading in (("calls",), ("sql", "SELECT preview FROM calls")):
        assert "being filled" in run(console, *reading).output
    assert "not whole" in run(console, "backup", tmp_path / "half").output
    run_json(console, "restore", backup)
    assert contents_of(console.store) == contents_of(original.store)


@pytest.mark.long
def test_who_was_forgotten_after_the_backup_stays_forgotten(backup, make_collector, tmp_path):
    console, elsewhere = make_collector(), make_collector()
    assert "those people are back" in run(console, "restore", backup).output
    console.post("/api/erasures", {"user": "ann"})
    assert Eraser(Register(console.store)).run() == 1
    Register(console.store).save_to(tmp_path)
    [file] = tmp_path.iterdir()
    text = file.read_text()
    file.write_text(text[:-9])
    assert "unreadable" in run(elsewhere, "restore", backup, f"--erasures={tmp_path}").output
    assert not elsewhere.get("/api/retention")["paused"]
    file.rename(tmp_path / "Copy of it (1).json").write_text(text + "\r\n", "utf-8-sig")
    for target, option in ((console, "--replace"), (elsewhere, f"--erasures={tmp_path}")):
        restored = run_json(target, "restore", backup, option)
        assert (restored["calls"], restored["erased_again"]) == (3, 1)
        assert tables_with(target.store, "annword") == set()


def test_what_has_expired_does_not_come_back(backup, make_collector):
    console = make_collector("[defaults.retention]\ncontent_days = 2")
    assert "past its retention" in run(console, "restore", backup).output
    assert tables_with(console.store, "oldword") == set()
    assert console.get("/api/calls", q="annword")["total"] == 2


def test_a_backup_of_version_1_and_schema_10_restores(collector):
    """The file is never rewritten."""
    assert (
        run_json(collector, "restore", Path(__file__).with_name("version-1.backup"))["calls"] == 5
    )
    collector.derive()
    [call] = collector.get("/api/calls", q="pinned ships")["calls"]
    assert (call["text"], call["scores"][0]["reason"]) == ("pinned ships.", "pinned")
    assert [found["calls"] for found in collector.get("/api/tasks")["tasks"]] == [2, 1, 2]
    assert (collector.metric("calls_total"), collector.metric("late_calls_total")) == (2, 3)
