"""`modeltap dataset` on recorded traffic."""

import json
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from modeltap.client import Client
from modeltap.errors import ModeltapError
from modeltap_cli.main import main
from modeltap_evals.datasets import open_dataset, transcripts
from tests.datasets.talks import Talk, record, requests_of
from tests.drift.traffic import Plant, Traffic, hours_ago, store
from tests.support.collector import exchange
from tests.support.console import http
from tests.support.replies import chat_reply, claude_reply, question
from tests.support.upstream import Answer

FAILURE = '{"error": "the mail server is down"}'


@pytest.fixture(scope="module")
def site(make_collector):
    return make_collector('[apps.private]\ncontent = "none"')


@pytest.fixture(autouse=True)
def _point_at_site(site, monkeypatch):
    monkeypatch.setenv("MODELTAP_URL", site.console_url)


def invoice_talk(app, number, turns=3, tool="resend_invoice", result="sent", **headers):
    talk = Talk(app, **headers).say(f"Invoice {number} never came.", f"Shall I resend {number}?")
    talk.say("Yes.", "Done.", tool, {"invoice": number}, result)
    return talk.say("Thanks!") if turns == 3 else talk


def give(site, talk, value, name="resolved", place=-1):
    site.post("/api/feedback", {"id": talk.span(place), "name": name, "value": value})


def opened(name, split="all"):
    return list(open_dataset(name, split=split).cases())


def test_each_condition_holds_of_the_whole_conversation(site, repository):
    good = [invoice_talk("support", n) for n in range(3)]
    others = [
        invoice_talk("support", 10, turns=2),
        invoice_talk("support", 11, tool="refund"),
        invoice_talk("support", 12, result=FAILURE),
        invoice_talk("sales", 13),
    ]
    unresolved, silent = invoice_talk("support", 14), invoice_talk("support", 15)
    record(site, *good, *others, unresolved, silent)
    for talk in (*good, *others):
        give(site, talk, 1)
    give(site, unresolved, 1, place=0)
    give(site, unresolved, 0)

    said = repository.run(
        "create invoices --app support --tool resend_invoice --min-turns 3 --no-tool-errors "
        "--feedback resolved=1 --sample 100"
    )

    assert "Added 3 cases of 3 matching conversations." in said.stdout
    cases = {case.id: case for case in opened("invoices")}
    assert cases.keys() == {talk.span() for talk in good}
    for talk in good:
        case = cases[talk.span()]
        assert requests_of(case) == talk.requests
        assert [len(turn.steps) for turn in case.turns] == [1, 2, 1]
        assert case.feedback == {"resolved": 1}
        assert (case.expected_from.by, case.expected_from.model) == ("model", "gpt-4o-mini")
    for name, words, talk in (
        ("broken", "--tool-errors", others[2]),
        ("unhappy", "--feedback resolved<1", unresolved),
        ("refunds", "--tool refund -q thanks", others[1]),
        ("linked", f"--filter {site.console_url}/calls?tool_error=1&limit=5", others[2]),
    ):
        repository.run(f"create {name} --app support {words}")
        assert [case["id"] for case in repository.cases(name)] == [talk.span()]


def test_a_sample_is_seeded_fetches_no_more_than_it_takes_and_grows(site, repository, monkeypatch):
    talks = [Talk("many", category="ab"[n % 2]).say(f"Question {n}?") for n in range(200)]
    record(site, *talks)
    fetched, fetch = [], transcripts.fetch
    monkeypatch.setattr(transcripts, "fetch", lambda c, ids: fetched.extend(ids) or fetch(c, ids))

    made = repository.json("create one --app many --sample 20")

    assert (made["matched"], made["added"], len(fetched)) == (200, 20, 20)
    assert made["splits"] == {"train": 12, "validation": 4, "test": 4}
    assert repository.json("create two --app many --sample 20")["version"] == made["version"]
    repository.run("create three --app many --sample 20 --seed 1")
    ids = [{case["id"] for case in repository.cases(name)} for name in ("one", "three")]
    assert len(ids[0] & ids[1]) < 10

    edited = repository.path("one").read_bytes().replace(b'"input"', b' "notes": "mine", "input"')
    repository.path("one").write_bytes(edited.rstrip())
    assert "exists" in repository.refusal("create one --app many")
    grown = repository.json("add one --app many --sample 30")
    assert (grown["added"], grown["present"], grown["cases"]) == (30, 20, 50)
    assert repository.path("one").read_bytes().startswith(edited)

    before = {case["id"]: case["split"] for case in repository.cases("one")}
    repository.run("create one --app many --seed 7 --replace")
    after = {case["id"]: case["split"] for case in repository.cases("one")}
    assert len(after) == 200
    assert before.items() <= after.items()


def test_what_cannot_become_a_case_is_reported(site, repository):
    whole, failed = Talk("gaps").say("Hello", fails=1), Talk("gaps").say("Anybody?", None, fails=1)
    expired, unkept = Talk("gaps").say("An old zebra"), Talk("private").say("A secret")
    record(site, whole, failed, expired, unkept)
    site.store.execute("DELETE FROM contents WHERE app = 'gaps' AND body LIKE '%zebra%'")

    made = repository.json("create gaps --app gaps")

    assert made["left_out"] == {
        failed.span(): "no call got an answer",
        expired.span(): "some of the content is no longer in the store",
    }
    assert requests_of(opened("gaps")[0]) == whole.requests
    assert "the content was not kept" in repository.refusal("create private --app private")
    assert "No conversation matches" in repository.refusal("create private --app nobody")
    assert not repository.path("private").exists()
    repository.run("create errors --app gaps --outcome error")
    [step] = next(case for case in opened("errors") if case.id == failed.span()).turns[0].steps
    assert (step.outcome, step.reply) == ("error", None)


def test_a_trace_becomes_a_case_that_ends_with_its_turn(site, repository):
    talk = invoice_talk("traced", 7)
    record(site, talk)

    link = f"{site.console_url}/trace/{talk.exchanges[1].trace_id}?q=x"
    repository.run(f"add failures --trace {link} --label refund --must-mention sorry")
    again = repository.run(f"add failures --trace {talk.span(2)} --label other --must-mention 7")

    [case] = opened("failures")
    assert "Added 0 cases; amended 1." in again.stdout
    assert "keeps its label 'refund', and not 'other'" in again.stderr
    assert requests_of(case) == talk.requests[:3]
    assert [turn.label for turn in case.turns] == [None, "refund"]
    assert (case.must_mention, case.expected_from.by) == (["sorry", "7"], "person")
    assert case.split == "train"
    shown = repository.run(f"show failures {case.id}").stdout
    assert shown.count("Shall I resend 7?") == shown.count('resend_invoice({"invoice":7})') == 1
    assert "No call has this id" in repository.refusal("add failures --trace 0123456789abcdef")


def test_a_trace_is_named_in_any_way_that_show_takes(site, repository):
    talk = invoice_talk("named", 8)
    record(site, talk)
    newest = site.get("/api/calls", limit=1, side=False)["calls"][0]["span_id"]

    repository.run(f"create linked --trace {site.console_url}/trace/{talk.span(2)}/")
    repository.run(f"create newest --trace {newest}")
    repository.run("create last --trace last")

    assert [case.id for case in opened("linked")] == [talk.span(2)]
    assert opened("last") == opened("newest")


def test_subagents_and_embeddings_stay_out_of_the_conversation(site, repository):
    talk = Talk("agent", conversation="c-1").say("Plan a trip.")
    at, headers = talk.at + 3, talk.headers
    briefed = headers | {"session-id": "s", "x-openai-subagent": "a"}
    chore = exchange(question("Find flights."), app="agent", at=at, headers=briefed)
    vector = {"data": [{"embedding": [0.1]}], "model": "e"}
    request = {"model": "e", "input": "trip"}
    lookup = exchange(request, vector, path="/v1/embeddings", app="agent", at=at, headers=headers)
    talk.at += 5
    site.add(chore, lookup)
    record(site, talk.say("Book it."))

    repository.run("create agent --app agent")
    repository.run(f"add agent --trace {chore.span_id}")

    main_line, subagent = opened("agent")
    assert requests_of(main_line) == talk.requests
    assert requests_of(subagent) == [question("Find flights.")]


def test_marks_wait_until_they_are_pulled_once(site, repository):
    talk = invoice_talk("marked", 8)
    record(site, talk)
    mark = {"id": talk.span(0), "must_mention": ["ann@example.org"], "notes": "Too curt."}
    assert site.post("/api/datasets/curt/marks", mark) == {"name": "curt", "waiting": 1}
    assert repository.json("pull") == {"datasets": [{"name": "curt", "waiting": 1}]}

    pulled = repository.run("pull curt --json")

    assert json.loads(pulled.stdout)["added"] == 1
    assert "no answer can match it" in pulled.stderr
    [case] = opened("curt")
    assert (len(case.turns), case.notes) == (1, "Too curt.")
    assert case.must_mention == ["person1@masked.example"]
    repository.path("curt").write_text("")
    assert repository.json("pull curt")["added"] == 0
    assert repository.json("pull curt --again")["added"] == 1
    assert "No mark waits" in repository.refusal("pull crut")
    with pytest.raises(ModeltapError, match="name"):
        site.post("/api/datasets/a;b/marks", mark)


def test_a_mark_waits_while_a_later_pull_could_take_it(site, repository, monkeypatch):
    [early] = site.add(exchange(app="early"))
    site.post("/api/datasets/early/marks", {"id": early.span_id})

    with monkeypatch.context() as patch:
        patch.setattr(site.collector.deriver, "catch_up", lambda: None)
        assert "not linked into a conversation yet" in repository.refusal("pull early")
    assert {"name": "early", "waiting": 1} in repository.json("pull")["datasets"]
    assert repository.json("pull early")["added"] == 1


def test_two_marks_in_one_turn_make_one_case_with_both_their_wishes(site, repository):
    talk = invoice_talk("twice", 9)
    record(site, talk)
    for place, phrase in ((1, "today"), (2, "inbox")):
        site.post("/api/datasets/twice/marks", {"id": talk.span(place), "must_mention": [phrase]})
    repository.run("pull twice")
    assert [case.must_mention for case in opened("twice")] == [["today", "inbox"]]


def test_an_ids_only_case_resolves_to_the_whole_one(site, repository):
    talks = [
        Talk("ids", conversation=f"ann{n}@example.org", user="u-48213")
        .say(f"I am ann{n}@example.org, or u-48213, {animal}.")
        .say("Resend it.", "Sent.", "resend", {"to": f"Ann{n}@example.org"})
        for n, animal in enumerate(("walrus", "okapi"))
    ]
    record(site, *talks)
    repository.run("create whole --app ids --shares 100/0/0")
    repository.run("create bare --app ids --ids-only --sample 1")
    repository.run("add bare --app ids --shares 100/0/0")

    assert opened("bare") == opened("whole")
    for word in ("example.org", "48213"):
        assert word not in repository.path("whole").read_text()
    for word in ("example", "Resend", "walrus", "okapi", "Acme"):
        assert word not in repository.path("bare").read_text()
    repository.run("create raw --app ids --ids-only --no-mask")
    assert sorted(map(str, map(requests_of, opened("raw")))) == [str(t.requests) for t in talks]

    site.store.execute("DELETE FROM contents WHERE app = 'ids' AND body LIKE '%walrus%'")
    dataset = open_dataset("bare", split="all", client=Client(site.console_url))
    assert [case.id for case in dataset.cases()] == [talks[1].span()]
    assert "Left out 1 ids-only case: some of the content" in dataset.warnings()[-1]
    site.store.execute("DELETE FROM contents WHERE app = 'ids'")
    with pytest.raises(ModeltapError, match="no longer in the store"):
        opened("bare")


def test_a_call_known_from_a_span_becomes_plain_messages(site, repository):
    def said(role, **part):
        return {"role": role, "parts": [part]}

    history = [
        said("user", type="text", content="Weather in Oslo?"),
        said("assistant", type="tool_call", id="c1", name="weather", arguments={"city": "Oslo"}),
        said("tool", type="tool_call_response", id="c1", response="rain"),
    ]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small-1",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "weather"}]),
        "gen_ai.input.messages": json.dumps(history),
        "gen_ai.output.messages": json.dumps([said("assistant", type="text", content="Rain.")]),
    }

    def listed(values):
        return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]

    start = time.time_ns() - 60 * 10**9
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "chat"}
    span |= {"startTimeUnixNano": start, "endTimeUnixNano": start + 10**9}
    resource = {
        "resource": {"attributes": listed({"service.name": "spans"})},
        "scopeSpans": [{"spans": [span | {"attributes": listed(attributes)}]}],
    }
    http("POST", f"{site.console_url}/v1/traces", json={"resourceSpans": [resource]})
    site.lookup("cd" * 8)
    site.derive()

    repository.run("create spans --app spans")
    repository.run("create bare --app spans --ids-only")

    [case] = opened("spans")
    assert not case.is_recorded
    assert (case.system, case.tools[0]["function"]["name"]) == ("Be brief.", "weather")
    assert [item["role"] for item in case.messages] == ["user", "assistant", "tool", "assistant"]
    assert case.messages[-1]["content"] == "Rain."
    assert opened("bare") == [case]


def test_an_alert_gives_the_conversations_behind_it(site, repository):
    plants = [Plant("prompt_edit", hours_ago(20), rate=0.4)]
    traffic = Traffic("shop", 1, per_day=150, plants=plants)
    store(site, traffic.between(hours_ago(24 * 6), time.time() - 120))
    [alert] = site.post("/api/drift/check", {"signal": "refusal", "app": "shop"})["alerts"]

    made = repository.json(f"create incident --alert {alert['link']} --sample 10")

    refused = site.get("/api/calls", **alert["filter"], limit=1000, content="none")["calls"]
    assert made["added"] == 10
    assert {case.id for case in opened("incident")} <= {call["span_id"] for call in refused}


def test_a_sorted_filter_takes_the_worst_first(site, repository):
    slow = [exchange(question(f"Slow {n}"), app="slow", seconds=60 + n) for n in range(6)]
    site.add(*slow)
    site.derive()
    for n, each in enumerate(slow):
        site.post("/api/feedback", {"id": each.span_id, "name": "stars", "value": n})

    repository.run("create slow --filter app=slow&sort=latency --sample 2")
    repository.run("create low --filter app=slow&score=stars&sort=score --sample 2")

    assert [case.input for case in opened("slow")] == ["Slow 5", "Slow 4"]
    assert [case.input for case in opened("low")] == ["Slow 0", "Slow 1"]


def test_a_dataset_is_a_reference_for_input_shift(site, repository):
    things = ["invoice", "refund", "receipt", "payment", "bill", "charge", "card", "plan"]
    asks = [
        "Where is my {} from May",
        "Please send my {} again",
        "Why is my {} wrong",
        "Stop my {}",
    ]
    questions = [ask.format(thing) for ask in asks for thing in things]
    blocks = [[{"type": "text", "text": text}] for text in questions]
    site.add(
        *(exchange(question(b), claude_reply(), path="/v1/messages", app="shift") for b in blocks)
    )
    site.derive()
    repository.run("create usual --app shift")

    def unlike():
        words = ["shift", "--app", "shift", "--reference", "datasets/usual.jsonl", "--json"]
        return json.loads(CliRunner().invoke(main, words).stdout)["reference"]

    assert (unlike()["inputs"], unlike()["low"]) == (32, 0)
    novel = [f"Kayak rental {a} {b}" for a in ("lake", "fjord", "bay", "river") for b in "abcdefgh"]
    site.add(*(exchange(question(text), chat_reply(), app="shift") for text in novel))
    site.derive()
    assert unlike()["unlike"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("x --feedback resolved", "resolved=1"),
        ("x --filter colour=red", "colour"),
        ("x --filter nonsense", "NAME=VALUE"),
        ("x --since yesterdayish", "since"),
        ("x --label a", "--label goes with --trace"),
        ("x --trace a --app b", "--app does not go with --trace"),
        ("x --from a.csv --ids-only", "--ids-only does not go with --from"),
        ("x --shares 50/50/50", "add up to 100"),
        ("x --alert nothing", "alert"),
        ("../x", "neither a name"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(repository, words, complaint):
    assert complaint in repository.refusal(f"create {words}")
    assert not list(Path().iterdir())


def test_a_masked_dataset_replays_with_no_personal_data_sent(site, repository, upstream):
    talk = Talk("replayed").say(
        "I am ann@example.org.", "Sent.", "resend", {"to": "ann@example.org"}
    )
    record(site, talk)
    repository.run("create invoices --app replayed")
    upstream.respond = lambda received: Answer(chat_reply())
    upstreams = ["--upstream", upstream.url, "--baseline-upstream", upstream.url]

    run = CliRunner().invoke(
        main, ["replay", "invoices", "--set", "temperature=0", "--json", *upstreams]
    )

    assert run.exit_code == 0, run.output
    assert json.loads(run.stdout)["cases"] == 1
    sent = b"".join(each.body for each in upstream.received)
    assert b"person1@masked.example" in sent
    assert b"ann@" not in sent
