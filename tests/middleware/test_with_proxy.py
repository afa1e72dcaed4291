"""The middleware beside the real proxy, and in front of it."""

import json
import uuid
from contextlib import suppress

import anthropic
import httpx2
import openai
import pytest

import modeltap
from modeltap.call import CallFields
from modeltap.client import CollectorError
from modeltap.middleware import proxies
from tests.middleware.conftest import KEY
from tests.support.corpus import corpus
from tests.support.replies import chat_reply, claude_reply, question
from tests.support.upstream import Answer, Upstream
from tests.support.waiting import eventually

OF_THE_OBSERVER = {"trace_id", "span_id", "source", "app", "upstream"}
TIMES = {"started_at", "duration_seconds", "first_token_seconds"}
CONTENT = {"text", "tool_calls", "messages", "system", "tools", "options", "reply"}
COMPARED = set(CallFields.__struct_fields__) - OF_THE_OBSERVER - TIMES | CONTENT


@pytest.fixture(scope="module")
def collector(product):
    return product


def all_calls(product, app, count):
    calls = product.get("/api/calls", app=app, limit=1000)["calls"][::-1]
    assert len(calls) >= count
    return calls


def replay(exchange, clients, upstream):
    framing = ("content-length", "transfer-encoding", "content-encoding")
    headers = {k: v for k, v in exchange.response_headers.items() if k not in framing}
    upstream.push(Answer(exchange.response_body, exchange.status, headers))
    client = clients[exchange.api.startswith("openai")]
    with suppress(anthropic.APIStatusError, openai.APIStatusError):
        client.post(exchange.path, cast_to=httpx2.Response, content=exchange.request_body)


def test_the_corpus_gives_the_same_calls_as_through_the_proxy(product, upstream, app):
    exchanges = [
        each for each in corpus() if each.api.startswith(("anthropic", "openai", "bedrock"))
    ]
    common = {"api_key": KEY, "max_retries": 0}
    kinds = (anthropic.Anthropic, openai.OpenAI)
    direct = [modeltap.instrument(k(base_url=upstream.url, **common), app=app) for k in kinds]
    proxied = [k(base_url=f"{product.url}/app/{app}-proxy/openai", **common) for k in kinds]
    for each in exchanges:
        replay(each, direct, upstream)
    for each in exchanges:
        replay(each, proxied, upstream)
    assert modeltap.flush(45)
    ours = all_calls(product, app, len(exchanges))
    theirs = eventually(lambda: all_calls(product, f"{app}-proxy", len(exchanges)))
    assert len(exchanges) > 200
    for each, our, their in zip(exchanges, ours, theirs, strict=True):
        assert (our["source"], their["source"]) == ("middleware", "proxy")
        assert [name for name in COMPARED if our[name] != their[name]] == [], each.id


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
async def test_the_first_proxied_call_has_its_labels_and_counts_once(
    product, gpt, upstream, app, kind
):
    proxies._destination.cache_clear()
    upstream.push(Answer(chat_reply()))
    with modeltap.task(user="Zoë\r\nx: 1", category="退款") as task:
        reply = gpt(kind, f"{product.url}/openai/v1").chat.completions.create(**question())
        if kind is openai.AsyncOpenAI:
            await reply
    assert modeltap.flush(45)
    [call] = eventually(lambda: all_calls(product, app, 1))
    assert (call["source"], call["user"], call["category"]) == ("proxy", "Zoë  x: 1", "退款")
    assert (call["trace_id"], call["parent_span_id"]) == (task.trace_id, task.id)
    assert len(product.lookup(task.trace_id)["calls"]) == 1


def test_the_app_in_the_base_url_stands(product, gpt, upstream, app):
    upstream.push(Answer(chat_reply()))
    gpt(url=f"{product.url}/app/{app}/openai/v1", app=None).chat.completions.create(**question())
    assert eventually(lambda: all_calls(product, app, 1))


def test_a_provider_at_a_url_like_the_proxys_gets_no_labels(gpt, upstream, recorded):
    upstream.respond = lambda received: Answer(chat_reply())
    with modeltap.task(user="ann"):
        gpt(url=f"{upstream.url}/{uuid.uuid4().hex}/v1").chat.completions.create(**question())
    sent = {received.path: str(received.headers).lower() for received in upstream.received}
    assert "modeltap" not in str(sent) and KEY.lower() not in sent["/healthz"]
    assert [call["user"] for call in recorded()] == ["ann"]


def test_what_may_be_a_proxy_under_a_prefix_is_told_to_keep_no_text(gpt, upstream):
    upstream.respond = lambda received: Answer(chat_reply())
    client = gpt(url=f"{upstream.url}/{uuid.uuid4().hex}/openai/v1", content="none")
    for _ in range(2):
        client.chat.completions.create(**question())
    first, second = (str(r.headers).lower() for r in upstream.received if r.path != "/healthz")
    assert first.count("modeltap") == first.count("x-modeltap-content") == 1
    assert "modeltap" not in second


def test_labels_do_not_follow_a_redirect_from_the_proxy(product, gpt, upstream):
    elsewhere = Upstream()
    elsewhere.push(Answer(chat_reply()))
    upstream.push(Answer(status=307, headers={"location": f"{elsewhere.url}/v1/chat/completions"}))
    with modeltap.task(user="ann") as task:
        gpt(url=f"{product.url}/openai/v1").chat.completions.create(**question())
    elsewhere.close()
    assert "modeltap" not in str(elsewhere.received[0].headers).lower()
    calls = eventually(lambda: (found := product.lookup(task.trace_id)["calls"])[1:] and found)
    assert [(call["status"], call["user"]) for call in calls] == [(307, "ann"), (200, "ann")]
    assert "Hello" in str(calls[1]["messages"])


def test_own_spans_middleware_and_proxy_show_one_tree(product, program, upstream, app):
    upstream.respond = lambda received: Answer(claude_reply())
    output = program(
        f"""
        import anthropic, json
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        trace.set_tracer_provider(TracerProvider())
        with trace.get_tracer("shop").start_as_current_span("POST /chat"), modeltap.task("chat"):
            for url in ("{product.url}/anthropic", "{upstream.url}"):
                messages = [dict(role="user", content=url)]
                client = anthropic.Anthropic(api_key="key", base_url=url)
                modeltap.instrument(client, app="{app}").messages.create(
                    model="claude-sonnet-4-5", max_tokens=9, messages=messages
                )
            print(json.dumps(modeltap.trace_id()))
        """
    )
    trace_id = json.loads(output.stdout)
    eventually(lambda: (product.metric("tokens_total", app=app, type="output") or 0) >= 10)
    found = product.lookup(trace_id)
    names = {span["span_id"]: span["name"] for span in found["spans"]} | {"": None}
    assert [(span["name"], names[span["parent_span_id"]]) for span in found["spans"]] == [
        ("POST /chat", None),
        ("invoke_agent chat", "POST /chat"),
        *[("anthropic.messages.create", "invoke_agent chat")] * 2,
    ]
    assert [(call["source"], names[call["parent_span_id"]]) for call in found["calls"]] == [
        ("proxy", "anthropic.messages.create"),
        ("middleware", "anthropic.messages.create"),
    ]
    assert product.metric("tokens_total", app=app, type="output") == 10


def test_the_proxy_keeps_no_text_when_the_client_says_so(product, gpt, upstream, app):
    upstream.push(Answer(chat_reply("It is a secret.")))
    client = gpt(url=f"{product.url}/openai/v1", content="none")
    client.chat.completions.create(**question("Tell me a secret."))
    [call] = eventually(lambda: all_calls(product, app, 1))
    assert call["source"] == "proxy" and "secret" not in str(call)


def test_the_proxy_masks_when_the_client_says_so(product, gpt, upstream, app):
    upstream.push(Answer(chat_reply("Write to kim@example.org.")))
    client = gpt(url=f"{product.url}/openai/v1", content="masked")
    client.chat.completions.create(**question())
    [call] = eventually(lambda: all_calls(product, app, 1))
    assert (call["source"], call["masks_personal_data"]) == ("proxy", True)
    assert "kim@" not in str(call)


def test_feedback_on_a_proxied_task_outruns_its_calls(product, gpt, upstream, app):
    upstream.respond = lambda received: Answer(chat_reply())
    client = gpt(url=f"{product.url}/openai/v1")
    with modeltap.task(id=f"{app}-order") as task:
        for text in ("Where is it?", "Thanks."):
            client.chat.completions.create(**question(text))
    modeltap.feedback(task.id, "resolved", True)
    assert modeltap.flush(45)
    eventually(lambda: [len(call["scores"]) for call in all_calls(product, app, 2)] == [0, 1])


def test_a_replay_is_recorded_by_neither(product, gpt, upstream, recorded, monkeypatch):
    upstream.respond = lambda received: Answer(chat_reply())
    direct, proxied = gpt(), gpt(url=f"{product.url}/openai/v1")
    direct.chat.completions.create(**question(), extra_headers={"x-modeltap-replay": "1"})
    with monkeypatch.context() as replaying:
        replaying.setenv("MODELTAP_REPLAY", "1")
        with modeltap.task() as task:
            for client in (direct, proxied):
                client.chat.completions.create(**question())
    live = proxied.chat.completions.create(**question())
    assert [call["response_id"] for call in eventually(recorded)] == [live.id]
    with pytest.raises(CollectorError, match="No call has this id"):
        product.get(f"/api/lookup/{task.trace_id}")
