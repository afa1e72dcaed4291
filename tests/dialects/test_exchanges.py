import json
import random

import pytest

from modeltap.dialects import dialect_named, join_request, read_error, split_request
from tests.dialects.reading import cut, decode_stream, is_streamed, observe, reply_body, route_of
from tests.support.corpus import corpus


def test_every_expected_value(exchanges):
    wrong = {}
    for exchange in exchanges:
        found = observe(exchange) | {"api": route_of(exchange).dialect.api}
        for key, value in (exchange.expect | {"api": exchange.api}).items():
            if found[key] != value:
                wrong[exchange.id, key] = (found[key], value)
    assert wrong == {}


def test_the_rest_of_the_corpus_is_side_requests_and_completions():
    assert len(corpus()) == 450
    for exchange in corpus():
        if exchange.path == "/v1/completions":
            assert exchange.expect.items() <= observe(exchange).items()
        elif exchange.api == "other":
            assert route_of(exchange) is None


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_f17_a_stream_decodes_the_same_however_it_is_split(exchanges, size):
    for exchange in filter(is_streamed, exchanges):
        pieces = cut(exchange.response_body, size)
        decoder = decode_stream(route_of(exchange).dialect, exchange.content_type, pieces)
        assert (decoder.body(), decoder.finished) == reply_body(exchange), exchange.id


def test_the_live_view_agrees_with_the_final_reply(exchanges):
    for exchange in filter(is_streamed, exchanges):
        dialect = route_of(exchange).dialect
        decoder = decode_stream(dialect, exchange.content_type, [exchange.response_body])
        reply = dialect.read_reply(decoder.body(), {})
        assert decoder.served_model == reply.served_model, exchange.id
        assert decoder.has_output or not reply.message.parts, exchange.id


def test_our_error_can_follow_the_whole_events_before_any_cut(exchanges):
    """As the reject gate does: pass on all but `pending`, then fail the stream."""
    chance = random.Random(0)
    for exchange in filter(is_streamed, exchanges):
        if exchange.expect["error"]:
            continue
        dialect, content_type = route_of(exchange).dialect, exchange.content_type
        for _ in range(5):
            seen = exchange.response_body[: chance.randrange(len(exchange.response_body))]
            live = dialect.stream_decoder(content_type)
            live.feed(seen)
            sent = seen[: len(seen) - live.pending]
            ending = dialect.stream_error(content_type, "model_mismatch", "Wrong model.")
            client = decode_stream(dialect, content_type, [sent, ending])
            assert client.finished
            assert dialect.read_reply(client.body(), {}).error_message == "Wrong model."


def test_a_request_is_rebuilt_from_its_parts(exchanges):
    for exchange in exchanges:
        dialect = dialect_named(route_of(exchange).dialect.name)
        parts = split_request(dialect, exchange.request_body)
        history = [bytes(item) for item in parts.history]
        joined = join_request(
            dialect, history, parts.history_is_list, parts.system, parts.tools, parts.options
        )
        assert json.loads(joined) == json.loads(exchange.request_body), exchange.id


def test_every_request_has_a_readable_prompt(exchanges):
    for exchange in exchanges:
        if exchange.status < 400:
            dialect = route_of(exchange).dialect
            history = split_request(dialect, exchange.request_body).history
            messages = [dialect.read_message(json.loads(bytes(item))) for item in history]
            assert any(message.parts for message in messages), exchange.id


def test_every_http_error_has_a_message_of_its_own(exchanges):
    for exchange in exchanges:
        if exchange.status >= 400:
            _, message = read_error(exchange.response_body)
            assert message and not message.startswith(("{", "<")), exchange.id


# Where each API's reply holds what the next request sends back.
SENT_BACK = {
    "anthropic.messages": lambda body: [{"role": "assistant", "content": body["content"]}],
    "openai.chat": lambda body: [choice["message"] for choice in body["choices"][:1]],
    "openai.responses": lambda body: body["output"],
    "gemini.generate": lambda body: [c.get("content", {}) for c in body.get("candidates", [])[:1]],
    "bedrock.converse": lambda body: [body["output"]["message"]],
}


def test_a_reply_reads_the_same_in_the_next_request(exchanges):
    for exchange in exchanges:
        if exchange.api in SENT_BACK and exchange.status < 400:
            dialect = route_of(exchange).dialect
            body, _ = reply_body(exchange)
            reply = dialect.read_reply(body, {}).message
            turn = [dialect.read_message(item) for item in SENT_BACK[exchange.api](body)]
            assert "".join(message.text for message in turn) == reply.text, exchange.id
            assert [c for m in turn for c in m.tool_calls] == reply.tool_calls, exchange.id
            assert all(message.role == "assistant" for message in turn if message.parts)
