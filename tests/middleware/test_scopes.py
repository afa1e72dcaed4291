"""`task`, `tool`, `feedback` and the trace id in logs."""

import asyncio
import inspect
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import modeltap
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer


@pytest.fixture(autouse=True)
def _answers(upstream, app):
    upstream.respond = lambda received: Answer(chat_reply())


def user():
    return modeltap.proxy_headers().get("x-modeltap-user")


def test_a_task_and_its_tools_make_one_tree(gpt, collector, recorded):
    client = gpt()

    @modeltap.tool
    def look_up(order):
        raise KeyError(order)

    with modeltap.task("refund", conversation=7, tags=["a", "b"]) as task:
        client.chat.completions.create(**question())
        with pytest.raises(KeyError):
            look_up("a private order")
        with modeltap.tool("summarise", call_id="call_1") as tool:
            client.chat.completions.create(**question("Summarise"))
    first, second = recorded()
    assert (first["parent_span_id"], second["parent_span_id"]) == (task.id, tool.id)
    assert (second["caller_task_id"], second["caller_conversation_id"]) == (task.id, "7")
    assert second["tags"] == ["a", "b"]
    spans = collector.lookup(task.trace_id)["spans"]
    assert [
        (span["name"], span["parent_span_id"], span["status"] == "error") for span in spans
    ] == [
        ("invoke_agent refund", "", False),
        ("execute_tool look_up", task.id, True),
        ("execute_tool summarise", task.id, False),
    ]
    assert spans[1]["attributes"]["error.type"] == "KeyError" and "private" not in str(spans)
    assert spans[0]["duration_seconds"] > first["duration_seconds"] + second["duration_seconds"]


async def test_concurrent_tasks_keep_their_own_labels(gpt, recorded):
    client = gpt(openai.AsyncOpenAI)

    @modeltap.tool("ask")
    async def ask(text):
        await client.chat.completions.create(**question(text))

    async def serve(name):
        async with modeltap.task(user=name):
            await asyncio.gather(ask(name), ask(name))

    await asyncio.gather(*map(serve, ("ann", "bob", "cy")))
    calls = recorded()
    assert len(calls) == 6 and len({call["trace_id"] for call in calls}) == 3
    assert all(f"'{call['user']}'" in str(call["messages"]) for call in calls)


def test_one_marker_serves_many_threads():
    marker = modeltap.task("shared")

    def run(_):
        with marker as task:
            assert modeltap.trace_id() == task.trace_id
        return task.trace_id, modeltap.trace_id()

    with ThreadPoolExecutor(8) as pool:
        inside, after = zip(*pool.map(run, range(200)), strict=True)
    assert len(set(inside)) == 200 and set(after) == {None}


def test_a_generator_is_in_its_task_only_while_it_runs():
    cleaned_up_as = []

    @modeltap.task(user="ann")
    def answer(first):
        try:
            with modeltap.task(user="bob"):
                sent = yield first, user()
                yield sent, user()
            yield user()
        except ValueError:
            yield "caught"
        finally:
            cleaned_up_as.append(user())
        return "end"

    assert inspect.isgeneratorfunction(answer) and answer.__name__ == "answer"
    running = answer(1)
    assert (next(running), user(), running.send(2)) == ((1, "bob"), None, (2, "bob"))
    assert (next(running), running.throw(ValueError())) == ("ann", "caught")
    with pytest.raises(StopIteration, match="end"):
        next(running)
    abandoned = answer(1)
    next(abandoned)
    abandoned.close()
    assert cleaned_up_as == ["ann", "ann"] and modeltap.trace_id() is None


async def test_an_async_generator_is_too():
    cleaned_up_as = []

    @modeltap.task(user="ann")
    async def answer():
        try:
            sent = yield user()
            await asyncio.sleep(0)
            yield sent, user()
        finally:
            await asyncio.sleep(0)
            cleaned_up_as.append(user())

    assert inspect.isasyncgenfunction(answer)
    running = answer()
    assert (await anext(running), user(), await running.asend(2)) == ("ann", None, (2, "ann"))
    await asyncio.create_task(running.aclose())
    assert [item async for item in answer()] == ["ann", (None, "ann")]
    assert cleaned_up_as == ["ann", "ann"]


def test_a_decorated_function_raises_what_it_raised():
    error = StopIteration("mine")

    @modeltap.tool
    def fails():
        raise error

    with pytest.raises(StopIteration) as raised:
        fails()
    assert raised.value is error


def test_feedback_given_at_once_lands_on_the_final_call(gpt, recorded):
    client = gpt()
    with modeltap.task() as task:
        first = client.chat.completions.create(**question())
        client.chat.completions.create(**question("And then?"))
        modeltap.feedback(modeltap.trace_id(), "resolved", True, note="Quick")
    modeltap.feedback(first.id, "stars", 4)
    modeltap.feedback(task.trace_id, "x" * 500, 1)  # refused, which must not hold up the rest
    modeltap.feedback(task.trace_id, "mood", "good")
    scores = [[(s["name"], s["value"], s["reason"]) for s in c["scores"]] for c in recorded()]
    assert scores == [[("stars", 4, None)], [("resolved", 1, "Quick")]]


def test_logs_carry_the_trace_id(caplog):
    caplog.handler.addFilter(log_filter := modeltap.TraceIdFilter())
    with modeltap.task() as task:
        logging.getLogger("shop").warning("inside")
    logging.getLogger("shop").warning("outside")
    caplog.handler.removeFilter(log_filter)
    assert [r.trace_id for r in caplog.records if r.name == "shop"] == [task.trace_id, "-"]


def test_importing_modeltap_loads_nothing_heavy():
    code = "import modeltap, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"opentelemetry", "pydantic", "msgspec", "urllib3"}.intersection(loaded)
