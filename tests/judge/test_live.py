"""The worker and the collector's books, on a real store."""

import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from modeltap.client import Client
from modeltap.config.judge import Rule
from modeltap_collector.judging import work
from modeltap_collector.store.schema import migration_scripts, run_scripts
from modeltap_evals.judge import JudgeError
from modeltap_evals.judge.metering import deliver
from modeltap_evals.judge.rules import drawn_rules, save_rules
from tests.judge.scripts import (
    JUDGE,
    block,
    drain,
    grades,
    passing,
    scores_of,
    talk,
    worker_of,
)
from tests.support.collector import exchange
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually

CONFIG = f"""{JUDGE}concurrency = 2
[defaults.judge]
sample = 1
rules = {{ brief = "Be brief." }}
[apps.off.judge]
enabled = false
[apps.no-facts.judge]
facts = "absent.md"
[apps.half.judge]
sample = 0.5
"""
PROMPT = "You are the assistant of a shop. Answer only about orders. Sign each reply as Kim."


@pytest.fixture(scope="module")
def live(make_collector):
    return make_collector(CONFIG)


def recorded(collector, *exchanges):
    calls = collector.add(*exchanges)
    collector.derive()
    return calls


def failing(kind):
    def script(asked):
        raise JudgeError(kind, "No answer.")

    return script


def test_a_reply_is_scored_once_and_its_cost_is_kept_apart(live):
    [call] = recorded(live, talk("once"))
    traffic = live.metric("cost_usd_total", app="once")
    for expected in (1, 0):
        worker, model = worker_of(live, passing)
        drain(worker, "once")
        assert len(model.questions) == expected
    live.derive()
    shown = {
        n: (s["value"], s["source"], s["calibration"]) for n, s in scores_of(live, call).items()
    }
    assert shown == dict.fromkeys(("brief", "overall"), (90, "judge", "uncalibrated"))
    tokens = [live.metric("judge_tokens_total", app="once", type=t) for t in ("input", "output")]
    cost = live.metric("judge_cost_usd_total", app="once", purpose="live")
    assert cost == pytest.approx((3 * tokens[0] + 15 * tokens[1]) / 1e6) and cost > 0
    assert live.metric("judge_replies_total", app="once", result="scored") == 1
    assert live.metric("calls_total", app="once") == 1
    assert live.metric("cost_usd_total", app="once") == traffic
    [row] = [s for s in live.get("/api/judge")["scores"] if s["app"] == "once"][:1]
    assert (row["name"], row["mean"], row["scored"]) == ("judge.brief", 90, 1)


def test_judged_replies_are_counted_once_through_an_upgrade_and_after_their_calls_go(live):
    recorded(live, talk("stays"))
    drain(worker_of(live, passing)[0], "stays")
    for lost in ("0", "app = 'stays'"):
        live.store.execute(f"DELETE FROM judge_results WHERE {lost}")
        with live.store.client() as client:
            run_scripts(client, [migration_scripts()["0017_judge_results"]], "Atomic")
        assert live.metric("judge_replies_total", app="stays", result="scored") == 1
    live.store.execute("DELETE FROM judge_work WHERE app = 'stays'")
    assert live.metric("judge_replies_total", app="stays", result="scored") == 1


def test_whole_conversations_are_sampled_and_always_the_same_ones(live):
    turns = [(f"talk-{n}", age) for n in range(60) for age in (200, 100)]
    calls = recorded(
        live, *(talk("half", age=age, headers={"x-modeltap-conversation": c}) for c, age in turns)
    )
    conversation_of = {call.span_id: call.caller_conversation_id for call in calls}

    def sampled():
        keys = work.Desk(live.store, live.config)._waiting(
            work.Wanted(app="half"), datetime.now(UTC)
        )
        return sorted(conversation_of[span_id] for _, span_id in keys)

    chosen = sampled()
    assert chosen[::2] == chosen[1::2] and 18 < len(set(chosen)) < 42 and sampled() == chosen


def test_a_tool_call_is_judged_only_where_it_is_the_answer(live):
    def calling(name, **options):
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": '{"n": 7}'}}
        reply = chat_reply(None, finish="tool_calls", tool_calls=[call])
        return exchange(question(f"Use {name}.", **options), reply, app="tools", at=time.time() - 9)

    forced = {"type": "function", "function": {"name": "extract"}}
    calls = recorded(
        live, calling("extract", tool_choice=forced), calling("final_result"), calling("search")
    )
    worker, model = worker_of(live, passing)
    drain(worker, "tools")
    assert ["overall" in scores_of(live, call) for call in calls] == [True, True, False]
    assert all('{"n":7}' in block(asked.material, "reply") for asked in model.questions)


def test_an_idle_desk_asks_the_store_nothing_until_calls_come(live, monkeypatch):
    monkeypatch.setattr(work, "_LEAST_REST_SECONDS", 0)
    monkeypatch.setattr(work, "_REST_FACTOR", 0)
    desk, looks = work.Desk(live.store, live.config), []
    monkeypatch.setattr(desk, "_waiting", lambda *arguments: looks.append(1) or [])
    for app, expected in (("off", 1), ("off", 1), ("on", 2)):
        desk.derive(SimpleNamespace(calls=[SimpleNamespace(app=app)]))
        desk.take(work.Wanted())
        assert len(looks) == expected


def test_replies_that_cannot_be_judged_say_why_and_cost_nothing(live):
    calls = recorded(
        live,
        talk("why", finish="length"),
        talk("why", "I'm sorry, but I can't help with that request."),
        talk("why", model="claude-sonnet-4-5-20250929"),
    )
    worker, model = worker_of(live, passing)
    drain(worker, "why")
    for call, cause in zip(calls, ("cut off", "refusal", "its own model"), strict=True):
        score = scores_of(live, call)["overall"]
        assert score["value"] is None and cause in score["reason"]
    assert model.questions == []
    summaries = [each for each in live.get("/api/judge")["scores"] if each["app"] == "why"]
    assert {(each["mean"], each["unscored"]) for each in summaries} == {(None, 3)}
    assert summaries[-1]["newest_series"] == score["series"]


def test_a_verdict_waits_for_a_collector_that_is_away(upstream):
    upstream.push(Answer({"error": "The store is down."}, 503), Answer({}))
    deliver(Client(upstream.url), "/api/judge/verdicts", {"result": "scored"})
    assert [sent.json for sent in upstream.received] == [{"result": "scored"}] * 2


def test_facts_that_cannot_be_read_stop_the_spending(live):
    [call] = recorded(live, talk("no-facts"))
    worker, model = worker_of(live, passing)
    worker.catch_up("no-facts", "1h")
    assert "absent.md" in scores_of(live, call)["overall"]["reason"] == worker.trouble
    assert model.questions == []


@pytest.mark.parametrize(("kind", "tries"), [("server", 3), ("timeout", 1)])
def test_only_what_was_not_billed_is_tried_again(live, monkeypatch, kind, tries):
    monkeypatch.setattr(work, "_FIRST_RETRY", timedelta(0))
    recorded(live, talk(kind))
    before = live.get("/api/judge")["today"]["usd"]
    worker, model = worker_of(live, failing(kind))
    drain(worker, kind)
    assert len(model.questions) == tries
    assert (live.get("/api/judge")["today"]["usd"] > before + 1e-9) == (kind == "timeout")
    assert live.metric("judge_replies_total", app=kind, result=kind) == 1


def test_what_a_dead_worker_had_taken_is_not_paid_for_again(live):
    [call] = recorded(live, talk("crash"))
    assert live.post("/api/judge/work", {"app": "crash"})["call"]["span_id"] == call.span_id
    restarted = work.Desk(live.store, live.config)
    restarted.give_up_overdue(datetime.now(UTC))
    assert scores_of(live, call) == {}
    restarted.give_up_overdue(datetime.now(UTC) + timedelta(hours=1))
    assert restarted.take(work.Wanted(app="crash")).call is None
    assert "not paid twice" in scores_of(live, call)["overall"]["reason"]


def test_the_judge_sees_the_turns_that_the_provider_holds(live):
    def turn(asked, said, name, age, **fields):
        content = [{"type": "output_text", "text": said}]
        output = [{"type": "message", "role": "assistant", "content": content}]
        reply = {"id": name, "object": "response", "status": "completed", "output": output}
        request = {"model": "gpt-4o", "input": asked} | fields
        return exchange(request, reply, path="/v1/responses", app="held", at=time.time() - age)

    first = turn("Cancel it.", "Are you sure?", "resp_first", 90)
    recorded(live, first, turn("Yes.", "Done.", "resp_2", 30, previous_response_id="resp_first"))
    worker, model = worker_of(live, passing)
    worker.step({"app": "held"})
    material = model.questions[0].material
    assert [block(material, label) for label in ("user", "assistant", "reply")] == [
        "Cancel it.",
        "Are you sure?",
        "Done.",
    ]


def test_the_running_worker_keeps_to_recent_traffic_chosen_apps_and_its_cap(make_collector):
    collector = make_collector(CONFIG)
    failed = exchange(question(), {"error": {"message": "no"}}, status=500, app="shop")
    recorded(collector, talk("off"), talk("shop", age=7200), failed)
    recorded(collector, *(talk("shop") for _ in range(6)))
    in_pairs, active, most = threading.Barrier(2), [], []

    def script(asked):
        active.append(1)
        in_pairs.wait(60)
        most.append(len(active))
        active.pop()
        return passing(asked)

    worker, model = worker_of(collector, script)
    worker.start()
    eventually(lambda: worker.results["scored"] == 6)
    worker.stop(60)
    assert (max(most), worker.results.total()) == (2, 6)
    worker, model = worker_of(collector, passing)
    worker.catch_up("shop", "1d")
    assert len(model.questions) == 1


@pytest.mark.parametrize(
    ("name", "budget", "figure", "limit"),
    [
        ("claude-sonnet-4-5", "daily_budget_usd", "usd", 0.012),
        ("home-made", "daily_budget_tokens", "unpriced_tokens", 2500),
    ],
)
def test_the_budget_is_never_passed_and_loses_no_reply(make_collector, name, budget, figure, limit):
    settings = f"{budget} = {limit}\nmax_output_tokens = 64\nconcurrency = 4"
    text = CONFIG.replace("claude-sonnet-4-5", name).replace("concurrency = 2", settings)
    collector = make_collector(text)
    recorded(collector, *(talk("shop") for _ in range(10)))
    asked = 0
    for _ in range(2):  # a restart brings no new budget
        worker, model = worker_of(collector, passing, name)
        worker.catch_up("shop", "1h")
        asked += len(model.questions)
        assert budget in worker.trouble
    assert 0 < asked < 10 and 0 < collector.get("/api/judge")["today"][figure] <= limit
    assert 0 < collector.metric("judge_budget_used_ratio") <= 1
    collector.store.execute("TRUNCATE TABLE judge_spending")  # as on a new day
    waiting = work.Desk(collector.store, collector.config)._waiting(
        work.Wanted(), datetime.now(UTC)
    )
    assert len(waiting) == 10 - asked


@pytest.fixture(scope="module")
def drawing(make_collector):
    return make_collector(f"{JUDGE}[defaults.judge]\nsample = 1")


def draws(asked):
    if "rules" not in asked.schema["properties"]:
        return grades(asked.schema)
    rules = [{"name": "Signs as Kim", "text": "Sign as Kim."}]
    return {"topic": "orders", "tone": "", "rules": rules}


def test_rules_are_drawn_once_a_version_and_can_be_edited(drawing):
    def judged(prompt, version):
        headers = {"x-modeltap-prompt-version": version}
        calls = recorded(drawing, *(talk("shop", system=prompt, headers=headers) for _ in "abc"))
        worker, model = worker_of(drawing, draws)
        worker.catch_up("shop", "1h")
        drawings = [q for q in model.questions if "rules" in q.schema["properties"]]
        return {n: s["series"] for n, s in scores_of(drawing, calls[0]).items()}, drawings

    first, [asked] = judged(PROMPT, "v1")
    assert first.keys() == {"topic", "signs-as-kim", "overall"}
    assert block(asked.material, "system") == PROMPT
    assert judged(PROMPT, "v1") == (first, [])

    second, [asked] = judged(f"{PROMPT} Be quick.", "v2")
    assert block(asked.material, "earlier-rules") == "topic: orders\nsigns-as-kim: Sign as Kim."
    assert second == first  # so that harm done by the edit shows as drift

    client = Client(drawing.console_url)
    save_rules(client, "shop", "v2", [Rule(name="own", text="Be kind.")], "edited")
    assert judged(f"{PROMPT} Be quick.", "v2")[0].keys() == {"own", "overall"}
    assert [rule.name for rule in drawn_rules(client, "shop", "v1")] == ["topic", "signs-as-kim"]


def test_a_judge_that_draws_no_rules_is_not_asked_again_for_each_reply(drawing):
    calls = recorded(drawing, *(talk("poor", system=PROMPT) for _ in "abc"))
    worker, model = worker_of(drawing, passing)
    drain(worker, "poor")
    assert len(model.questions) == 1 + 3
    assert scores_of(drawing, calls[0]).keys() == {"overall"}
