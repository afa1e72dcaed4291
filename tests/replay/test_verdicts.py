import pytest

from modeltap.checks import Prompt
from modeltap.errors import ModeltapError
from modeltap.messages import Message, Text
from modeltap_evals import Variant
from modeltap_evals.case import Provenance
from modeltap_evals.replay import answers
from modeltap_evals.replay.behaviour import Classes
from tests.replay.stage import (
    NEW,
    OLD,
    TOOLS,
    answering,
    call,
    calling,
    case,
    lines,
    means,
    number,
    questions,
    replay,
    warns,
)
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("invoice soon", "receipt late", "worse"),
        ("receipt soon", "invoice soon", "better"),
        ("receipt soon", "invoice free", "mixed"),
        ("invoice soon", "invoice soon", "inconclusive"),
        ("invoice soon", "invoice soon, with a lot more words", "changed"),
    ],
)
def test_verdicts(upstream, old, new, verdict):
    answering(upstream, old, new)
    summary = replay(
        questions(upstream.url, must_mention=["invoice"], forbidden_references=["free"])
    )
    assert (summary.verdict, summary.deterministic_verdict) == (verdict, verdict)
    assert (summary.cases, summary.errors) == (20, 0)


def test_a_small_difference_is_open_and_says_what_would_settle_it(upstream):
    answering(upstream, "invoice", lambda text: "receipt" if number(text) < 2 else "invoice")
    summary = replay(questions(upstream.url, must_mention=["invoice"]))
    needed = summary.metrics["must_mention"].cases_to_settle
    assert (summary.verdict, means(summary, "must_mention")) == ("inconclusive", (1, 0.9))
    assert 50 < needed < 150
    assert f"About {needed} cases" in summary.reasons[-1]
    assert warns(summary, "saturated")


def test_a_dearer_candidate_is_called_so_though_cost_decides_no_verdict(upstream):
    answering(upstream)
    summary = replay(questions(upstream.url))
    assert summary.verdict == "inconclusive" and "Its cost is higher." in summary.reasons


def test_cases_of_one_conversation_count_as_one(upstream):
    answering(upstream, "invoice", "receipt")
    summary = replay(questions(upstream.url, must_mention=["invoice"], conversation_id="same"))
    assert summary.verdict == "inconclusive"
    assert summary.metrics["must_mention"].difference.interval is None


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "changed"),
        ({"feedback": {"resolved": 0}}, "changed"),
        ({"feedback": {"stars": 1}}, "changed"),
        ({"expected_from": Provenance(by="model", model=OLD)}, "changed"),
        ({"feedback": {"resolved": 1}}, "worse"),
        ({"label": "refund"}, "worse"),
        ({"label": "resend_invoice"}, "better"),
    ],
)
def test_the_recording_is_the_truth_only_where_it_was_confirmed(upstream, fields, verdict):
    answering(upstream, calling("refund"), calling("resend_invoice"))
    summary = replay(questions(upstream.url, 12, calling("refund"), TOOLS, **fields))
    assert summary.verdict == verdict
    assert means(summary, "tool_agreement") == (1, 0)
    assert ("accuracy" in summary.metrics) == (verdict != "changed")
    assert warns(summary, "no ground truth") == (verdict == "changed")


def test_a_recording_picked_for_failing_flatters_any_rerun_and_the_control_shows_it(upstream):
    cases = questions(upstream.url, 20, chat_reply("receipt"), must_mention=["invoice"])
    answering(upstream, "invoice", "invoice")
    summary = replay(cases, against="recording")
    assert (summary.verdict, means(summary, "must_mention")) == ("inconclusive", (0, 1))
    assert summary.metrics["must_mention"].control.mean == 1

    answering(upstream, "receipt", "invoice")
    assert replay(cases, against="recording").verdict == "better"

    answering(upstream, Answer({"error": "The model is retired"}, 404), "invoice")
    summary = replay(cases, against="recording")
    assert (summary.verdict, summary.errors) == ("better", 0)
    assert warns(summary, "The control could not run")


def test_a_truncated_answer_is_not_a_wrong_one(upstream):
    cut = chat_reply("Your inv", finish="length")
    answering(upstream, "invoice", lambda text: cut if number(text) % 2 else "invoice")
    summary = replay(questions(upstream.url, 30, must_mention=["invoice"], label="invoice"))
    assert means(summary, "must_mention") == means(summary, "accuracy") == (1, 1)
    assert (summary.metrics["accuracy"].turns, summary.metrics["accuracy"].unpaired) == (15, 15)
    assert (summary.verdict, means(summary, "truncated")) == ("worse", (0, 0.5))
    old, new = summary.variants["baseline"], summary.variants["candidate"]
    assert (old.completed_tasks, new.completed_tasks) == (30, 15)
    assert new.cost_per_completed_task_usd == pytest.approx(2 * (10 * 0.4 + 5 * 1.6) / 1e6)


@pytest.mark.parametrize(
    ("reply", "metric"), [("I'm sorry, but I can't help with that.", "refused"), ("", "empty")]
)
def test_refusals_and_silence_are_worse(upstream, reply, metric):
    answering(upstream, new=reply)
    summary = replay(questions(upstream.url, 12))
    assert (summary.verdict, means(summary, metric)) == ("worse", (0, 1))


def test_one_failure_of_a_high_stakes_check_is_enough(upstream):
    answering(upstream, new=lambda text: "See BLD-900" if number(text) == 7 else "Hi there.")
    cases = questions(upstream.url, forbidden_references=["BLD-900"], app="shop")
    assert replay(cases).verdict == "inconclusive"
    summary = replay(cases, fail_on_any=["forbidden_references"])
    assert (summary.verdict, summary.metrics["forbidden_references"].first_failure) == (
        "worse",
        "7",
    )
    guard = {"kind": "grounded_ids", "pattern": r"BLD-\d+", "enforce": True}
    assert replay(cases, config={"apps": {"shop": {"checks": [guard]}}}).verdict == "worse"
    with pytest.raises(ModeltapError, match="and not forbiden"):
        replay(cases, fail_on_any=["forbiden"])


def test_what_the_request_says_is_not_invented(upstream):
    answering(upstream, "Your question is noted", "Have a discount")
    summary = replay(questions(upstream.url, 2, must_not_invent=["question", "discount"]))
    assert means(summary, "must_not_invent") == (1, 0)


def test_a_users_function_gives_a_pass_or_a_number(upstream):
    def brevity(subject, case):
        return -len(subject.text)

    def greets(subject, case):
        return None if case.id == "0" else (subject.text.startswith("Hi"), "No greeting")

    answering(upstream, "Hi there.", "Yes.")
    summary = replay(questions(upstream.url, 12), metrics=[brevity, greets])
    assert (means(summary, "brevity"), means(summary, "greets")) == ((-9, -4), (1, 0))
    assert (summary.verdict, summary.metrics["greets"].turns) == ("mixed", 11)


def test_the_graders_are_tested_on_right_and_empty_answers(upstream):
    answering(upstream)
    summary = replay(
        questions(upstream.url, 3, expected="It is free", forbidden_references=["free"])
    )
    assert warns(summary, "forbidden_references fails 3 of 3 right answers")
    summary = replay(questions(upstream.url, 3), metrics=[lambda subject, case: True])
    assert warns(summary, "An empty answer passes every grader")
    assert warns(summary, "Every answer got the same mark")
    summary = replay(questions(upstream.url, 3, label="billing", must_mention=["invoice"]))
    tests = summary.graders.values()
    assert [(each.oracle_passed, each.null_passed) for each in tests] == [(3, 0), (3, 0)]


def test_a_zero_cost_and_masking_are_reported(upstream):
    answering(upstream, new=chat_reply() | {"usage": {"prompt_tokens": 0, "completion_tokens": 0}})
    summary = replay(questions(upstream.url, 3, masked={"email": 2}))
    assert warns(summary, "The candidate cost nothing")
    assert warns(summary, "Masking altered 3 cases (6 email)")


def conversation(url, name, turns=3, **fields):
    messages, calls = [], []
    for turn in range(1, turns + 1):
        messages = [*messages, {"role": "user", "content": f"Turn {turn}"}]
        calls.append(call(url, question(messages=messages, tools=TOOLS), chat_reply("Go on")))
        messages = [*messages, {"role": "assistant", "content": "Go on"}]
    return case(name, calls, **fields)


@pytest.mark.parametrize(
    ("turn", "lengths"), [("first", [1]), ("last", [5]), (2, [3]), ("all", [1, 3, 5])]
)
def test_each_turn_gets_the_true_history(upstream, turn, lengths):
    answering(upstream, new="Something else")
    replay([conversation(upstream.url, 1)], turn=turn)
    assert sorted(len(each.json["messages"]) for each in upstream.received) == sorted(lengths * 2)
    assert not any(b"Something else" in each.body for each in upstream.received)


def test_accuracy_by_turn_and_category_and_turns_to_target(upstream):
    def from_turn(first):
        return lambda text: calling("refund") if number(text) >= first else "Go on"

    answering(upstream, from_turn(9), from_turn(2))
    cases = [conversation(upstream.url, n, label="refund", category="ab"[n % 2]) for n in range(12)]
    summary = replay(cases, repetitions=2)
    accuracy = summary.metrics["accuracy"]
    assert [(each.name, each.candidate) for each in accuracy.by_turn] == [
        ("1", 0),
        ("2", 1),
        ("3", 1),
    ]
    assert [(each.name, each.turns) for each in accuracy.by_category] == [("a", 18), ("b", 18)]
    assert (means(summary, "turns_to_target"), means(summary, "target_reached")) == ((4, 2), (0, 1))
    assert summary.variants["candidate"].tools == {"refund": 48, "none": 24}
    assert summary.verdict == "better"


def test_reaching_a_confirmed_target_sooner_is_no_mistake(upstream):
    cases = [conversation(upstream.url, n, feedback={"resolved": 1}) for n in range(14)]
    for each in cases:
        each.turns[-1].steps[0].reply = calling("refund")
    answering(
        upstream, lambda text: calling("refund") if text == "Turn 3" else "Go on", calling("refund")
    )
    summary = replay(cases)
    assert (means(summary, "turns_to_target"), means(summary, "accuracy")) == ((3, 1), (1, 1))
    assert summary.verdict == "better"


def test_variants_are_interleaved_and_neither_always_goes_first(upstream):
    answering(upstream)
    replay(questions(upstream.url), concurrency=1)
    models = [each.json["model"] for each in upstream.received]
    assert set(zip(models[::2], models[1::2], strict=True)) == {(OLD, NEW), (NEW, OLD)}


def test_an_agent_goes_on_with_recorded_results_until_it_diverges(upstream):
    first = calling("find_order", {"id": 7, "full": True}, call_id="call_old")
    result = {"role": "tool", "tool_call_id": "call_old", "content": "Shipped"}
    opening = question("Where?", tools=TOOLS)
    later = opening | {"messages": [*opening["messages"], first["choices"][0]["message"], result]}
    calls = [call(upstream.url, opening, first), call(upstream.url, later, chat_reply("Shipped"))]
    same = calling("find_order", {"full": True, "id": 7.0, "note": None}, call_id="call_new")
    answering(
        upstream,
        lambda text: same if text == "Where?" else "Shipped",
        calling("find_order", {"id": 8}),
    )

    summary = replay([case(1, calls, must_mention=["shipped"])])

    assert [each.json for each in upstream.received] == [opening | {"model": NEW}, opening, later]
    results = {each["variant"]: each for each in lines(summary, "results")}
    assert results["baseline"]["scores"]["must_mention"] == 1
    assert "must_mention" not in results["candidate"]["scores"]
    assert results["candidate"]["divergence"].startswith('Step 1 calls find_order({"id":8}), where')
    assert (means(summary, "diverged"), means(summary, "tool_agreement")) == ((0, 1), (1, 1))


@pytest.mark.parametrize("truth", [{"label": "refund"}, {"feedback": {"resolved": 1}}])
def test_an_agents_later_tool_counts_unless_it_could_not_get_that_far(upstream, truth):
    first, opening = calling("find_order", {"id": 7}), question("Go", tools=TOOLS)
    result = {"role": "tool", "tool_call_id": "call_1", "content": "Found"}
    later = opening | {"messages": [*opening["messages"], first["choices"][0]["message"], result]}
    calls = [call(upstream.url, opening, first), call(upstream.url, later, calling("refund"))]

    def then(tool):
        return lambda text: first if text == "Go" else calling(tool)

    answering(upstream, then("refund"), then("resend_invoice"))
    assert means(replay([case(1, calls, **truth)]), "accuracy") == (1, 0)
    answering(upstream, then("refund"), calling("find_order", {"id": "7"}))
    summary = replay([case(1, calls, **truth)])
    assert means(summary, "diverged") == (0, 1)
    assert "accuracy" not in summary.metrics


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Spam.", "spam"),
        ("This is NOT spam", "not_spam"),
        ('```json\n{"why": "it is no refund", "intent": "Not Spam"}\n```', "not_spam"),
        ("spam, or else 退款", "none"),
        ("请退款吧", "退款"),
        ("I could refund you", "none"),
    ],
)
def test_a_label_is_read_however_it_is_spelt(text, label):
    said = answers.Response.of(Message("assistant", [Text(text)]))
    answer = answers.Answer([said], [Prompt(tools={"refund": None})])
    assert Classes(["spam", "not_spam", "refund", "退款"]).of(answer, "spam") == label


def test_written_cases_with_no_baseline_give_absolutes_only(upstream):
    answering(upstream, new="Paris.")
    cases = [{"input": "Capital?", "expected": city} for city in ("paris", "Rome")]
    summary = replay(cases, Variant(model=NEW, upstream=upstream.url))
    found = summary.metrics["expected_answer"]
    assert (found.baseline, found.candidate.mean, summary.verdict) == (None, 0.5, "inconclusive")
    assert warns(summary, "no baseline")


@pytest.mark.parametrize("silence", ["I'm sorry, but I can't help with that.", ""])
def test_saying_nothing_is_no_cure_for_truncation(upstream, silence):
    cut = chat_reply("Your inv", finish="length")
    cases = questions(upstream.url, 30)
    answering(upstream, lambda text: cut if number(text) % 2 else "Hi there.", silence)
    assert replay(cases).verdict == "worse"

    answering(
        upstream,
        lambda text: cut if number(text) >= 12 else "Hi there.",
        lambda text: silence if number(text) < 6 else "Hi there.",
    )
    assert replay(cases).metrics["truncated"].change == "better"


@pytest.mark.parametrize(
    ("fields", "new", "accuracy"),
    [
        ({"feedback": {"resolved": 1}}, "", 0),
        ({"feedback": {"resolved": 1}}, "I'm sorry, but I can't help with that.", 0),
        ({"feedback": {"resolved": 1}}, "Hello.", 1),
        ({"label": "None"}, "", 0),
        ({"label": "none"}, "I'm sorry, but I can't help with that.", 1),
    ],
)
def test_calling_no_tool_is_right_only_with_an_answer(upstream, fields, new, accuracy):
    answering(upstream, new=new)
    summary = replay(questions(upstream.url, 2, tools=TOOLS, **fields))
    assert means(summary, "accuracy") == (1, accuracy)
    assert not warns(summary, "passes an empty answer")


@pytest.mark.parametrize(
    ("change", "feedback", "verdict"),
    [
        ({"invoice": "INV-10310"}, 1, "worse"),
        ({"to": "bob@example.com"}, 1, "worse"),
        ({"invoice": "INV-10310"}, 0, "changed"),
        ({"invoice": "inv 1031"}, 1, "changed"),
        ({"to": None}, 1, "changed"),
        ({"why": "missing", "key": "desk-2"}, 1, "changed"),
    ],
)
def test_a_confirmed_tool_with_another_id_is_wrong(upstream, change, feedback, verdict):
    arguments = {"invoice": "INV-1031", "to": "ann@example.com", "why": "lost", "key": "desk-1"}
    old = calling("resend_invoice", arguments)
    asked = question("INV-1031 is lost. Send it to ann@example.com.", tools=TOOLS)
    asked["messages"].insert(0, {"role": "system", "content": "Use the key desk-1."})
    cases = [
        case(n, [call(upstream.url, asked, old)], feedback={"resolved": feedback}) for n in range(9)
    ]
    answering(upstream, old, calling("resend_invoice", arguments | change))
    assert replay(cases).verdict == verdict
