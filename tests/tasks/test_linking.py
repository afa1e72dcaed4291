import itertools

import pytest

from tests.tasks import wire
from tests.tasks.pipeline import Pipeline
from tests.tasks.scenes import LONG, answers, asks, call, traceparent
from tests.tasks.wire import Reply, Result, Results, Use, User

HI, HELLO = User("Hi"), Reply("Hello!")
ORDER = User("Where is order 17?")
BRIEF = "Find out which carrier has order 17, and where it is now."


def link(pipeline, *calls):
    """The places of each task's calls, and of each conversation's."""
    pipeline.derive(*calls)
    return pipeline.groups("task_id", calls), pipeline.groups("conversation_id", calls)


def figures(pipeline, *columns):
    return [tuple(task[column] for column in columns) for task in pipeline.rows("tasks")]


def test_a_task_is_timed_from_first_attempt_to_answer_and_its_tools_count_once(pipeline):
    first, second = asks("search", "stock"), asks("search")
    round_one = [ORDER, first, answers(first)]
    round_two = [*round_one, second, answers(second, "Error: timeout")]
    pipeline.derive(
        call(0, [ORDER], 429),
        call(5, [ORDER], first, x_stainless_retry_count=1),
        call(9, round_one, 500),
        call(11, round_one, second),
        call(13, round_two, "On its way.", seconds=2),
    )
    pipeline.finish()
    assert figures(pipeline, "state", "calls", "tool_calls", "tool_errors", "retries") == [
        ("completed", 5, 3, 1, 2)
    ]
    assert figures(pipeline, "duration_seconds", "model_seconds", "input_tokens") == [(15, 4, 300)]
    spans = [(s["tool"], s["duration_seconds"], s["error"]) for s in pipeline.rows("tool_spans")]
    assert sorted(spans) == [("search", 1, True), ("search", 3, False), ("stock", 3, False)]
    counters = pipeline.counters()
    assert (counters["tool_results"], counters["retries"], counters["tasks"]) == (3, 2, 1)
    assert counters["task_cost_usd"] == pytest.approx(3 * (100 * 2 + 20 * 8) / 1e6)


def test_a_lone_greeting_is_continued_but_two_identical_ones_are_not(pipeline):
    calls = [
        call(0, [HI], HELLO),
        call(5, [HI, HELLO, ORDER], "Soon."),
        call(10, [HI], HELLO),
        call(15, [HI, HELLO, User("Do you sell locks?")], "Yes."),
    ]
    assert link(pipeline, *calls)[1] == [[0, 1], [2], [3]]


def test_user_ids_tell_identical_greetings_apart(pipeline):
    calls = [
        call(0, [HI], HELLO, x_modeltap_user="ann"),
        call(1, [HI], HELLO, x_modeltap_user="bob"),
        call(5, [HI, HELLO, ORDER], "Soon.", x_modeltap_user="bob"),
        call(6, [HI, HELLO, ORDER], "Soon.", x_modeltap_user="ann"),
    ]
    assert link(pipeline, *calls)[1] == [[0, 3], [1, 2]]


def test_a_late_record_of_the_true_greeting_undoes_a_link_to_a_strangers(pipeline):
    calls = [call(0, [HI], HELLO), call(15, [HI, HELLO, ORDER], "Soon."), call(10, [HI], HELLO)]
    assert link(pipeline, *calls[:2])[1] == [[0, 1]]
    pipeline.derive(calls[2])
    assert pipeline.groups("conversation_id", calls) == [[0], [1], [2]]


def test_a_canned_reply_does_not_hide_a_conversation_that_differs_elsewhere(pipeline):
    ann, bob, canned = User("I am Ann"), User("I am Bob"), Reply(LONG)
    more = [canned, User("And then?")]
    calls = [call(0, [ann], canned), call(1, [bob], canned)]
    calls += [call(5, [bob, *more], canned), call(6, [ann, *more], canned)]
    calls += [call(9, [ann, *more, *more], canned), call(10, [bob, *more, *more], canned)]
    assert link(pipeline, *calls)[1] == [[0, 3, 4], [1, 2, 5]]


@pytest.mark.parametrize("text", [LONG, "Gladly."])
def test_a_history_trimmed_to_a_stock_exchange_joins_no_stranger(pipeline, text):
    thanks, canned = User("Thanks"), Reply(text)
    calls = [
        call(0, [thanks], canned),
        call(1, [ORDER], "Soon."),
        call(5, [ORDER, Reply("Soon."), thanks], canned),
        call(9, [thanks, canned, User("Bye")], "Bye."),
    ]
    assert link(pipeline, *calls)[1] == [[0], [1, 2], [3]]


def test_a_summary_in_place_of_old_turns_keeps_the_conversation(pipeline):
    calls = [
        call(0, [HI], HELLO),
        call(5, [HI, HELLO, ORDER], LONG, system="It is 10:00."),
        call(9, [User("Summary: a greeting."), ORDER, Reply(LONG), User("Thanks")], "Bye."),
    ]
    assert link(pipeline, *calls) == ([[0], [1], [2]], [[0, 1, 2]])


def test_identical_tool_calls_without_ids_are_not_paired_by_guess(pipeline):
    reply = asks("list_orders")
    follow = [HI, reply, answers(reply)]
    starts = [(0, [HI], reply), (0.5, [HI], reply), (3, follow, "Two."), (4, follow, "Three.")]
    starts += [(20, [HI], reply), (23, follow, "Four.")]
    tasks, _ = link(pipeline, *(call(*each, api=wire.GEMINI) for each in starts))
    pipeline.finish()
    assert tasks == [[0], [1], [2], [3], [4, 5]]
    states = ["unlinked", "unlinked", "completed", "completed", "completed"]
    assert [state for (state,) in figures(pipeline, "state")] == states
    counters = pipeline.counters()
    assert (counters["tasks"], counters["tool_results"]) == (3, 3)
    assert counters["task_duration_seconds"] == 3


def test_ids_that_a_client_invents_for_gemini_do_not_break_the_link(pipeline):
    reply = asks("search", query="locks")
    calls = [call(0, [HI], reply, api=wire.GEMINI)]
    calls.append(call(3, [HI, reply, answers(reply)], "Two.", api=wire.GEMINI))
    _, asked, answered = calls[1].request["contents"]
    asked["parts"][0]["functionCall"]["id"] = "pyd_ai_0123456789abcdef0123"
    answered["parts"][0]["functionResponse"]["id"] = "pyd_ai_0123456789abcdef0123"
    assert link(pipeline, *calls)[0] == [[0, 1]]


def test_a_stored_conversation_links_by_its_tool_results_alone(pipeline):
    reply = asks("search", "stock")
    shuffled = Results(answers(reply).results[::-1])
    calls = [call(0, [ORDER], reply, api=wire.RESPONSES)]
    calls.append(call(3, [shuffled], "Soon.", api=wire.RESPONSES))
    calls.append(call(9, [User("Thanks")], "Bye.", api=wire.RESPONSES))
    for sent in calls:
        sent.request["conversation"] = "conv_689667905b048191b4740501625afd94"
    assert link(pipeline, *calls) == ([[0, 1], [2]], [[0, 1, 2]])
    assert sorted(span["tool"] for span in pipeline.rows("tool_spans")) == ["search", "stock"]


def test_a_server_that_gives_every_reply_one_id_still_has_its_tool_rounds_linked(pipeline):
    asking, done = Reply("", (Use("call_1", "search", {}),), "resp_1"), Reply("Done.", (), "resp_1")
    calls = []
    for start in (0, 10):
        calls.append(call(start, [HI], asking, api=wire.STORED))
        calls.append(call(start + 3, [HI, asking, answers(asking)], done, api=wire.STORED))
    assert link(pipeline, *calls)[0] == [[0, 1], [2, 3]]


def test_a_paused_turn_goes_on_in_the_same_task(pipeline):
    calls = [call(0, [ORDER], "Searching.", api=wire.ANTHROPIC)]
    calls[0].reply["stop_reason"] = "pause_turn"
    calls.append(call(2, [ORDER, Reply("Searching.")], "Soon.", api=wire.ANTHROPIC))
    assert link(pipeline, *calls)[0] == [[0, 1]]


def test_a_regenerated_answer_counts_its_tools_and_its_task_once(pipeline):
    reply = asks("search")
    history = [ORDER, reply, answers(reply)]
    pipeline.derive(call(0, [ORDER], reply), call(2, history, "Soon."))
    pipeline.derive(call(20, history, "On Friday."))
    assert figures(pipeline, "calls", "tool_calls", "retries") == [(3, 1, 0)]
    assert (pipeline.counters()["tool_results"], pipeline.counters()["tasks"]) == (1, 1)


def test_an_sdks_retry_takes_its_failure_back_from_a_stranger(pipeline):
    calls = [
        call(0, [ORDER], 500, x_stainless_retry_count=0),
        call(2, [ORDER], "Soon.", x_stainless_retry_count=0),
        call(4, [ORDER], "On Friday.", x_stainless_retry_count=1),
    ]
    pipeline.derive(*calls[:2])
    pipeline.derive(calls[2])
    assert pipeline.groups("task_id", calls) == [[0, 2], [1]]
    assert figures(pipeline, "retries") == [(1,), (0,)]
    assert pipeline.counters()["retries"] == 1


def test_an_sdks_retry_leaves_an_older_failure_to_the_loop_that_retried_it(pipeline):
    calls = [call(0, [ORDER], 500), call(2, [ORDER], "Soon.")]
    calls += [call(60, [ORDER], 500), call(62, [ORDER], "On Friday.", x_stainless_retry_count=1)]
    assert link(pipeline, *calls)[0] == [[0, 1], [2, 3]]


def test_the_same_request_is_no_retry_after_a_success_beside_a_failure_or_much_later(pipeline):
    other = User("Do you sell locks?")
    calls = [call(0, [HI], "Hello."), call(2, [HI], "Good day.")]
    calls += [call(0, [ORDER], 500), call(0.5, [ORDER], "Soon.")]
    calls += [call(0, [other], 500), call(200, [other], "Yes.")]
    assert len(link(pipeline, *calls)[0]) == 6
    assert pipeline.counters()["retries"] == 0


def test_a_subagent_belongs_to_the_task_that_briefed_it(pipeline):
    reply = asks("delegate", prompt=BRIEF)
    calls = [
        call(0, [ORDER], reply),
        call(2, [User(BRIEF)], "With DHL.", system="You track parcels."),
        call(4, [ORDER, reply, answers(reply, "With DHL.")], "Soon."),
        call(9, [User(BRIEF)], "Unknown.", system="You track parcels."),
    ]
    pipeline.derive(*calls[:2])
    assert figures(pipeline, "state") == [("open",)]
    pipeline.derive(*calls[2:])
    assert pipeline.groups("task_id", calls) == [[0, 1, 2], [3]]


def test_a_search_for_the_users_words_captures_no_other_user(pipeline):
    calls = [
        call(0, [User(BRIEF)], asks("search", query=BRIEF), system="The user is Ann."),
        call(2, [User(BRIEF)], "With DHL.", system="The user is Bob."),
    ]
    assert link(pipeline, *calls)[1] == [[0], [1]]


def test_claude_codes_subagent_joins_the_working_task_and_not_the_title_call(pipeline):
    reply = asks("Agent", prompt="Look.")
    session = {"api": wire.ANTHROPIC, "x_claude_code_session_id": "s1"}
    calls = [
        call(0, [ORDER], reply, **session),
        call(0.1, [User("Name this session")], "Orders", system="Titles.", **session),
        call(2, [User("Look.")], "Found.", x_claude_code_agent_id="a1", **session),
        call(4, [ORDER, reply, answers(reply)], "Soon.", **session),
    ]
    assert link(pipeline, *calls) == ([[0, 2, 3], [1]], [[0, 1, 2, 3]])
    assert {task["conversation_id"] for task in pipeline.rows("tasks")} == {"s1"}


def test_a_request_span_makes_one_task_but_never_of_two_users(pipeline):
    def traced(start, text, user, **options):
        options |= {"x_modeltap_user": user} if user else {}
        return call(start, [User(text)], "Done.", traceparent=traceparent(7), **options)

    calls = [traced(0, "rewrite", "ann"), traced(2, "embed", None, api=wire.EMBEDDINGS)]
    calls += [traced(4, "answer", "ann"), traced(6, "answer", "bob")]
    assert link(pipeline, *calls)[0] == [[0, 1, 2], [3]]


def test_callers_ids_win_over_history(pipeline):
    calls = [
        call(0, [HI], HELLO, x_modeltap_task="t1", x_modeltap_conversation="c1"),
        call(2, [ORDER], "Soon.", x_modeltap_task="t1"),
        call(4, [HI, HELLO, ORDER], "Soon.", x_modeltap_conversation="c2"),
    ]
    assert link(pipeline, *calls) == ([[0, 1], [2]], [[0, 1], [2]])
    assert figures(pipeline, "task_id", "conversation_id")[0] == ("t1", "c1")


def test_an_unfinished_task_is_abandoned_once_and_may_still_complete(pipeline):
    reply = asks("ask_a_human")
    pipeline.derive(call(0, [ORDER], reply))
    pipeline.pass_time(1000)
    assert figures(pipeline, "state") == [("open",)]
    pipeline.restart()
    pipeline.finish()
    assert figures(pipeline, "state") == [("abandoned",)]
    counters = pipeline.counters()
    assert (counters["tasks", "abandoned"], counters["task_duration_seconds"]) == (1, 0)
    pipeline.derive(call(200, [ORDER, reply, answers(reply)], "Soon."))
    counters = pipeline.counters()
    assert (counters["tasks", "abandoned"], counters["tasks", "completed"]) == (1, 1)
    assert counters["task_cost_usd"] == pytest.approx(figures(pipeline, "cost_usd")[0][0])


def test_a_structured_answer_completes_its_task_though_no_result_follows(pipeline):
    forced = call(0, [User("Extract")], asks("person"))
    forced.request["tool_choice"] = {"type": "function", "function": {"name": "person"}}
    pipeline.derive(forced, call(1, [ORDER], asks("final_result")))
    assert figures(pipeline, "state") == [("completed",), ("completed",)]


def test_an_apps_settings_apply_though_it_keeps_no_content(local):
    pipeline, reply = Pipeline(local, "configured"), asks("stock")
    sold_out = [ORDER, reply, answers(reply, "SOLD OUT")]
    pipeline.derive(
        call(0, [ORDER], reply, api=wire.STORED),
        call(2, sold_out, asks("submit"), api=wire.STORED),
        call(4, [HI], asks("stock")),
    )
    pipeline.pass_time(70)
    assert figures(pipeline, "state", "tool_errors") == [("completed", 1), ("abandoned", 0)]
    assert not pipeline.rows("contents")


def test_malformed_arguments_are_no_error_of_the_tool(pipeline):
    use = Use("call_0123456789abcdef0123", "search", '{"query": ')
    refusal = Results((Result(use, "Error: invalid JSON"),))
    withheld = call(9, [HI], "", api=wire.GEMINI)
    withheld.reply["candidates"][0]["finishReason"] = "MALFORMED_FUNCTION_CALL"
    reply = Reply("", (use,))
    pipeline.derive(call(0, [ORDER], reply), call(2, [ORDER, reply, refusal], "Sorry."), withheld)
    assert figures(pipeline, "tool_errors", "malformed_tool_calls") == [(0, 1), (0, 1)]
    counters = pipeline.counters()
    assert (counters["tool_results"], counters["malformed_tool_calls"]) == (0, 2)


def test_a_call_without_usage_makes_its_tasks_tokens_and_cost_unknown(pipeline):
    reply = asks("search")
    calls = [call(0, [ORDER], reply), call(2, [ORDER, reply, answers(reply)], "Soon.")]
    del calls[1].reply["usage"]
    pipeline.derive(*calls)
    assert figures(pipeline, "input_tokens", "cost_usd") == [(None, None)]
    assert figures(pipeline, "known_cost_usd")[0][0] > 0
    assert (pipeline.counters()["task_tokens"], pipeline.counters()["task_calls"]) == (0, 1)


def test_embeddings_alone_add_to_the_cost_but_are_no_completed_task(pipeline):
    pipeline.derive(call(0, [ORDER], "", api=wire.EMBEDDINGS))
    assert pipeline.counters()["tasks"] == 0
    assert pipeline.counters()["task_cost_usd", "auxiliary"] > 0


def test_a_drained_backlog_enters_history_but_no_counter(local):
    pipeline, reply = Pipeline(local, "backlog", age=86400), asks("search")
    pipeline.derive(call(0, [ORDER], reply), call(2, [ORDER, reply, answers(reply)], "Soon."))
    pipeline.finish()
    assert figures(pipeline, "state", "calls") == [("completed", 2)]
    assert not +pipeline.counters()


def test_a_task_is_cut_at_a_thousand_calls(pipeline):
    calls = [call(n / 10, [User(f"Item {n}")], "Done.", x_modeltap_task="t") for n in range(1005)]
    pipeline.derive(*calls)
    assert figures(pipeline, "task_id", "calls") == [("t", 1000), ("t", 5)]


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[1::7], ids=str)
def test_records_in_any_order_with_nothing_in_memory_give_one_result(pipeline, order):
    reply = asks("search")
    history = [ORDER, reply, answers(reply, "Error: timeout")]
    calls = [
        call(0, [ORDER], reply),
        call(2, history, 500),
        call(4, history, LONG, x_stainless_retry_count=1),
        call(9, [*history, Reply(LONG), User("Thanks")], "Bye."),
    ]
    pipeline.most_calls = 0
    for place in order:
        pipeline.derive(calls[place])
    pipeline.finish()
    conversation = f"conv_{pipeline.span(calls[0])}"
    assert figures(pipeline, "conversation_id", "state", "calls", "tool_errors", "retries") == [
        (conversation, "completed", 3, 1, 1),
        (conversation, "completed", 1, 0, 0),
    ]
    assert [span["duration_seconds"] for span in pipeline.rows("tool_spans")] == [1]
    counters = pipeline.counters()
    assert (counters["tasks"], counters["tool_results"], counters["retries"]) == (2, 1, 1)
