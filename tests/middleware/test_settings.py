"""Keeping no content, and rejecting another model's reply."""

import threading
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest

import modeltap
from tests.support.replies import (
    CLAUDE_MODEL,
    chat_events,
    chat_reply,
    claude_events,
    question,
)
from tests.support.upstream import Answer

OTHER = "gpt-3.5-turbo"


@pytest.mark.parametrize(
    ("config", "arguments"),
    [
        ("", {"content": "none"}),
        ("", {"content": "nothing"}),
        ('[apps.APP]\ncontent = "full"', {"content": "None"}),
        ('[apps.APP]\ncontent = "none"', {}),
        ('[apps.APP]\ncontnet = "none"', {}),
    ],
)
def test_no_text_is_kept_when_so_asked_or_in_doubt(gpt, upstream, app, recorded, config, arguments):
    Path("modeltap.toml").write_text(config.replace("APP", app))
    upstream.push(Answer(chat_reply("It is a secret.")))
    gpt(**arguments).chat.completions.create(**question("Tell me a secret."))
    [call] = recorded()
    assert call["output_tokens"] == 5 and "secret" not in str(call)


def test_the_collector_can_forbid_text_too(gpt, upstream, recorded, collector):
    upstream.respond = lambda received: Answer(chat_reply("It is a secret."))
    for _ in range(2):
        gpt(app="private").chat.completions.create(**question("Tell me a secret."))
        calls = recorded("private")
    assert len(calls) == 2 and "secret" not in str(calls)
    assert collector.store.value("SELECT count() FROM contents WHERE app = 'private'") == 0


@pytest.mark.parametrize("stream", [False, True])
def test_another_model_is_rejected_and_not_retried(gpt, upstream, recorded, stream):
    wrong = Answer(steps=chat_events(model=OTHER)) if stream else Answer(chat_reply(model=OTHER))
    upstream.respond = lambda received: wrong
    client = gpt(on_mismatch="reject", sdk={"max_retries": 2})
    with pytest.raises(openai.BadRequestError, match=f"was served {OTHER}") as raised:
        client.chat.completions.create(**question(), stream=stream)
    assert raised.value.code == "model_mismatch"
    [call] = recorded()
    assert (call["outcome"], call["status"], call["model_check"]) == ("rejected", 400, "mismatch")


async def test_an_async_stream_is_rejected_or_passed(claude, upstream, app, recorded):
    Path("modeltap.toml").write_text(f'[apps.{app}]\non_mismatch = "reject"')
    upstream.push(
        Answer(steps=claude_events(model="claude-haiku-4-5")), Answer(steps=claude_events())
    )
    client = claude(anthropic.AsyncAnthropic)
    with pytest.raises(anthropic.BadRequestError, match="was served claude-haiku-4-5"):
        await client.messages.create(**question(model=CLAUDE_MODEL), stream=True)
    async with client.messages.stream(**question(model=CLAUDE_MODEL)) as stream:
        assert await stream.get_final_text() == "Hi there."
    assert [call["outcome"] for call in recorded()] == ["rejected", "complete"]


def test_a_gated_stream_stays_lazy_and_fails_if_the_model_changes(gpt, upstream, recorded):
    go_on = threading.Event()
    upstream.push(Answer(steps=[*chat_events()[:2], go_on, *chat_events(model=OTHER)[2:]]))
    stream = gpt(on_mismatch="reject").chat.completions.create(**question(), stream=True)
    assert [next(stream).choices[0].delta.content for _ in range(2)] == ["", "Hi"]
    go_on.set()
    with pytest.raises(openai.APIError, match=f"was served {OTHER}"):
        next(stream)
    assert [call["outcome"] for call in recorded()] == ["rejected"]


def test_a_reply_that_was_read_already_is_gated_too(gpt, recorded):
    mock = httpx2.MockTransport(lambda request: httpx2.Response(200, json=chat_reply(model=OTHER)))
    client = gpt(on_mismatch="reject", sdk={"http_client": httpx2.Client(transport=mock)})
    with pytest.raises(openai.BadRequestError):
        client.chat.completions.create(**question())
    assert client.chat.completions.create(**question(model=OTHER)).model == OTHER
    assert [call["outcome"] for call in recorded()] == ["rejected", "complete"]


GUARD = """
[[apps.APP.checks]]
name = "own-ids"
kind = "grounded_ids"
pattern = 'BLD-\\d{3}'
enforce = true
"""


@pytest.mark.parametrize("question_size", [1, 1 << 20])
async def test_an_enforced_check_takes_the_tasks_ids(gpt, upstream, app, recorded, question_size):
    Path("modeltap.toml").write_text(GUARD.replace("APP", app))
    upstream.respond = lambda received: Answer(steps=chat_events(["It is BLD", "-007."]))
    create = gpt(openai.AsyncOpenAI).chat.completions.create
    asked = question("?" * question_size, stream=True)
    with modeltap.task(allowed_ids=["BLD-001", "BLD-007"]):
        assert len([chunk async for chunk in await create(**asked)]) == 5
    with modeltap.task(allowed_ids=[]), pytest.raises(openai.BadRequestError, match="own-ids"):
        await create(**asked)
    verdicts = [(call["outcome"], call["scores"][0]["value"]) for call in recorded()]
    assert verdicts == [("complete", 1), ("rejected", 0)]
