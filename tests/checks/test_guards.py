"""Enforced checks through the running product."""

import gzip
import json
import threading

import anthropic
import openai
import pytest

from tests.support.corpus import corpus
from tests.support.replies import CLAUDE_MODEL, chat_events, chat_reply, claude_events, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually

CHAT = "/app/guarded/openai/v1/chat/completions"
LEAK = "Zanzibar quokka lives at BLD-999"
CONFIG = r"""
[[apps.guarded.checks]]
name = "own-ids-only"
kind = "grounded_ids"
pattern = 'BLD-\d{3}'
enforce = true

[[apps.guarded.checks]]
name = "polite"
kind = "must_mention"
terms = ["please"]

[[apps.mute.checks]]
name = "says-nothing"
kind = "forbidden_terms"
pattern = '\w'
enforce = true

[[apps.lax.checks]]
kind = "forbidden_terms"
terms = ["never-said-by-anyone"]
enforce = true

[apps.private]
content = "none"
checks = [{ kind = "grounded_ids", pattern = 'BLD-\d{3}' }]
"""


@pytest.fixture(scope="module")
def guarded(make_product):
    return make_product(CONFIG).start()


def scores_of(product, response, count):
    def scores():
        found = {score["name"]: score for score in product.call_of(response)["scores"]}
        return len(found) == count and found

    return eventually(scores)


def everything_written(product):
    """Every file's bytes, and every table's rows, since the store compresses them."""
    written = [path.read_bytes() for path in product.folder.rglob("*") if _is_readable(path)]
    for [table] in product.post("/api/sql", {"query": "SHOW TABLES"})["rows"]:
        rows = product.post("/api/sql", {"query": f"SELECT * FROM {table}"})["rows"]
        written.append(json.dumps(rows, ensure_ascii=False).encode())
    return b"\n".join(written).lower()


def _is_readable(path):
    return path.is_file() and "tmp_" not in str(path.relative_to(path.parents[2]))


def answered_exchanges():
    """One with a distinctive text from each API, streamed and not."""
    chosen = {}
    for exchange in corpus():
        text = exchange.expect.get("text") or ""
        words = [word for word in text.split() if word.isalpha() and len(word) > 6]
        own = [word for word in words if word.lower().encode() not in exchange.request_body.lower()]
        if own and len(text) > 60 and exchange.status == 200:
            chosen.setdefault((exchange.api, exchange.expect["stream"]), exchange)
    return chosen


def send(product, upstream, app, exchange):
    upstream.push(Answer(exchange.response_body, headers=exchange.response_headers))
    return product.send(f"/app/{app}/openai{exchange.path}", exchange.request_body)


def test_a_rejected_reply_is_in_no_byte_written_or_returned(guarded, upstream):
    chosen = answered_exchanges()
    assert len(chosen) >= 11
    for exchange in chosen.values():
        response = send(guarded, upstream, "mute", exchange)
        call = guarded.call_of(response)
        assert (response.status, response.headers["x-should-retry"]) == (400, "false")
        assert b"says-nothing" in response.data
        assert (call["outcome"], call["text"], call["reply"]) == ("rejected", None, None)
        assert call["output_tokens"] == exchange.expect.get("output_tokens", call["output_tokens"])
        assert [score["value"] for score in call["scores"]] == [0]
        assert exchange.expect["text"][:20].encode() not in response.data
    eventually(lambda: guarded.metric("calls_total", app="mute", outcome="rejected") == len(chosen))

    def fragments(exchange):
        words = exchange.expect["text"].lower().split()
        triples = (" ".join(words[n : n + 4]) for n in range(len(words) - 3))
        return [t.encode() for t in triples if t.replace(" ", "").isalpha() and len(t) > 16]

    requests = b" ".join(exchange.request_body.lower() for exchange in chosen.values())
    telling = [[f for f in fragments(each) if f not in requests] for each in chosen.values()]
    written = everything_written(guarded)
    assert [f for each in telling for f in each if f in written] == []

    # The same search finds each reply once it has been let through.
    for exchange in chosen.values():
        response = send(guarded, upstream, "lax", exchange)
        assert response.data == exchange.response_body
        guarded.call_of(response)
    written = everything_written(guarded)
    assert all(any(f in written for f in each) for each in telling if each)


@pytest.mark.parametrize("stream", [False, True])
def test_sdks_raise_once_and_name_the_check(guarded, upstream, stream):
    words = ("It is BLD", "-9", "99.")
    upstream.push(Answer(steps=chat_events(words)) if stream else Answer(chat_reply("BLD-999")))
    client = openai.OpenAI(base_url=f"{guarded.url}/app/guarded/openai/v1", api_key="test")
    with pytest.raises(openai.BadRequestError, match="own-ids-only"):
        client.chat.completions.create(**question(), stream=stream)
    upstream.push(Answer(steps=claude_events(words)))
    client = anthropic.Anthropic(base_url=f"{guarded.url}/app/guarded/anthropic", api_key="test")
    with pytest.raises(anthropic.BadRequestError, match="own-ids-only"):
        client.messages.create(**question(model=CLAUDE_MODEL), stream=True)
    assert len(upstream.received) == 2


def test_a_passing_reply_is_unchanged_and_every_check_scores_it(guarded, upstream):
    body = gzip.compress(b"".join(chat_events(["See BLD-123."])))
    upstream.push(Answer(steps=[body[:30], body[30:]], headers={"content-encoding": "gzip"}))
    response = guarded.send(
        CHAT, question(stream=True), {"x-modeltap-allowed-ids": "BLD-7, BLD-123"}
    )
    assert response.data == body
    scores = scores_of(guarded, response, 2)
    assert (scores["own-ids-only"]["value"], scores["polite"]["value"]) == (1, 0)
    assert "please" in scores["polite"]["reason"]
    assert guarded.metric("score_mean", app="guarded", name="polite") == 0


def second_choice():
    reply = chat_reply("Fine.")
    reply["choices"].append(chat_reply(LEAK)["choices"][0] | {"index": 1})
    return Answer(reply)


@pytest.mark.parametrize(
    "answer",
    [
        second_choice(),
        Answer(chat_reply("Fine.", reasoning_content=LEAK)),
        Answer({"unheard_of": LEAK}),
        Answer(LEAK.encode()),
        Answer(chat_reply(LEAK), headers={"content-encoding": "snappy"}),
        Answer(steps=[b"data: {%b\n\n" % LEAK.encode(), *chat_events()]),
        Answer(steps=chat_events([LEAK])[:2]),
        Answer(steps=chat_events([LEAK])[:2], ending="close"),
    ],
    ids=["choice", "reasoning", "shape", "not-json", "encoding", "junk", "unfinished", "broken"],
)
def test_a_guard_fails_closed(guarded, upstream, answer):
    upstream.push(answer)
    response = guarded.send(CHAT, question())
    assert response.status in (400, 502)
    assert b"quokka" not in response.data
    assert "quokka" not in json.dumps(guarded.call_of(response))


@pytest.mark.parametrize(("output", "passes"), [(LEAK, False), ("Not JSON", True)])
def test_output_inside_an_error_is_guarded(guarded, upstream, output, passes):
    upstream.push(Answer({"error": {"message": "No.", "failed_generation": output}}, status=400))
    response = guarded.send(CHAT, question())
    assert (response.status, output.encode() in response.data) == (400, passes)
    assert (output in json.dumps(guarded.call_of(response))) == passes


def test_a_reply_abandoned_before_its_check_is_not_stored(guarded, upstream):
    upstream.push(Answer(steps=[*chat_events([LEAK])[:2], threading.Event()]))
    with pytest.raises(Exception, match="timed out"):
        guarded.send(CHAT, question(stream=True), timeout=1)
    [call] = eventually(lambda: guarded.get("/api/calls", outcome="cancelled")["calls"])
    assert call["text"] is None
    assert b"quokka" not in everything_written(guarded)


def test_an_app_without_content_is_scored_without_evidence(guarded, upstream):
    upstream.push(Answer(chat_reply(LEAK)))
    response = guarded.send("/app/private/openai/v1/chat/completions", question())
    score = scores_of(guarded, response, 1)["grounded_ids"]
    assert (response.status, score["value"]) == (200, 0)
    assert "BLD-999" not in score["reason"]
