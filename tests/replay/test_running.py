"""Errors, back-off, the cap and resuming."""

import asyncio
import json
import signal
import threading
from pathlib import Path

import pytest

from modeltap.errors import ModeltapError
from modeltap_evals import Variant
from tests.replay.stage import (
    NEW,
    answering,
    calling,
    lines,
    means,
    number,
    questions,
    replay,
    warns,
)
from tests.support.replies import chat_events, chat_reply
from tests.support.upstream import Answer

FAULTS = {
    "timeout": Answer(steps=[5.0]),
    "rate_limit": Answer({"error": {"message": "Slow down"}}, 429, {"Retry-After": "0"}),
    "server": Answer(b"<title>Bad gateway</title>", 502),
    "server cut stream": Answer(steps=chat_events(model=NEW)[:2]),
    "server junk": Answer(b"<html>"),
    "server nothing": Answer({}),
    "unreachable": Answer(steps=[b"data"], ending="reset"),
    "request": Answer({"error": {"message": "Too long"}}, 400),
    "wrong_model": Answer(chat_reply("receipt", "gpt-3.5-turbo")),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_error_has_a_class_and_no_score(upstream, fault):
    answering(upstream, "invoice", lambda text: FAULTS[fault] if number(text) == 3 else "invoice")
    patience = 2 if fault == "timeout" else 60
    summary = replay(
        questions(upstream.url, 10, must_mention=["invoice"]), timeout_seconds=patience
    )
    [error] = lines(summary, "errors")
    assert (error["case"], error["variant"], error["class"]) == ("3", "candidate", fault.split()[0])
    assert (summary.verdict, summary.errors) == ("inconclusive", 1)
    assert (means(summary, "must_mention"), summary.metrics["must_mention"].turns) == ((1, 1), 9)


def test_too_many_errors_void_the_run_and_end_it_early(upstream):
    answering(upstream, new=FAULTS["wrong_model"])
    summary = replay(questions(upstream.url, 12))
    assert (summary.verdict, summary.errors, summary.metrics) == ("void", 12, {})
    cases = questions(upstream.url, 300)
    summary = replay(cases)
    assert (summary.verdict, summary.finished) == ("void", False)
    assert summary.cases < 120
    answering(upstream)
    assert replay(cases).errors == 0


def test_a_crashed_grader_is_an_error(upstream):
    def fragile(subject, case):
        return 1 / int(case.id) > 0

    answering(upstream)
    summary = replay(questions(upstream.url, 10), metrics=[fragile])
    assert (summary.errors_by_class, means(summary, "fragile")) == ({"grader": 2}, (1, 1))
    assert replay(questions(upstream.url, 3), metrics=[fragile]).verdict == "void"


def test_a_rejected_parameter_fails_on_the_first_call(upstream):
    answering(upstream, new=Answer({"error": {"message": "Unsupported value: top_k"}}, 400))
    with pytest.raises(ModeltapError, match=r"first case.*Unsupported value: top_k"):
        replay(questions(upstream.url), retries=3)
    assert len(upstream.received) == 1


def test_a_recorded_failure_may_fail_again_and_has_no_answer_to_agree_with(upstream):
    cases = questions(upstream.url, 10)
    cases[0].turns[0].steps[0].outcome = "error"
    answering(upstream, lambda text: FAULTS["request"] if number(text) == 0 else "Hi there.")
    summary = replay(cases)
    assert (summary.errors, summary.metrics["word_overlap"].unpaired) == (1, 0)


@pytest.mark.parametrize("depth", [300, 600, 900, 5000])
def test_a_deeply_nested_answer_does_not_end_the_run(upstream, depth):
    nested = calling("refund")
    nested["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = (
        "[" * depth + "]" * depth
    )
    answering(upstream, "[" * depth + "]" * depth, nested)
    assert replay(questions(upstream.url, 2, label="billing")).finished


def test_a_rate_limit_and_an_outage_are_waited_out(upstream):
    answering(upstream)
    upstream.push(FAULTS["rate_limit"], Answer(b"", 529))
    assert replay(questions(upstream.url, 2), retries=2).errors == 0
    assert len(upstream.received) == 6


def test_an_estimate_over_the_cap_makes_no_call(upstream):
    with pytest.raises(ModeltapError, match=r"about \$0.00033, over the cap"):
        replay(questions(upstream.url), max_cost_usd=0.0001)
    with pytest.raises(ModeltapError, match="without a price for homemade"):
        replay(questions(upstream.url), Variant(model="homemade"), max_cost_usd=1)
    assert not upstream.received


def test_the_cap_stops_a_run_that_costs_more_than_estimated_and_it_goes_on_later(upstream):
    answering(
        upstream, new=chat_reply() | {"usage": {"prompt_tokens": 10**6, "completion_tokens": 0}}
    )
    cases = questions(upstream.url)
    stopped = replay(cases, max_cost_usd=2.1)
    assert (stopped.verdict, stopped.cases) == ("void", 5)
    assert stopped.variants["candidate"].cost_usd == pytest.approx(2)
    with Path(stopped.directory, "calls.jsonl").open("ab") as file:
        file.write(b'{"case": "torn')

    summary = replay(cases, max_cost_usd=10)

    assert (summary.directory, summary.reused_calls, summary.cases) == (stopped.directory, 10, 20)
    assert len(upstream.received) == len(lines(summary, "calls")) == 40
    assert len(lines(summary, "results")) == 40


def test_an_unknown_price_is_not_zero(upstream):
    answering(upstream)
    summary = replay(questions(upstream.url, 2), Variant(model="homemade"))
    assert summary.variants["candidate"].cost_usd is summary.estimate_usd is None
    assert warns(summary, "no price is known")


def test_a_finished_run_is_made_anew_unless_its_directory_is_named(upstream):
    answering(upstream)
    cases = questions(upstream.url, 3)
    first, second = replay(cases), replay(cases)
    assert first.directory != second.directory
    again = replay(cases, out=Path(first.directory), metrics=[lambda subject, case: 2])
    assert (len(upstream.received), means(again, "<lambda>")) == (12, (2, 2))
    with pytest.raises(ModeltapError, match="other cases, variants"):
        replay(cases, Variant(model="gpt-4o"), out=Path(first.directory))


def test_files_of_the_users_are_not_overwritten(upstream):
    Path("summary.json").write_text("mine")
    with pytest.raises(ModeltapError, match="no run's"):
        replay(questions(upstream.url, 1), out=Path())
    assert Path("summary.json").read_text() == "mine"


def test_the_directory_holds_all_that_went_in_and_out(upstream):
    Path("uv.lock").write_text("")
    answering(upstream, new="New words")
    summary = replay(questions(upstream.url, 1), Variant(model=NEW, system="Be brief"))
    facts = json.loads(Path(summary.directory, "fingerprint.json").read_text())
    assert facts["lock_files"]["uv.lock"].startswith("e3b0c442")
    assert facts["variants"]["candidate"]["models"] == [NEW]
    assert facts["variants"]["candidate"]["system"] != facts["variants"]["baseline"]["system"]
    new, _ = lines(summary, "calls")
    assert new["request"] == upstream.received[0].json
    assert new["output"]["choices"][0]["message"]["content"] == "New words"
    assert Path(summary.directory).stat().st_mode & 0o077 == 0


def test_it_runs_inside_an_event_loop(upstream):
    async def notebook():
        return replay(questions(upstream.url, 2))

    answering(upstream)
    assert asyncio.run(notebook()).cases == 2


def test_the_cap_holds_where_no_tokens_are_reported(upstream):
    answering(upstream, new=chat_reply("word " * 8000) | {"usage": None})
    summary = replay(questions(upstream.url), max_cost_usd=0.05)
    assert (summary.verdict, summary.cases) == ("void", 3)
    assert summary.variants["candidate"].cost_usd is None
    assert warns(summary, "3 calls reported no tokens")


def test_a_model_that_never_answers_is_not_waited_for(upstream):
    answering(upstream, new=FAULTS["rate_limit"])
    summary = replay(questions(upstream.url), retries=2, concurrency=1)
    assert (summary.verdict, summary.errors) == ("void", 20)
    assert sum(each.json["model"] == NEW for each in upstream.received) == 3 * 3 + 17


def test_ctrl_c_keeps_the_calls_in_flight(upstream):
    def interrupt_once(text):
        if number(text) != 5:
            return "Hi there."
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return Answer(steps=[0.2, *chat_events(model=NEW)])

    cases = questions(upstream.url)
    answering(upstream, new=interrupt_once)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            replay(cases, concurrency=2)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert len(upstream.received) < 40
    answering(upstream)
    assert (replay(cases).cases, len(upstream.received)) == (20, 40)
