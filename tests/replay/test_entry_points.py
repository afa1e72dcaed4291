import json
import os
import threading

import anthropic
import pytest
from google.genai.types import GenerateContentResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from modeltap.errors import ModeltapError
from modeltap_evals import Variant
from modeltap_evals.replay.returned import as_json, read_returned
from tests.replay.stage import (
    OLD,
    TOOLS,
    answering,
    call,
    calling,
    case,
    lines,
    means,
    questions,
    replay,
)
from tests.support.replies import chat_reply, claude_reply, question
from tests.support.upstream import Answer

SECRETS = {"label": "secret-label", "expected": "secret-answer", "must_mention": ["secret-term"]}


def test_a_function_gets_the_history_and_state_and_nothing_that_is_expected(upstream):
    seen = []

    def bot(*arguments, **named):
        seen.append((arguments, named, os.environ["MODELTAP_REPLAY"]))
        return "Hello"

    answering(upstream)
    summary = replay(
        questions(upstream.url, 1, state={"plan": "pro"}, **SECRETS), Variant(entry=bot)
    )
    assert seen == [(([{"role": "user", "content": "Question 0"}], {"plan": "pro"}), {}, "1")]
    assert [each.json["model"] for each in upstream.received] == [OLD]
    assert summary.variants["candidate"].cost_usd is None
    assert "MODELTAP_REPLAY" not in os.environ


def test_a_url_gets_the_same_with_the_changes_asked_for(upstream):
    upstream.respond = lambda got: Answer({"text": got.json.get("model", "old"), "cost_usd": 0.5})
    cases = [{"input": "Hi", "state": 1, "label": "new"} | {"expected": "secret-answer"}]
    summary = replay(cases, Variant(entry=f"{upstream.url}/chat", model="new"))
    given = {"history": [{"role": "user", "content": "Hi"}], "state": 1}
    assert [each.json for each in upstream.received] == [given | {"model": "new"}, given]
    assert upstream.received[0].headers["x-modeltap-replay"] == "1"
    assert (means(summary, "accuracy"), summary.variants["baseline"].cost_usd) == ((0, 1), 0.5)


def test_an_async_agent_gets_the_recorded_results(upstream):
    async def agent(history, state):
        if history[-1]["role"] == "tool":
            return f"It is {history[-1]['content']}"
        return {"tool_calls": [{"name": "find_order", "arguments": {"id": 7}}]}

    first, opening = calling("find_order", {"id": 7}), question(tools=TOOLS)
    result = {"role": "tool", "tool_call_id": "call_1", "content": "shipped"}
    later = opening | {"messages": [*opening["messages"], first["choices"][0]["message"], result]}
    calls = [call(upstream.url, opening, first), call(upstream.url, later, chat_reply())]
    summary = replay([case(1, calls)], Variant(entry=agent), Variant(entry=agent))
    assert {each["text"] for each in lines(summary, "results")} == {"It is shipped"}
    assert not upstream.received


def test_what_goes_wrong_in_the_teams_code_is_an_error():
    release = threading.Event()
    ways = {
        "raises": lambda: 1 / 0,
        "exits": lambda: exit(1),
        "returns nothing": lambda: None,
        "returns junk": object,
        "hangs": release.wait,
        "falls back": lambda: {"text": "Hi", "model": "gpt-3.5-turbo"},
    }

    def bot(history, state, model):
        return ways[history[0]["content"]]()

    cases = [{"input": way} for way in ways]
    summary = replay(cases, Variant(), Variant(entry=bot, model=OLD), timeout_seconds=1)
    release.set()
    assert summary.errors_by_class == {"entry_point": 8, "timeout": 2, "wrong_model": 2}
    assert summary.verdict == "void"


def test_a_function_that_cannot_take_a_change_is_refused():
    with pytest.raises(ModeltapError, match="must take the arguments history, state, model"):
        replay([{"input": "Hi"}], Variant(entry=lambda history, state: "", model="new"))


def test_the_state_is_not_invented():
    cases = [{"input": "Hi", "state": {"offer": "discount"}, "must_not_invent": ["discount"]}]
    summary = replay(cases, Variant(entry=lambda history, state: json.dumps(state)))
    assert summary.metrics["must_not_invent"].candidate.mean == 1


def test_a_reply_or_message_is_read_as_each_sdk_gives_it():
    chat = ChatCompletion.construct(**chat_reply())
    said = {"type": "message", "content": [{"type": "output_text", "text": "Hi there."}]}
    gemini = {"content": {"parts": [{"text": "Hi there."}]}, "finishReason": "STOP"}
    for output in (
        chat,
        chat_reply(),
        chat.choices[0].message,
        chat.choices[0].message.model_dump(),
        {"role": "assistant", "content": [{"type": "text", "text": "Hi there."}]},
        anthropic.types.Message.construct(**claude_reply()),
        Response.construct(object="response", status="completed", output=[said]),
        GenerateContentResponse.model_validate({"candidates": [gemini]}),
    ):
        response = read_returned(as_json(output))
        assert (response.message.text, response.outcome) == ("Hi there.", "complete"), output
    assert read_returned(chat_reply(finish="length")).outcome == "truncated"
    message = calling("refund", {"id": 7})["choices"][0]["message"]
    assert read_returned(message).message.tool_calls[0].arguments == {"id": 7}
    assert read_returned({"choices": ["a"]}).message.text == '{"choices":["a"]}'


@pytest.mark.parametrize(
    "answer",
    [
        {"text": "Sure", "label": "billing"},
        {"text": "Sure", "label": "billing", "model": "Civic", "cost_usd": 0.5},
        {"text": "Sure", "outcome": "billing"},
        {"text": ["billing"]},
    ],
)
def test_a_structured_answer_may_have_a_text_of_its_own(answer):
    response = read_returned(answer)
    assert json.loads(response.message.text) == answer
    assert (response.model, response.cost_usd) == (None, answer.get("cost_usd"))


def test_a_message_may_have_fields_that_modeltap_does_not_read():
    assert read_returned({"content": "Hi", "tool_calls": [], "id": "m"}).message.text == "Hi"
    called = read_returned({"text": "Hi", "tool_calls": [{"name": "refund"}], "id": "m"})
    assert (called.message.text, called.outcome) == ("Hi", "tool_call")
