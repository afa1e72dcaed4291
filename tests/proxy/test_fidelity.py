"""Bytes and end-to-end headers pass unchanged, and at once."""

import gzip
import json
import threading
import zlib

import brotli
import pytest

from modeltap.compression import zstd
from tests.proxy.raw import CHAT, MESSAGES, RawCaller, head
from tests.support.replies import (
    chat_events,
    chat_reply,
    claude_events,
    event,
    named_event,
    question,
)
from tests.support.upstream import Answer

COMPRESS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress}
COMPRESS["zstd"] = zstd.compress
ODD_LINES = (
    b"X-MiXed-Case: one\r\nanthropic-beta: context-management-2025-06-27\r\nx-twice: a\r\n"
    b"User-Agent: caf\xe9 \xff\r\nX-Twice: b\r\nx-empty: \r\nx-long: " + b"v" * 20_000 + b"\r\n"
)


def flushed(encoding, events):
    """Each event as the piece that a compressing server sends for it."""
    if encoding == "br":
        packer = brotli.Compressor()
        return [*(packer.process(e) + packer.flush() for e in events), packer.finish()]
    if encoding == "zstd":
        packer = zstd.ZstdCompressor()
        return [*(packer.compress(e, packer.FLUSH_BLOCK) for e in events), packer.flush()]
    packer = zlib.compressobj(wbits=31 if encoding == "gzip" else 15)
    return [*(packer.compress(e) + packer.flush(zlib.Z_SYNC_FLUSH) for e in events), packer.flush()]


def test_f21_request_headers_keep_order_case_duplicates_and_bytes(product, upstream):
    upstream.push(Answer(chat_reply()))
    dropped = (
        b"X-Modeltap-User: caf\xe9\r\nx-modeltap-unknown: 1\r\nConnection: keep-alive, x-hop\r\n"
        b"X-Hop: 1\r\nKeep-Alive: timeout=5\r\nProxy-Authorization: Basic eDp5\r\n"
    )
    with RawCaller(product) as caller:
        response = caller.post(CHAT, question(), ODD_LINES + dropped).response()
    [got] = upstream.received
    host = b"Host: 127.0.0.1:%d\r\n" % upstream.port
    lines = "".join(f"{name}: {value}\r\n" for name, value in got.headers.raw_items())
    assert lines.encode("latin-1") == host + ODD_LINES + b"Content-Length: %d\r\n" % len(got.body)
    assert product.call_of(response)["user"] == "caf?"


def test_f22_reply_headers_pass_with_only_our_two_ids_added(product, upstream):
    lines = ODD_LINES + (
        b"retry-after: 30\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nx-request-id: req_\xff\r\n"
        b"Content-Length: 2\r\n"
    )
    status = b"HTTP/1.1 429 Slow D\xf6wn\r\n"
    upstream.push(Answer(status=None, steps=[status + lines + b"\r\n{}"]), Answer(chat_reply()))
    with RawCaller(product) as caller:
        seen = caller.post(CHAT, question()).until(b"\r\n\r\n{}")
    call = product.call_of(caller)
    ids = f"x-modeltap-trace-id: {call['trace_id']}\r\nx-modeltap-span-id: {call['span_id']}\r\n"
    assert seen == status + lines + ids.encode() + b"\r\n{}"
    assert (call["status"], call["outcome"]) == (429, "error")
    product.send(CHAT, question())
    assert "Cookie" not in upstream.received[-1].headers


@pytest.mark.parametrize(
    "rest", ["//a/b", "/m%3Ax:y/%2Fz?q=a%20b+c&q=%ff&&x", "/v1/a..b/.well-known?x=/../", "/?"]
)
def test_paths_and_queries_are_not_requoted(product, upstream, rest):
    with RawCaller(product) as caller:
        caller.send(head("GET", f"/openai{rest}")).response()
    assert upstream.received[0].path == rest


def test_a_redirect_is_passed_on_and_not_followed(product, upstream):
    upstream.push(Answer(status=307, headers={"Location": f"{upstream.url}/elsewhere"}))
    reply = product.send(CHAT, question(), redirect=False)
    assert (reply.status, len(upstream.received)) == (307, 1)


@pytest.mark.parametrize("encoding", COMPRESS)
def test_f19_compressed_bodies_pass_unchanged_and_are_read(product, upstream, encoding):
    request = COMPRESS[encoding](json.dumps(question("Packed?")).encode())
    body = COMPRESS[encoding](json.dumps(chat_reply("Packed.")).encode())
    upstream.push(Answer(body, headers={"Content-Encoding": encoding}))
    reply = product.send(CHAT, request, {"Content-Encoding": encoding})
    assert (upstream.received[0].body, reply.data) == (request, body)
    call = product.call_of(reply)
    assert (call["messages"][0]["content"], call["text"]) == ("Packed?", "Packed.")


@pytest.mark.parametrize("encoding", ["gzip", "compress"])
def test_f19_bodies_that_cannot_be_read_still_pass(product, upstream, encoding):
    upstream.push(Answer(b"nor this", headers={"Content-Encoding": encoding}))
    reply = product.send(CHAT, b"not packed", {"Content-Encoding": encoding})
    assert (upstream.received[0].body, reply.data) == (b"not packed", b"nor this")
    assert product.call_of(reply)["gaps"] == ["request_undecoded", "reply_undecoded"]


@pytest.mark.parametrize("encoding", ["identity", *COMPRESS])
def test_f18_each_chunk_arrives_before_the_next_is_sent(product, upstream, encoding):
    pieces = chat_events() if encoding == "identity" else flushed(encoding, chat_events())
    turns = [threading.Event() for _ in pieces]
    steps = [step for pair in zip(turns, pieces, strict=True) for step in pair]
    upstream.push(Answer(steps=steps, headers={"Content-Encoding": encoding}))
    with RawCaller(product) as caller:
        response = caller.post(CHAT, question(stream=True)).response()
        for turn, piece in zip(turns, pieces, strict=True):
            turn.set()
            assert response.read(len(piece)) == piece
        assert response.read() == b""
    call = product.call_of(response)
    assert (call["text"], call["output_tokens"], call["outcome"]) == ("Hi there.", 5, "complete")


def test_f25_pings_pass_at_once_and_are_not_the_first_token(product, upstream):
    start, *rest = claude_events()
    thought = threading.Event()
    upstream.push(Answer(steps=[start, named_event("ping"), thought, 0.3, *rest]))
    with RawCaller(product) as caller:
        caller.post(MESSAGES, question(stream=True)).until(b"event: ping")
        thought.set()
        caller.until(b"\r\n0\r\n\r\n")
    call = product.call_of(caller)
    assert 0.3 <= call["first_token_seconds"] <= call["duration_seconds"]


@pytest.mark.parametrize(("megabytes", "gaps"), [(4, []), (66, ["reply_too_large"])])
def test_f20_a_long_line_passes_and_the_usage_is_still_read(product, upstream, megabytes, gaps):
    first, *rest = chat_events()
    steps = [first, event({"choices": [], "image": "A" * (megabytes << 20)}), *rest]
    upstream.push(Answer(steps=steps))
    reply = product.send(CHAT, question(stream=True))
    assert zlib.crc32(reply.data) == zlib.crc32(b"".join(steps))
    call = product.call_of(reply)
    assert (call["output_tokens"], call["gaps"]) == (5, gaps)


def test_f16_no_usage_is_asked_for_and_none_is_made_up(product, upstream):
    events = [piece for piece in chat_events() if b"total_tokens" not in piece]
    upstream.push(Answer(steps=events))
    reply = product.send(CHAT, question(stream=True))
    assert (upstream.received[0].json, reply.data) == (question(stream=True), b"".join(events))
    call = product.call_of(reply)
    assert (call["input_tokens"], call["output_tokens"], call["cost_usd"]) == (None, None, None)


def test_a_traceparent_makes_the_call_a_child_and_is_forwarded(product, upstream):
    parent = f"00-{'5b' * 16}-{'c' * 16}-01"
    upstream.push(Answer(chat_reply()))
    call = product.call_of(product.send(CHAT, question(), {"traceparent": parent}))
    assert (call["trace_id"], call["parent_span_id"]) == ("5b" * 16, "c" * 16)
    assert upstream.received[0].headers["traceparent"] == parent
