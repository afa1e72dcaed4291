"""Whatever arrives, the readers go on."""

import json
import random

import msgspec
import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

from modeltap.compression import TooLarge
from modeltap.dialects import (
    REPLY_HEADERS,
    Options,
    Reply,
    decode_json,
    dialect_named,
    read_error,
    repair_json,
    split_request,
)
from modeltap.dialects.decoding import MAX_CONTAINERS, MAX_VALUES
from modeltap.dialects.errors import MAX_MESSAGE_LENGTH
from modeltap.dialects.json_array import JsonArrayFraming
from modeltap.dialects.request_parts import MAX_MESSAGES
from modeltap.dialects.routes import DIALECTS
from modeltap.dialects.sse import SseFraming
from modeltap.messages import Message
from tests.dialects.reading import cut, decode_stream, is_streamed, reply_body, route_of
from tests.support.extra_exchanges import (
    AWS,
    SSE,
    aws_chunks,
    aws_events,
    chat_chunk,
    converse_delta,
    gemini_chunk,
    sse,
    text_events,
)

JUNK = [None, True, -1, 10**9, 10**30, 1.5, "", "x", [], {}, [None], [[]], [{}], {"type": []}]


def spoil(value, chance):
    """A copy in which some values, at any depth, have another type."""
    if chance.random() < 0.07:
        return chance.choice(JUNK)
    if isinstance(value, dict):
        return {key: spoil(item, chance) for key, item in value.items()}
    if isinstance(value, list):
        return [spoil(item, chance) for item in value[:6]]
    return value


def assert_well_typed(value, expected_type):
    msgspec.json.decode(msgspec.json.encode(value), type=expected_type)


def test_spoilt_requests_and_replies_read_into_well_typed_values(exchanges):
    chance = random.Random(0)
    for exchange in exchanges * 4:
        if exchange.status >= 400:
            continue
        request = spoil(json.loads(exchange.request_body), chance)
        reply = spoil(reply_body(exchange)[0], chance)
        headers = {name: chance.choice(["", "²", "-1", "9" * 5000]) for name in REPLY_HEADERS}
        for dialect in (route_of(exchange).dialect, chance.choice(list(DIALECTS.values()))):
            if isinstance(reply, dict):
                assert_well_typed(dialect.read_reply(dialect.stored_reply(reply), headers), Reply)
            if isinstance(request, dict):
                assert_well_typed(dialect.read_options(request), Options)
                for value in request.values():
                    assert_well_typed(dialect.tool_schemas(value), dict[str, dict | None])
                    assert_well_typed(dialect.read_system(value), Message)
                    for item in value if isinstance(value, list) else [value]:
                        assert_well_typed(dialect.read_message(item), Message)


def spoilt_stream(exchange, chance):
    if exchange.content_type != AWS:
        framing = SseFraming() if SSE in exchange.content_type else JsonArrayFraming()
        events = [json.loads(p) for p in framing.feed(exchange.response_body) if b"{" in p]
        return sse(*(spoil(event, chance) for event in events[:15] + events[15:][-15:]))
    frames = EventStreamBuffer()
    frames.add_data(exchange.response_body)
    events = [(f.headers.get(":event-type", "x"), json.loads(f.payload)) for f in frames]
    if exchange.api == "bedrock.invoke":
        chunks = [msgspec.convert(p["bytes"], bytes) for _, p in events if "bytes" in p]
        return aws_chunks(*(spoil(json.loads(chunk), chance) for chunk in chunks))
    return aws_events(*({kind: spoil(payload, chance)} for kind, payload in events[-30:]))


def test_spoilt_streams_decode_the_same_however_they_are_split(exchanges):
    chance = random.Random(0)
    for exchange in list(filter(is_streamed, exchanges)) * 6:
        dialect, data = route_of(exchange).dialect, spoilt_stream(exchange, chance)
        whole = decode_stream(dialect, exchange.content_type, [data]).body()
        assert decode_stream(dialect, exchange.content_type, cut(data, 97)).body() == whole
        assert_well_typed(dialect.read_reply(whole, {}), Reply)


@given(
    st.lists(st.sampled_from([b"\n", b"\r", b"data:", b"event:error", *cut(b'{}"\\ x', 1)])),
    st.integers(1, 5),
    st.sampled_from([SseFraming, JsonArrayFraming]),
)
def test_framing_does_not_depend_on_the_split(tokens, size, framing_type):
    def frame(pieces):
        framing = framing_type()
        return [p for piece in pieces for p in framing.feed(piece)], framing.pending, framing.end()

    data = b"".join(tokens)
    assert frame(cut(data, size)) == frame([data])


TEXT_EVENTS = {
    "anthropic.messages": lambda text, index: text_events(index, text)[1],
    "openai.chat": lambda text, index: chat_chunk({"content": text}, index=index),
    "gemini.generate": lambda text, index: gemini_chunk({"text": text}),
    "openai.responses": lambda text, index: {
        "type": "response.output_text.delta",
        "output_index": index,
        "delta": text,
    },
}


@pytest.mark.parametrize("name", TEXT_EVENTS)
def test_f31_bad_events_cost_only_themselves(name):
    def event(text):
        return sse(TEXT_EVENTS[name]("?", 10**9)).replace(b"?", text)

    deep = b'{"a":' * 100_000 + b"1" + b"}" * 100_000
    junk = sse(b'{"torn": "', b"\x00\xff", b"[]", b"1e999", deep)
    data = event(b"a") + junk + event(rb"\ud83d") + event(b"\xff") + event(b"z")
    dialect = dialect_named(name)
    body = decode_stream(dialect, SSE, [data]).body()
    assert dialect.read_reply(body, {}).message.text == "a\ufffd\ufffdz"


def test_a_corrupt_aws_frame_is_skipped_and_a_corrupt_length_ends_the_reading():
    def text_of(*frames):
        dialect = dialect_named("bedrock.converse")
        return dialect.read_reply(decode_stream(dialect, AWS, frames).body(), {}).message.text

    first, second, third = (aws_events(converse_delta({"text": text})) for text in "ABC")
    assert text_of(first, second.replace(b'"B"', b'"X"'), third) == "AC"
    assert text_of(first, b"\x7f" + second[1:], third) == "A"


@pytest.mark.parametrize(
    ("item", "count"), [(b"[[]],", MAX_CONTAINERS // 2), (b"0,", MAX_VALUES + 1)], ids=["{[", ","]
)
def test_json_of_too_many_parts_is_refused_but_not_text_that_looks_like_it(item, count):
    many, chat = b"[%b0]" % (item * count), dialect_named("openai.chat")
    for read in (decode_json, lambda data: split_request(chat, data)):
        with pytest.raises(TooLarge):
            read(b'{"a": "\\"", "b": %b}' % many)
        assert read(b'{"a": "\\"", "b": "%b"}' % many)


def test_a_request_has_a_most_messages_but_token_ids_are_one():
    def history(item, count):
        body = json.dumps({"messages": [item] * count}).encode()
        return split_request(dialect_named("openai.chat"), body).history

    assert len(history({}, MAX_MESSAGES)) == MAX_MESSAGES
    assert len(history(7, MAX_MESSAGES + 1)) == 1
    with pytest.raises(TooLarge):
        history({}, MAX_MESSAGES + 1)


def test_deeply_nested_arguments_are_malformed():
    item = {"type": "function_call", "name": "f", "arguments": "[" * 100_000}
    assert dialect_named("openai.responses").read_message(item).tool_calls[0].malformed


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (rb'"\ud83d"', "\ufffd"),
        (rb'"\uDE00\ud83d\ud83d\ude00"', "\ufffd\ufffd😀"),
        (rb'"\\ud83d\\\ud83d"', "\\ud83d\\\ufffd"),
        (b'\xef\xbb\xbf"a\xe5\x8c"', "a\ufffd"),
    ],
)
def test_f31_repair(data, text):
    assert msgspec.json.decode(repair_json(data)) == text


def test_only_a_streams_first_byte_order_mark_is_dropped_however_it_is_cut():
    data = b"\xef\xbb\xbfdata:1\n\n\xef\xbb\xbfdata:2\n\n"
    for at in range(len(data)):
        framing = SseFraming()
        assert framing.feed(data[:at]) + framing.feed(data[at:]) + framing.end() == [b"1\n"]


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        (b'{"type":"error","error":{"type":"api_error","message":"No."}}', "api_error", "No."),
        (b'[{"error":{"code":503,"message":"No.","status":"UNAVAILABLE"}}]', "UNAVAILABLE", "No."),
        (b'{"error":{"code":429,"message":"No."}}', "429", "No."),
        (b'{"__type":"com.amazon#Throttling","Message":"No."}', "Throttling", "No."),
        (b'{"code":"invalid-argument","error":"No."}', "invalid-argument", "No."),
        (b'{"detail":[{"type":"missing","msg":"No."}]}', "missing", "No."),
        (b'{"error":{"type":"free text of a user","message":"No."}}', None, "No."),
        (b"<html><title>502 &amp; all</title><p>More</p></html>", None, "502 & all"),
        (b"<h1>Bad</h1>\n<p>gateway</p>", None, "Bad gateway"),
        (b"upstream \xff\n reset", None, "upstream \ufffd reset"),
        (b"", None, None),
    ],
)
def test_read_error(body, kind, message):
    assert read_error(body) == (kind, message)


@pytest.mark.parametrize("filler", [b"word ", b"<", b"[", b"<title "])
def test_an_error_message_is_bounded(filler):
    _, message = read_error(filler * 1_000_000)
    assert 0 < len(message) <= MAX_MESSAGE_LENGTH


def test_a_long_message_is_never_cut_inside_a_key():
    start = "错" * (MAX_MESSAGE_LENGTH - 10)
    assert read_error(f"{start}sk-{'a' * 40}".encode()) == (None, start + "…")
