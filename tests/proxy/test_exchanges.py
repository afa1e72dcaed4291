"""Recorded and made-up exchanges, through the running product."""

import json
import random

import pytest

from tests.support.corpus import corpus
from tests.support.extra_exchanges import EXTRA_EXCHANGES
from tests.support.upstream import Answer
from tests.support.waiting import eventually


def answer_of(exchange, chance):
    body, headers = exchange.response_body, exchange.response_headers
    if not exchange.expect.get("stream") or not body:
        return Answer(body, exchange.status, headers)
    cuts = sorted(chance.sample(range(len(body)), min(20, len(body))))
    steps = [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return Answer(status=exchange.status, headers=headers, steps=steps)


def history_of(exchange):
    request = json.loads(exchange.request_body)
    return next((request[key] for key in ("messages", "contents") if key in request), None)


@pytest.mark.parametrize("load", [corpus, lambda: EXTRA_EXCHANGES], ids=["corpus", "made-up"])
def test_exchanges_pass_byte_for_byte_with_every_expected_value(product, upstream, load, request):
    """Among them F5, F7 to F9, F11 and F13 to F15; the cuts are F17's."""
    app, chance, sent = request.node.callspec.id, random.Random(0), {}
    for exchange in load():
        upstream.push(answer_of(exchange, chance))
        path = f"/app/{app}/openai{exchange.path}"
        reply = product.send(path, exchange.request_body, exchange.request_headers, exchange.method)
        got = upstream.received[-1]
        assert (got.method, got.path) == (exchange.method, exchange.path)
        assert got.body == exchange.request_body
        assert all(got.headers[name] == value for name, value in exchange.request_headers.items())
        assert (reply.status, reply.data) == (exchange.status, exchange.response_body), exchange.id
        assert all(reply.headers[k] == v for k, v in exchange.response_headers.items())
        sent[reply.headers["x-modeltap-span-id"]] = exchange

    eventually(lambda: product.get("/api/calls", app=app, limit=1)["total"] == len(sent))
    wrong = {}
    for call in product.get("/api/calls", app=app, limit=1000)["calls"]:
        exchange = sent.pop(call["span_id"])
        found = call | {
            "error": call["outcome"] == "error"
            and bool(call["error_type"] or call["error_message"]),
            "tool_calls": [tool["name"] for tool in call["tool_calls"]],
        }
        expected = exchange.expect | {"status": exchange.status, "gaps": []}
        if exchange.api != "other":
            expected["api"] = exchange.api
            if not call["masked"] and (history := history_of(exchange)):
                expected["messages"] = history
        wrong |= {(exchange.id, k): (found[k], v) for k, v in expected.items() if found[k] != v}
    assert wrong == {}
    assert sent == {}
