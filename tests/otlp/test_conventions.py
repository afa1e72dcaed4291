"""Spans under each set of conventions, as calls."""

import json
import random
import re
from datetime import datetime

import pytest

from modeltap_collector.otlp import vocabulary
from tests.otlp.spans import JSON, call_from, chat, dialogue, said, send, span, traceparent
from tests.support.collector import exchange

KEY = "sk-ant-api03-" + "Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7" * 3 + "AA"


def test_a_call_at_its_own_time_with_its_labels(collector, app):
    attributes = dialogue() | {
        "modeltap.app": app,
        "user.id": 42,
        "gen_ai.conversation.id": "chat-7",
        "modeltap.category": "billing",
        "modeltap.tags": ["beta", "eu"],
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.time_to_first_chunk": 0.25,
        "gen_ai.usage.cache_creation.input_tokens": 4,
        "server.address": "api.groq.com",
    }
    resource = {"deployment.environment.name": "staging", "service.version": "1.4"}
    call = call_from(collector, chat(attributes, at=1_750_000_000.5, seconds=2), resource=resource)
    assert datetime.fromisoformat(call["started_at"]).timestamp() == 1_750_000_000.5
    expected = {
        "source": "otlp",
        "app": app,
        "environment": "staging",
        "release": "1.4",
        "user": "42",
        "caller_conversation_id": "chat-7",
        "category": "billing",
        "tags": ["beta", "eu"],
        "upstream": "groq",
        "status": None,
        "duration_seconds": 2,
        "first_token_seconds": 0.25,
        "parameters": {"temperature": "0.5"},
        "cache_write_tokens": 4,
        "cache_read_tokens": None,
        "messages": [said("user", "Hello")],
        "preview": "Hello",
    }
    assert {name: call[name] for name in expected} == expected


def test_stop_reasons(collector, app):
    reasons = {
        "complete": ("stop", "end_turn", "STOP"),
        "truncated": ("length", "MAX_TOKENS", "max_output_tokens"),
        "tool_call": ("tool_call", "tool-calls", "tool_use"),
        "refused": ("content_filter", "SAFETY", "guardrail_intervened"),
        "paused": ("pause_turn",),
        "error": ("error",),
        "unknown": ("something_new",),
    }
    expected = {reason: outcome for outcome, words in reasons.items() for reason in words}
    send(collector, *(chat({"gen_ai.response.finish_reasons": [r]}) for r in expected), app=app)
    calls = collector.get("/api/calls", app=app)["calls"]
    assert {call["finish_reason"]: call["outcome"] for call in calls} == expected
    assert all((call["refusal"] == "provider") == (call["outcome"] == "refused") for call in calls)


def test_a_reply_that_declines_is_a_refusal(collector):
    call = call_from(collector, chat(dialogue(answer="I'm sorry, but I can't help with that.")))
    assert (call["outcome"], call["refusal"]) == ("complete", "text")


@pytest.mark.parametrize(
    ("app", "requested", "served", "check"),
    [
        ("shop", "gpt-4o", "gpt-4o-mini", "mismatch"),
        ("shop", "gpt-4o", None, "unverified"),
        ("azure", "my-deployment", "gpt-4.1-mini-2025-04-14", "match"),
        ("azure", "my-deployment", "gpt-4o", "mismatch"),
    ],
)
def test_the_model_check(collector, app, requested, served, check):
    one = chat({"gen_ai.request.model": requested, "gen_ai.response.model": served})
    assert call_from(collector, one, app=app)["model_check"] == check


def test_what_a_sender_claims_about_our_own_verdicts_is_ignored(collector):
    claims = {"modeltap.cost_usd": 99.0, "modeltap.model_check": "match"}
    call = call_from(collector, chat(claims | {"gen_ai.request.model": "gpt-4o"}))
    assert (call["model_check"], call["cost_usd"]) == ("mismatch", pytest.approx(4.5e-6))


@pytest.mark.parametrize(
    ("attributes", "message", "expected"),
    [
        ({"error.type": "503"}, "", ("error", 503)),
        ({"http.response.status_code": 401}, "", ("error", 401)),
        ({"error.type": "InternalServerError"}, "Error code: 502 - {}", ("error", 502)),
        ({"error.type": "timeout"}, "after 500 ms", ("error", None)),
        ({"error.type": "asyncio.CancelledError"}, "", ("cancelled", None)),
    ],
)
def test_failures(collector, attributes, message, expected):
    call = call_from(collector, chat(attributes, status={"code": 2, "message": message}))
    assert (call["outcome"], call["status"], call["error_message"] or "") == (*expected, message)


ARGUMENTS = '{"order": 7}'
OLDER = {
    "OpenLLMetry": span(
        {
            "llm.request.type": "chat",
            "gen_ai.system": "OpenAI",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.response.model": "gpt-4o-2024-08-06",
            "gen_ai.usage.prompt_tokens": 30,
            "gen_ai.usage.completion_tokens": 4,
            "gen_ai.prompt.10.role": "user",
            "gen_ai.prompt.10.content": "Where is it?",
            "gen_ai.prompt.2.role": "system",
            "gen_ai.prompt.2.content": "Be kind.",
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.content": "Looking.",
            "gen_ai.completion.0.finish_reason": "tool_calls",
            "gen_ai.completion.0.tool_calls.0.id": "c1",
            "gen_ai.completion.0.tool_calls.0.name": "track",
            "gen_ai.completion.0.tool_calls.0.arguments": ARGUMENTS,
        }
    ),
    "OpenInference": span(
        {
            "openinference.span.kind": "LLM",
            "llm.provider": "openai",
            "llm.invocation_parameters": '{"model": "gpt-4o"}',
            "llm.model_name": "gpt-4o-2024-08-06",
            "llm.token_count.prompt": 30,
            "llm.token_count.completion": 4.0,
            "llm.input_messages.0.message.role": "system",
            "llm.input_messages.0.message.content": "Be kind.",
            "llm.input_messages.1.message.role": "user",
            "llm.input_messages.1.message.contents.0.message_content.type": "text",
            "llm.input_messages.1.message.contents.0.message_content.text": "Where is it?",
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": "Looking.",
            "llm.output_messages.0.message.tool_calls.0.tool_call.id": "c1",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "track",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": ARGUMENTS,
        }
    ),
}
_BARE = {
    "gen_ai.system": "openai",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.response.model": "gpt-4o-2024-08-06",
    "gen_ai.usage.input_tokens": "30",
    "gen_ai.usage.output_tokens": 4,
}
_CALLS = [{"id": "c1", "type": "function", "function": {"name": "track", "arguments": ARGUMENTS}}]
_REPLY = {"role": "assistant", "content": "Looking.", "tool_calls": _CALLS}
_HISTORY = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Where is it?"}]
_PARTS = [
    {"type": "text", "content": "Looking."},
    {"type": "tool_call", "id": "c1", "name": "track", "arguments": {"order": 7}},
]
_STRUCTURED = {
    "gen_ai.input.messages": [said("system", "Be kind."), said("user", "Where is it?")],
    "gen_ai.output.messages": [{"role": "assistant", "parts": _PARTS}],
}
OLDER |= {
    "an event a message": span(
        _BARE,
        events=[
            ("gen_ai.system.message", {"content": "Be kind."}),
            ("gen_ai.user.message", {"gen_ai.event.content": '{"content": "Where is it?"}'}),
            ("gen_ai.choice", {"finish_reason": "tool_calls", "message": json.dumps(_REPLY)}),
        ],
    ),
    "prompt and completion events": span(
        _BARE,
        events=[
            ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps(_HISTORY)}),
            ("gen_ai.content.completion", {"gen_ai.completion": json.dumps([_REPLY])}),
        ],
    ),
    "structured attributes": span(_BARE | _STRUCTURED),
    "a details event": span(
        _BARE, events=[("gen_ai.client.inference.operation.details", _STRUCTURED)]
    ),
}


@pytest.mark.parametrize("style", OLDER)
def test_every_style_gives_the_same_call(collector, style):
    call = call_from(collector, OLDER[style])
    expected = {
        "upstream": "openai",
        "requested_model": "gpt-4o",
        "model_check": "match",
        "outcome": "tool_call",
        "input_tokens": 30,
        "output_tokens": 4,
        "cost_usd": pytest.approx(1.15e-4),
        "text": "Looking.",
        "tool_calls": [{"id": "c1", "name": "track", "arguments": {"order": 7}}],
        "preview": "Where is it?",
    }
    assert {name: call[name] for name in expected} == expected
    assert [message["role"] for message in call["messages"]] == ["system", "user"]


def test_one_model_name_alone_verifies_nothing(collector):
    call = call_from(collector, span({"openinference.span.kind": "LLM", "llm.model_name": "o3"}))
    assert (call["requested_model"], call["model_check"]) == ("o3", "unverified")
    assert (call["input_tokens"], call["cost_usd"], call["outcome"]) == (None, None, "unknown")


def test_embeddings_are_priced(collector):
    attributes = {
        "gen_ai.operation.name": "embeddings",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "text-embedding-3-small",
        "gen_ai.usage.input_tokens": 1000,
    }
    call = call_from(collector, span(attributes))
    assert (call["outcome"], call["cost_usd"]) == ("complete", pytest.approx(2e-5))


def test_messages_cut_by_a_length_limit_are_kept_and_marked(collector, app):
    cut = json.dumps([said("user", "Where is my parcel, please?")])[:-12]
    call = call_from(collector, chat({"gen_ai.input.messages": cut}), app=app)
    assert (call["gaps"], call["input_tokens"]) == (["request_undecoded"], 10)
    assert collector.get("/api/calls", app=app, q="parcel")["total"] == 1


def test_an_agents_span_is_no_call_though_it_sums_usage(collector):
    agent = chat({"gen_ai.operation.name": "invoke_agent"})
    send(collector, chat(parent=agent), chat(parent=agent), agent)
    found = collector.lookup(agent["traceId"])
    assert (len(found["calls"]), [s["span_id"] for s in found["spans"]]) == (2, [agent["spanId"]])


def test_a_trace_with_no_call_is_found_by_either_id(collector):
    root = span({"rows": 3, "ids": ["a"]}, name="nightly", status={"code": 2, "message": "No disk"})
    child = span(parent=root, events=[("retry", {"n": 1})])
    send(collector, root, child, child)
    for any_id in (root["traceId"], child["spanId"].upper()):
        found = collector.lookup(any_id)
        first, second = found["spans"]
        assert (found["calls"], first["name"], first["status"]) == ([], "nightly", "error")
        assert first["attributes"].items() >= {"rows": 3, "ids": ["a"]}.items()
        assert second["attributes"]["modeltap.events"][0]["attributes"] == {"n": 1}


def test_a_huge_trace_is_bounded_and_keeps_the_spans_that_matter(collector):
    root = span(at=1.7e9)
    last = span({"text": "word " * 10_000}, parent=root, at=1.7e9 + 9)
    many = [span(parent=root, at=1.7e9 + 1) for _ in range(2100)]
    send(collector, root, last, chat(parent=last), *many, kind=JSON)
    spans = {each["span_id"]: each for each in collector.lookup(root["traceId"])["spans"]}
    assert len(spans) == 2000
    assert root["spanId"] in spans
    assert len(spans[last["spanId"]]["attributes"]["text"]) == 16_385


def everything_stored(collector):
    tables = ("calls", "contents", "spans")
    return b"".join(collector.store.raw(f"SELECT * FROM {t}", None, "JSONEachRow") for t in tables)


def test_secrets_are_masked_wherever_they_are(collector):
    attributes = {
        "note": f"use {KEY} now",
        KEY: 1,
        "nested": {"list": [KEY]},
        "long": "x " * 8180 + KEY,
        "http.request.header.authorization": ["Bearer hunter2a"],
        "http.request.header.x-api-key": ["hunter2b"],
        "db.password": "hunter2c",
        "url.full": "https://me:hunter2d@example.com/v1?key=hunter2e&page=2",
        "url.query": "page=2&api_key=hunter2f",
        "input.value": '{"api_key": "hunter2g", "city": "Bern"}',
    }
    failed = {"code": 2, "message": f"bad key {KEY}"}
    root = span(attributes, name=KEY, events=[(KEY, attributes)], status=failed)
    labels = dict.fromkeys(("user.id", "gen_ai.request.model", "gen_ai.response.id"), KEY)
    one = chat(dialogue(KEY, KEY) | labels | {"error.type": KEY}, parent=root, status=failed)
    send(collector, root, one, resource={"process.command_args": ["--key", KEY]}, scope=KEY)

    stored = everything_stored(collector)
    assert KEY[:22].encode() not in stored
    assert b"hunter2" not in stored
    found = collector.lookup(root["traceId"])
    assert found["calls"][0]["masked"]
    assert found["spans"][0]["attributes"]["url.query"].startswith("page=2&api_key=")
    assert "Bern" in found["spans"][0]["attributes"]["input.value"]


def test_an_app_that_keeps_no_content_keeps_none_from_any_span(collector):
    text = {"input.value": "zebra", "gen_ai.tool.call.result": "zebra", "rows": 3}
    failed = {"code": 2, "message": "zebra"}
    events = [("zebra ran", text), ("exception", {"exception.message": "zebra"})]
    root = span(text | {"http.route": "/ask"}, events=events, status=failed)
    one = chat(dialogue("zebra", "zebra") | {"modeltap.app": "private"}, parent=root, status=failed)
    send(collector, root, one, resource={"process.command_line": "ask zebra"})

    assert b"zebra" not in everything_stored(collector)
    found = collector.lookup(root["traceId"])
    assert (found["calls"][0]["content"], found["calls"][0]["input_tokens"]) == ("not_kept", 10)
    assert found["spans"][0]["attributes"].items() >= {"rows": 3, "http.route": "/ask"}.items()


@pytest.mark.parametrize("road", ["proxy", "call", "span"])
def test_no_content_reaches_the_traces_spans_in_other_batches(collector, app, road):
    text = {"question": "okapi", "rows": 3}
    fields = {"events": [("okapi ran", text)], "status": {"code": 2, "message": "okapi"}}
    before, elsewhere = span(text, **fields), span(text)
    after = span(text, parent=before, **fields)
    options = {"app": app, "resource": {"process.command_line": "ask okapi"}}
    send(collector, before, elsewhere, **options)
    if road == "proxy":
        made = exchange(app="private", headers={"traceparent": traceparent(before)})
        collector.collector.ingest.add([collector.recorder.record(made)])
    else:
        send(collector, (chat if road == "call" else span)(parent=before), app="private")
    send(collector, after, before, **options)

    query = "SELECT * FROM spans WHERE app = {app:String}"
    rows = {row["span_id"]: row for row in collector.store.rows(query, {"app": app})}
    assert [key for key, row in rows.items() if "okapi" in str(row)] == [elsewhere["spanId"]]
    for name in ("attributes", "events", "resource", "status"):
        late, early = rows[after["spanId"]][name], rows[before["spanId"]][name]
        assert re.sub(r"\d{19}", "", late) == re.sub(r"\d{19}", "", early)
    assert rows[before["spanId"]]["attributes"] == '{"rows":3}'


def test_any_value_under_any_known_name_is_taken(collector, app, caplog):
    odd = [None, "", "[", "{}", "[{}]", -1, 2**62, 0.5, True, b"\xff", [], [[1]], {"a": [None]}]
    odd += ['{"model": []}', '[{"parts": 3, "role": {}}]', "http://[", '{"messages": 1}']
    known = [*vocabulary._FACT_OF, *_STRUCTURED, "gen_ai.prompt", "gen_ai.prompt.0.content"]
    known += ["output.value", "gen_ai.system_instructions", "llm.tools.0.tool.json_schema"]
    known += ["llm.input_messages.0.message.contents.0.message_content.text", "content", "message"]
    known = [name for name in known if name not in ("modeltap.app", "service.name")]
    chance = random.Random(1)

    def values():
        return {name: chance.choice(odd) for name in chance.sample(known, 25)}

    operation = {"gen_ai.operation.name": "chat", "openinference.span.kind": "LLM"}
    events = ("gen_ai.choice", "gen_ai.tool.message", "exception")
    spans = [
        span(values() | operation, events=[(name, values()) for name in events]) for _ in range(300)
    ]
    send(collector, *spans, *(span(values()) for _ in range(100)), app=app, kind=JSON)
    collector.derive()
    assert len(collector.get("/api/calls", app=app, limit=1000)["calls"]) >= 300
    assert not caplog.records
