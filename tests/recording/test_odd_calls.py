"""Calls that have broken other recorders, through the running product."""

import json

import pytest

from tests.proxy.raw import CHAT, MESSAGES
from tests.support import extra_exchanges as made
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually

PLACE = "PLACEHOLDER"
POISONS = {
    "surrogate": rb'"a\ud83d"',
    "nul": rb'"a\u0000b"',
    "not-utf8": b'"a\xff\xc3"',
    "huge": b"9" * 40,
    "past-int64": b"%d" % 2**63,
    "largest": b"%d" % (2**63 - 1),
    "negative": b"-5",
    "infinite": b"1e999",
    "nan": b"NaN",
    "deep": b"[" * 900 + b"]" * 900,
    "deeper": b"[" * 100_000 + b"]" * 100_000,
    "object": b'{"a": null}',
}


def poisoned(value, poison):
    return json.dumps(value).encode().replace(f'"{PLACE}"'.encode(), poison)


@pytest.mark.parametrize("name", POISONS)
def test_f31_no_value_loses_its_call_or_blocks_the_next(product, upstream, name):
    arguments = '{"a": ' + POISONS[name].decode("latin-1") + "}"
    call = {"id": "c", "function": {"name": "f", "arguments": arguments}}
    usage = {"prompt_tokens": PLACE, "completion_tokens": PLACE}
    exchanges = [
        (question(PLACE), chat_reply(PLACE)),
        (question(user=PLACE, temperature=PLACE, max_tokens=PLACE), chat_reply(model=PLACE)),
        (question(model=PLACE), chat_reply(finish=PLACE) | {"id": PLACE}),
        (question(), chat_reply() | {"usage": usage}),
        (question(), chat_reply(tool_calls=[call])),
        (question(), chat_reply(tool_calls=[{"id": PLACE, "function": {"name": PLACE}}])),
        (question(), chat_reply("Sound.")),
    ]
    for request, reply in exchanges:
        request, reply = poisoned(request, POISONS[name]), poisoned(reply, POISONS[name])
        upstream.push(Answer(reply))
        assert product.send(f"/app/f31-{name}{CHAT}", request).data == reply
        assert upstream.received[-1].body == request
    eventually(lambda: product.get("/api/calls", app=f"f31-{name}", q="sound")["total"])
    calls = product.get("/api/calls", app=f"f31-{name}")["calls"]
    assert len(calls) == len(exchanges)
    assert all((call["cost_usd"] or 0) >= 0 for call in calls)


def test_f12_f23_parallel_tool_calls_and_signatures_are_stored_exactly(product, upstream):
    signature = "sk-ant-api03-" + "aB3/+E5gH7" * 9
    thinking = {"type": "thinking", "thinking": "", "signature": signature}
    tools = [{"type": "tool_use", "id": f"t{n}", "name": "find", "input": {}} for n in (1, 2)]
    delta = {"type": "signature_delta", "signature": signature}
    events = [made.message_start(), *made.block_events(0, thinking | {"signature": ""}, delta)]
    for n, tool in enumerate(tools, 1):
        events += made.block_events(
            n, tool, {"type": "input_json_delta", "partial_json": '{"n":1}'}
        )
    upstream.push(Answer(steps=[made.sse(*events, *made.message_end("tool_use"))]))
    history = [*made.HELLO, {"role": "assistant", "content": [thinking]}, *made.HELLO]
    call = product.call_of(product.send(MESSAGES, question(messages=history, stream=True)))
    assert (call["messages"], call["reply"]["content"][0]) == (history, thinking)
    assert call["tool_calls"] == [
        {"id": tool["id"], "name": "find", "arguments": {"n": 1}} for tool in tools
    ]


def test_f29_side_requests_pass_and_stay_out_of_the_rates(product, upstream):
    upstream.push(Answer(status=404), Answer({"input_tokens": 9}), Answer(chat_reply()))
    product.send("/app/f29/anthropic/api/hello", method="HEAD")
    counted = product.send(f"/app/f29{MESSAGES}/count_tokens?beta=true", question())
    assert counted.json() == {"input_tokens": 9}
    product.send(f"/app/f29{CHAT}", question())
    eventually(lambda: product.metric("calls_total", app="f29"))
    assert product.metric("side_requests_total", app="f29") == 2
    for name in ("calls_total", "model_checks_total"):
        assert product.metric(name, app="f29") == 1
    assert product.metric("tokens_total", app="f29", type="input") == 10
    assert not product.metric("provider_errors_total", app="f29")
