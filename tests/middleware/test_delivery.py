"""Outages, full queues, forks and the end of the program."""

import threading

import pytest

import modeltap
from modeltap.middleware import courier, outbox
from tests.backups.commands import run_json
from tests.middleware.conftest import KEY
from tests.support.replies import chat_events, chat_reply, question
from tests.support.upstream import Answer, Upstream
from tests.support.waiting import eventually, free_port

RULES = {"role": "system", "content": "Be brief."}


@pytest.fixture
def ask(gpt, upstream):
    """Each call repeats a system message, which is sent to the collector only once."""
    upstream.respond = lambda received: Answer(chat_reply())
    create = gpt().chat.completions.create
    return lambda text="Hello": create(
        **question(messages=[RULES, {"role": "user", "content": text}])
    )


@pytest.fixture
def stand_in(app, monkeypatch):
    """A scripted server in the collector's place."""
    server = Upstream()
    server.respond = lambda received: Answer({})
    monkeypatch.setenv("MODELTAP_URL", server.url)
    yield server
    server.close()


def are_whole(calls, count):
    return len(calls) == count and all("Be brief." in str(call["messages"]) for call in calls)


def test_an_outage_loses_nothing(ask, collector, recorded, monkeypatch):
    monkeypatch.setenv("MODELTAP_URL", f"http://127.0.0.1:{free_port()}")
    replies = [ask(), ask("More")]
    modeltap.feedback(replies[1].id, "thumb", True)
    assert not modeltap.flush(0.3)
    monkeypatch.setenv("MODELTAP_URL", collector.console_url)
    calls = recorded()
    assert are_whole(calls, 2) and calls[1]["scores"]


def test_a_silent_collector_holds_up_no_call(ask, stand_in):
    answer = threading.Event()
    stand_in.respond = lambda received: answer.wait(60) and Answer({})
    ask()
    assert not modeltap.flush(0.3)
    assert ask("More").id
    answer.set()
    assert modeltap.flush(45)


@pytest.mark.parametrize(
    ("module", "limit"), [(outbox, "MAX_BYTES"), (courier, "MAX_WAITING_BYTES")]
)
def test_a_drop_is_logged_and_leaves_later_calls_whole(
    ask, recorded, monkeypatch, caplog, module, limit
):
    monkeypatch.setattr(outbox, "_QUIET_SECONDS", 0)
    with monkeypatch.context() as full:
        full.setattr(module, limit, -1)
        ask()
        assert recorded() == []
    ask("More")
    assert are_whole(recorded(), 1)
    assert "modeltap dropped 1 " in caplog.text


def test_a_refused_export_leaves_later_calls_whole(ask, stand_in, collector, recorded, monkeypatch):
    stand_in.push(Answer({}, 400))
    ask()
    assert modeltap.flush(45)
    monkeypatch.setenv("MODELTAP_URL", collector.console_url)
    ask("More")
    assert are_whole(recorded(), 1)


def test_a_collector_that_comes_back_empty_is_given_what_later_calls_need(
    ask, stand_in, collector, recorded, monkeypatch
):
    ask()
    assert modeltap.flush(45)
    stand_in.respond = lambda received: Answer({}, 503)
    ask("More")
    eventually(lambda: not modeltap.flush(0.3) and len(stand_in.received) > 1)
    monkeypatch.setenv("MODELTAP_URL", collector.console_url)
    assert are_whole(recorded()[-1:], 1)


def test_a_store_that_a_restore_has_replaced_is_given_what_later_calls_need(
    ask, collector, recorded, tmp_path
):
    run_json(collector, "backup", tmp_path / "earlier")
    ask()
    assert modeltap.flush(45)
    run_json(collector, "restore", tmp_path / "earlier", "--replace")
    ask("More")
    assert are_whole(recorded()[-1:], 1)


def test_a_batch_too_large_for_an_ingress_is_split(ask, stand_in):
    def limited(received):
        return Answer({}, 413 if len(received.body) > 500_000 else 200)

    stand_in.respond = limited
    for letter in "abcd":
        ask(f"{letter} " * 150_000)
    assert modeltap.flush(45)
    taken = b"".join(each.body for each in stand_in.received if limited(each).status == 200)
    assert all(f"{letter} ".encode() * 150_000 in taken for letter in "abcd")


def test_keys_stay_in_the_process(ask, stand_in):
    with modeltap.task():
        modeltap.feedback(ask(f"My key is {KEY}").id, "thumb", 0)
    assert modeltap.flush(45)
    sent = b"".join(each.body + bytes(each.headers) for each in stand_in.received)
    assert b"My key is" in sent and KEY.encode() not in sent


def test_parent_and_children_each_deliver_their_own_at_exit(program, upstream, app, recorded):
    hang = Answer(steps=[*chat_events()[:2], threading.Event()])
    upstream.respond = lambda received: hang if b"stream" in received.body else Answer(chat_reply())
    output = program(
        """
        import multiprocessing, os, sys
        ask(connect(), "parent")
        stream = connect().chat.completions.create(model="gpt-4o-mini", messages=[], stream=True)
        if (child := os.fork()) == 0:
            ask(connect(), "fork")
            sys.exit()
        os.waitpid(child, 0)
        forking = multiprocessing.get_context("fork")
        worker = forking.Process(target=lambda: ask(connect(), "worker"))
        worker.start()
        worker.join()
        """,
        OTEL_SERVICE_NAME=app,
        OTEL_BSP_SCHEDULE_DELAY="600000",
        OTEL_BSP_EXPORT_TIMEOUT="45000",
    )
    assert "modeltap" not in output.stderr
    assert [call["outcome"] for call in recorded()] == ["complete", "cancelled", *["complete"] * 2]


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_program_ends_without_its_collector(program, upstream, stand_in, is_silent):
    upstream.push(Answer(chat_reply()))
    stand_in.push(Answer(status=None, steps=[threading.Event()]))
    output = program(
        "print(ask(connect()).model)",
        MODELTAP_URL=stand_in.url if is_silent else f"http://127.0.0.1:{free_port()}",
        OTEL_BSP_EXPORT_TIMEOUT="500" if is_silent else "600000",
    )
    assert output.stdout == "gpt-4o-mini\n"
    assert output.stderr == "modeltap could not deliver 1 records before the program ended.\n"
