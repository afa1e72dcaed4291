"""Calls of real SDK clients that go straight to a provider."""

import asyncio
import gc
import gzip
import json
import threading

import anthropic
import httpx2
import openai
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import modeltap
from modeltap.middleware import flight
from tests.middleware.conftest import KEY
from tests.support.corpus import corpus
from tests.support.replies import (
    CLAUDE_MODEL,
    chat_events,
    chat_reply,
    claude_events,
    claude_reply,
    question,
)
from tests.support.upstream import Answer
from tests.support.waiting import eventually, free_port

AWS = {"aws_access_key": "AKIDEXAMPLE", "aws_secret_key": "secret", "aws_region": "us-east-1"}
CLAUDE = question(model=CLAUDE_MODEL)


def summary(call):
    return call["outcome"], call["text"], call["input_tokens"], call["output_tokens"]


WHOLE = ("complete", "Hi there.", 10, 5)


def test_a_call_is_recorded_and_otherwise_untouched(gpt, upstream, recorded):
    upstream.respond = lambda received: Answer(chat_reply())
    openai.OpenAI(api_key=KEY, base_url=f"{upstream.url}/v1").chat.completions.create(**question())
    with modeltap.task("answer", user="ann", category="billing"):
        reply = gpt(environment="test").chat.completions.create(**question())
    plain, tapped = upstream.received
    assert (tapped.body, tapped.headers.items()) == (plain.body, plain.headers.items())
    [call] = recorded()
    assert summary(call) == WHOLE
    assert (call["source"], call["response_id"]) == ("middleware", reply.id)
    assert (call["user"], call["category"], call["environment"]) == ("ann", "billing", "test")
    assert call["model_check"] == "match" and call["cost_usd"] > 0


async def test_every_way_of_calling_is_recorded(gpt, claude, upstream, recorded):
    upstream.push(*(Answer(steps=events()) for events in (chat_events, claude_events) * 2))
    upstream.push(Answer(chat_reply()), Answer(claude_reply()), Answer(chat_reply()))
    async_gpt, async_claude = gpt(openai.AsyncOpenAI), claude(anthropic.AsyncAnthropic)
    list(gpt().chat.completions.create(**question(), stream=True))
    with claude().messages.stream(**CLAUDE) as stream:
        assert stream.get_final_text() == "Hi there."
    async for _ in await async_gpt.chat.completions.create(**question(), stream=True):
        pass
    async with async_claude.messages.stream(**CLAUDE) as stream:
        assert await stream.get_final_text() == "Hi there."
    await async_gpt.chat.completions.create(**question())
    await async_claude.messages.create(**CLAUDE)
    assert gpt().chat.completions.with_raw_response.create(**question()).elapsed
    calls = recorded()
    assert [summary(call) for call in calls] == [WHOLE] * 7
    assert [call["first_token_seconds"] is not None for call in calls] == [True] * 4 + [False] * 3


def test_instrumenting_twice_and_copying_record_once(upstream, app, recorded):
    upstream.respond = lambda received: Answer(chat_reply())
    client = openai.OpenAI(api_key=KEY, base_url=f"{upstream.url}/v1")
    modeltap.instrument(client, app=app)
    assert modeltap.instrument(client) is client
    for each in (
        client,
        client.with_options(timeout=9),
        client.copy(base_url=f"{upstream.url}/v2"),
    ):
        each.chat.completions.create(**question())
    assert [call["path"][:3] for call in recorded()] == ["/v1", "/v1", "/v2"]


def test_a_shared_http_client_keeps_its_users_apart(gpt, upstream, app, recorded):
    upstream.respond = lambda received: Answer(chat_reply())
    http = httpx2.Client()
    first = gpt(sdk={"http_client": http})
    gpt(url=f"{upstream.url}/v2", sdk={"http_client": http}, app=f"{app}-2")
    first.chat.completions.create(**question())
    http.post(f"{upstream.url}/payments", json={})
    assert (len(recorded()), len(recorded(f"{app}-2"))) == (1, 0)


@pytest.mark.parametrize("how", ["close", "drop", "drop unread"])
def test_a_stream_is_lazy_and_an_abandoned_one_cancelled(gpt, upstream, recorded, how):
    events = chat_events()
    upstream.push(Answer(steps=[*events[:2], threading.Event(), *events[2:]]))
    client = gpt()
    stream = client.chat.completions.create(**question(), stream=True)
    if how != "drop unread":
        assert [next(stream).choices[0].delta.content for _ in range(2)] == ["", "Hi"]
    assert recorded() == []
    if how == "close":
        stream.close()
    else:
        del stream
        gc.collect()
    [call] = recorded()
    assert (call["outcome"], call["text"] or "") == ("cancelled", "" if "unread" in how else "Hi")


@pytest.mark.parametrize("begun", [False, True])
async def test_a_cancelled_task_cancels_its_call(claude, upstream, recorded, begun):
    never = threading.Event()
    steps = [*claude_events()[:3], never]
    upstream.push(Answer(steps=steps) if begun else Answer(status=None, steps=[never]))
    client, reached = claude(anthropic.AsyncAnthropic), []

    async def read():
        async for event in await client.messages.create(**CLAUDE, stream=True):
            reached.append(event)

    reading = asyncio.create_task(read())
    await asyncio.to_thread(eventually, lambda: reached if begun else upstream.received)
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading
    assert [call["outcome"] for call in recorded()] == ["cancelled"]


def test_each_attempt_of_a_retried_call_is_recorded(gpt, upstream, recorded):
    busy = {"error": {"type": "rate_limit", "message": "Slow down."}}
    upstream.push(Answer(busy, 429, {"retry-after-ms": "1"}), Answer(chat_reply()))
    gpt(sdk={"max_retries": 1}).chat.completions.create(**question())
    assert [(c["status"], c["outcome"]) for c in recorded()] == [(429, "error"), (200, "complete")]


@pytest.mark.parametrize(
    ("answer", "error_type"),
    [
        (None, "upstream_unreachable"),
        (Answer(status=None, steps=[]), "upstream_disconnected"),
        (Answer(status=None, steps=[30]), "upstream_timeout"),
        (Answer(steps=chat_events()[:2], ending="close"), "upstream_disconnected"),
    ],
)
def test_a_failed_connection_is_an_error(gpt, upstream, recorded, answer, error_type):
    upstream.push(answer)
    timeout = 0.2 if error_type == "upstream_timeout" else 30
    url = None if answer else f"http://127.0.0.1:{free_port()}/v1"
    client = gpt(url=url, sdk={"timeout": timeout})
    with pytest.raises((openai.APIConnectionError, httpx2.TransportError)) as raised:
        list(client.chat.completions.create(**question(), stream=True))
    assert [(c["outcome"], c["error_type"]) for c in recorded()] == [("error", error_type)], raised


def test_a_transport_that_reports_nothing_still_has_its_failures_recorded(gpt, recorded):
    def refuse(request):
        raise httpx2.ConnectError("refused")

    client = gpt(sdk={"http_client": httpx2.Client(transport=httpx2.MockTransport(refuse))})
    with pytest.raises(openai.APIConnectionError):
        client.chat.completions.create(**question())
    gc.collect()
    assert [call["error_type"] for call in recorded()] == ["upstream_unreachable"]


def test_a_compressed_reply_is_read_whoever_decodes_it(gpt, upstream, recorded):
    body, headers = gzip.compress(json.dumps(chat_reply()).encode()), {"content-encoding": "gzip"}
    upstream.push(Answer(body, headers=headers))
    mock = httpx2.MockTransport(lambda request: httpx2.Response(200, headers=headers, content=body))
    for client in (gpt(), gpt(sdk={"http_client": httpx2.Client(transport=mock)})):
        client.chat.completions.create(**question())
    assert [summary(call) for call in recorded()] == [WHOLE] * 2


def test_bedrock_calls_keep_their_signature(upstream, app, recorded):
    upstream.push(Answer(claude_reply(model="claude-sonnet-4-5-20250929")))
    client = anthropic.AnthropicBedrock(**AWS, base_url=upstream.url)
    model = "anthropic.claude-sonnet-4-5-20250929-v1:0"
    with modeltap.task(user="ann"):
        modeltap.instrument(client, app=app).with_options(max_retries=0).messages.create(
            **question(model=model), extra_headers={"x-modeltap-category": "signed"}
        )
    [sent] = upstream.received
    _, signed, signature = (
        part.split("=")[1] for part in sent.headers["authorization"].split(", ")
    )
    headers = {name: sent.headers[name] for name in signed.split(";")}
    request = AWSRequest("POST", upstream.url + sent.path, headers, sent.body)
    request.context["timestamp"] = sent.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKIDEXAMPLE", "secret"), "bedrock", "us-east-1")
    to_sign = signer.string_to_sign(request, signer.canonical_request(request))
    assert signer.signature(to_sign, request) == signature
    [call] = recorded()
    assert summary(call) == WHOLE
    assert (call["requested_model"], call["model_check"], call["user"]) == (model, "match", "ann")


async def test_vertex_and_azure_calls_are_recorded(upstream, app, recorded):
    upstream.push(Answer(steps=claude_events()), Answer(chat_reply()))
    vertex = anthropic.AsyncAnthropicVertex(
        region="us-east5", project_id="shop", access_token=KEY, base_url=f"{upstream.url}/v1"
    )
    azure = openai.AzureOpenAI(api_key=KEY, api_version="2024-10-21", azure_endpoint=upstream.url)
    modeltap.instrument(vertex, app=app)
    modeltap.instrument(azure, app=app, models={"mine": "gpt-4o-mini"})
    async with vertex.messages.stream(**CLAUDE) as stream:
        await stream.until_done()
    azure.chat.completions.create(**question(model="mine"))
    calls = recorded()
    assert [(summary(call), call["model_check"]) for call in calls] == [(WHOLE, "match")] * 2
    assert [call["requested_model"] for call in calls] == [CLAUDE_MODEL, "mine"]


def test_labels_set_as_headers_are_read_and_kept_from_the_provider(gpt, upstream, recorded):
    upstream.push(Answer(chat_reply()))
    gpt().chat.completions.create(**question(), extra_headers={"X-Modeltap-User": "bob"})
    assert "x-modeltap-user" not in upstream.received[0].headers
    assert recorded()[0]["user"] == "bob"


def test_a_fault_of_ours_does_not_reach_the_call(gpt, upstream, monkeypatch, caplog):
    upstream.respond = lambda received: Answer(chat_reply())
    for name in ("gate_for", "new_ids"):
        monkeypatch.setattr(flight, name, lambda *arguments: {}[KEY])
        assert gpt().chat.completions.create(**question()).choices[0].message.content
    assert "KeyError" in caplog.text and KEY not in caplog.text


def test_something_that_is_no_client_is_given_back(caplog):
    assert modeltap.instrument("client") == "client"
    assert "takes an Anthropic or OpenAI client, not a str" in caplog.text


async def test_a_bedrock_stream_is_read_from_its_aws_events(upstream, app, recorded):
    sample = next(
        each
        for each in corpus()
        if "claude-3" in each.path and each.path.endswith("response-stream") and each.status == 200
    )
    upstream.push(
        Answer(steps=[sample.response_body], headers={"content-type": sample.content_type})
    )
    client = anthropic.AsyncAnthropicBedrock(**AWS, base_url=upstream.url)
    async with modeltap.instrument(client, app=app).messages.stream(**CLAUDE) as stream:
        message = await stream.get_final_message()
    [call] = recorded()
    assert (call["text"], call["finish_reason"]) == (sample.expect["text"], message.stop_reason)
