"""The check of the served model, as real SDKs meet it."""

import gzip
import http.client
import json
import os
import threading
import time

import boto3
import pytest
import trustme

from tests.proxy import raw
from tests.proxy.clients import KEY, SDKS
from tests.proxy.raw import RawCaller
from tests.support.extra_exchanges import AWS, aws_events, converse_delta
from tests.support.product import clean_environment
from tests.support.replies import chat_events, chat_reply, claude_events, named_event, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually

CONFIG = """
[proxy.tls]
cert_file = "proxy.pem"

[prices."home.made-v1:0"]
input = 2
output = 10

[apps.strict]
on_mismatch = "reject"
models = { my-alias = ["gpt-4.1-mini"] }
"""
STRICT = "/app/strict"
CHAT, MESSAGES = STRICT + raw.CHAT, STRICT + raw.MESSAGES
each_sdk = pytest.mark.parametrize("sdk", SDKS.values(), ids=SDKS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def secure(make_product):
    """Over HTTPS, without which boto3 sends no Bedrock API key."""
    product, authority = make_product(CONFIG), trustme.CA()
    product.url = product.url.replace("http:", "https:")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(product.folder / "proxy.pem")
    authority.cert_pem.write_to_path(product.folder / "authority.pem")
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - clean_environment().keys():
            patch.delenv(name)
        for name in ("SSL_CERT_FILE", "AWS_CA_BUNDLE"):
            patch.setenv(name, str(product.folder / "authority.pem"))
        patch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield product.start()


@pytest.fixture
def only_call(secure):
    """Waits for the one call that the test made."""
    since = time.time()

    def wait():
        [call] = eventually(lambda: secure.get("/api/calls", since=since)["calls"])
        return call

    return wait


@each_sdk
@both_ways
def test_f2_by_default_a_mismatch_passes_and_is_flagged(secure, upstream, only_call, sdk, stream):
    upstream.push(sdk.answer(stream, sdk.other))
    assert "".join(sdk.ask(secure.url, sdk.model, stream)) == "Hi"
    assert KEY in str(upstream.received[0].headers)
    call = only_call()
    assert (call["requested_model"], call["served_model"]) == (sdk.model, sdk.other)
    assert (call["model_check"], call["text"], call["stream"]) == ("mismatch", "Hi", stream)


@each_sdk
@both_ways
def test_f3_the_right_model_passes_the_gate(secure, upstream, only_call, sdk, stream):
    upstream.push(sdk.answer(stream, sdk.served))
    assert "".join(sdk.ask(secure.url + STRICT, sdk.model, stream)) == "Hi"
    assert only_call()["model_check"] == "match"


@each_sdk
@both_ways
def test_f4_rejection_comes_before_content_and_is_not_retried(
    secure, upstream, only_call, sdk, stream
):
    upstream.respond = lambda _: sdk.answer(stream, sdk.other)
    with pytest.raises(sdk.error, match=f"was served {sdk.other}"):
        next(sdk.ask(secure.url + STRICT, sdk.model, stream))
    call = only_call()
    assert (call["outcome"], call["model_check"], call["status"]) == ("rejected", "mismatch", 400)
    assert len(upstream.received) == 1


@each_sdk
def test_a_late_change_of_model_fails_the_stream(secure, upstream, only_call, sdk):
    has_read = threading.Event()
    upstream.respond = lambda _: sdk.answer(True, sdk.served, sdk.other, has_read)
    with pytest.raises(sdk.error, match=f"was served {sdk.other}"):
        for _ in sdk.ask(secure.url + STRICT, sdk.model, True):
            has_read.set()
    assert (only_call()["outcome"], len(upstream.received)) == ("rejected", 1)


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("when", ["whole", "early", "late"])
def test_a_fallback_that_was_asked_for_is_flagged_and_passes(
    secure, upstream, only_call, when, listed
):
    sdk, stream = SDKS["messages"], when != "whole"
    answer = sdk.answer(stream, sdk.served if when == "late" else sdk.other, sdk.other, 0.05)
    upstream.push(answer)
    fallbacks = [{"model": sdk.other}] if listed else "default"
    assert "".join(sdk.ask(secure.url + STRICT, sdk.model, stream, fallbacks=fallbacks)) == "Hi"
    call = only_call()
    assert (call["fallback"], call["outcome"]) == (True, "complete")


def test_f1_f3_f5_f6_names_that_are_mapped_or_cannot_tell_pass_unchanged(secure, upstream):
    azure, checks = f"{STRICT}/openai/openai/deployments/mine/chat/completions", {}
    for path, asked, served, check in [
        (CHAT, "my-alias", "gpt-4.1-mini-2025-04-14", "match"),
        (CHAT, "gpt-4o", "", "unverified"),
        (CHAT, "gemini-flash-latest", "gemini-flash-latest", "unverified"),
        (azure, "mine", "gpt-4o-2024-08-06", "unverified"),
    ]:
        events = [b'data: {"model":"","choices":[]}\n\n', *chat_events(model=served)]
        upstream.push(Answer(steps=events))
        reply = secure.send(path, question(model=asked, stream=True))
        assert reply.data == b"".join(events)
        checks[reply] = (asked, served or None, check)
    for reply, expected in checks.items():
        call = secure.call_of(reply)
        assert (call["requested_model"], call["served_model"], call["model_check"]) == expected


def test_f3_a_pinned_snapshot_must_match_even_compressed_and_is_still_priced(secure, upstream):
    body = gzip.compress(json.dumps(chat_reply(model="gpt-4o-2024-11-20")).encode())
    upstream.push(Answer(body, headers={"Content-Encoding": "gzip"}))
    reply = secure.send(CHAT, question("long " * 300_000, model="gpt-4o-2024-08-06"))
    assert (reply.status, reply.headers["x-should-retry"]) == (400, "false")
    assert secure.call_of(reply)["cost_usd"] == pytest.approx((10 * 2.5 + 5 * 10) / 1e6)


def test_a_late_rejection_cuts_a_compressed_stream_short(secure, upstream):
    has_read = threading.Event()
    opening = gzip.compress(b"".join(chat_events()[:2]))
    ending = gzip.compress(b"".join(chat_events(model="gpt-4.1")[2:]))
    upstream.push(Answer(steps=[opening, has_read, ending], headers={"Content-Encoding": "gzip"}))
    with RawCaller(secure) as caller:
        response = caller.post(CHAT, question(stream=True)).response()
        assert response.read(len(opening)) == opening
        has_read.set()
        with pytest.raises(http.client.IncompleteRead):
            response.read()


def test_a_rejection_closes_the_upstream_and_a_match_holds_nothing_back(secure, upstream):
    opening = [claude_events()[0], named_event("ping"), threading.Event()]
    upstream.respond = lambda _: Answer(steps=opening)
    assert secure.send(MESSAGES, question(model="claude-opus-4-1", stream=True)).status == 400
    assert upstream.received[0].hung_up.wait(45)
    with RawCaller(secure) as caller:
        caller.post(MESSAGES, question(model="claude-sonnet-4-5", stream=True)).until(b"ping")


@pytest.mark.parametrize("body", [b"", b"[1]", b"<html>", b'{"model": 5, "choices": 7}'])
def test_the_gate_passes_what_it_cannot_read(secure, upstream, body):
    upstream.push(Answer(body), Answer(steps=[b"data: " + body + b"\n\n"]))
    assert secure.send(CHAT, question()).data == body
    assert secure.send(CHAT, b"not json").data == b"data: " + body + b"\n\n"


def test_converse_names_no_model_so_it_passes_unverified(secure, upstream, only_call):
    events = aws_events(
        {"messageStart": {"role": "assistant"}},
        converse_delta({"text": "Hi"}),
        {"messageStop": {"stopReason": "end_turn"}},
        {"metadata": {"usage": {"inputTokens": 100, "outputTokens": 10}}},
    )
    upstream.push(Answer(steps=[events], headers={"Content-Type": AWS}))
    url = f"{secure.url}{STRICT}/openai"
    client = boto3.Session().client("bedrock-runtime", "us-east-1", endpoint_url=url)
    assert len(list(client.converse_stream(modelId="home.made-v1:0", messages=[])["stream"])) == 4
    call = only_call()
    assert (call["model_check"], call["text"]) == ("unverified", "Hi")
    assert call["cost_usd"] == pytest.approx(300e-6)  # at the user's own price
