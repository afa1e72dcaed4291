"""Erasures and restores, where several collectors share the store."""

import threading
import uuid

import pytest

from modeltap_collector.erasure import contents
from tests.backups.commands import run_json
from tests.erasure.people import dangling, ids, spool, stored, tables_with, turns
from tests.otlp.spans import chat, dialogue, send
from tests.support.waiting import eventually


@pytest.mark.long
def test_the_next_leader_finishes_an_erasure(make_collector, monkeypatch):
    database = f"erasing_{uuid.uuid4().hex}"
    old = make_collector(database=database, jobs=True)
    eventually(lambda: old.store.value("SELECT count() FROM leases WHERE name = 'leader'"))
    new = make_collector(database=database, jobs=True)
    old.add(*turns(["hello", "my wombat is ill"], user="ann"))
    kept = new.add(*turns(["hello"], user="bob"))
    is_halfway, go_on, delete = threading.Event(), threading.Event(), contents.delete_unused

    def stall_once(*arguments):
        if not is_halfway.is_set():
            is_halfway.set()
            go_on.wait(120)
        delete(*arguments)

    monkeypatch.setattr(contents, "delete_unused", stall_once)
    asked = new.post("/api/erasures", {"user": "ann"})
    try:
        assert is_halfway.wait(90)
        assert tables_with(new, "wombat") == {"contents"}
        tenure = old.collector.lease._tenure
        monkeypatch.setattr(tenure, "take", lambda seat: False)  # as if it had run out
        tenure.give_up()
        eventually(lambda: new.get(f"/api/erasures/{asked['id']}")["state"] == "done", 90)
    finally:
        go_on.set()
    old.close()
    assert tables_with(new, "wombat") == set()
    assert stored(new) == ids(kept)
    assert not dangling(new)
    new.close()


@pytest.mark.parametrize("restores", ["itself", "another"])
def test_no_collector_takes_content_as_stored_that_a_restore_has_replaced(
    make_collector, tmp_path, restores
):
    database = f"restoring_{uuid.uuid4().hex}"
    ours, other = (make_collector(database=database) for _ in range(2))
    run_json(ours, "backup", tmp_path / "empty")
    first, second = map(ours.recorder.record, turns(["hello", "again"]))
    assert spool(ours, [first]).status == 200
    send(ours, chat(dialogue()))

    run_json(ours if restores == "itself" else other, "restore", tmp_path / "empty", "--replace")
    assert spool(ours, [second]).status == 409  # so the proxy sends its segment again
    send(ours, chat(dialogue()))
    assert len(stored(ours)) == 1
    assert not dangling(ours)
