"""A recorder that follows a known history makes the same record as one that has seen nothing."""

import json
import random

import msgspec
import pytest

from modeltap.config import Config
from modeltap.dialects.request_parts import MAX_MESSAGES
from modeltap.recording import Recorder, trails
from tests.support.collector import exchange

LONG = "word " * (trails.LEAST_BYTES // 5)
SPACINGS = ({"separators": (",", ":")}, {}, {"indent": 1})


def said(text, role="user"):
    return {"role": role, "content": text}


def dumped(messages, **spacing):
    return json.dumps({"model": "gpt-4o", "messages": messages}, **spacing).encode()


@pytest.fixture
def parsed(monkeypatch):
    """The size of each body that a trail left to be parsed."""
    sizes, split = [], trails.split_request
    monkeypatch.setattr(
        trails, "split_request", lambda d, body: sizes.append(len(body)) or split(d, body)
    )
    return sizes


@pytest.fixture
def record():
    """Records a body, and compares its call and content with those of a new recorder."""
    recorder, stored = Recorder(Config()), {}

    def record(body):
        made = exchange(body)
        ours, plain = recorder.record(made), Recorder(Config()).record(made)
        stored.update((content.hash, content) for content in ours.contents)
        assert ours.call == plain.call
        assert all(stored[content.hash].body == content.body for content in plain.contents)
        return ours.call

    return record


@pytest.mark.parametrize("spacing", SPACINGS)
def test_only_the_new_messages_of_interleaved_conversations_are_parsed(record, parsed, spacing):
    talks = [[said(LONG, "system"), said(f"Question {n}")] for n in range(5)]
    for turn in range(4):
        parsed.clear()
        for talk in talks:
            talk += [said(f"Answer {turn}", "assistant"), said(f"More on {talk[1]}")]
            assert len(record(dumped(talk, **spacing)).message_hashes) == len(talk)
    assert len(parsed) == len(talks)
    assert max(parsed) < 400


@pytest.mark.parametrize("seed", range(5))
def test_edited_reordered_and_damaged_histories(record, parsed, seed):
    draw = random.Random(seed)
    items = [said(LONG), said("a"), said("a", "assistant"), said("sk-" + "Ab1" * 12), "s", 1, 12]
    history = items[:1]
    for _ in range(150):
        history = history[: draw.randint(1, 9)] + draw.choices(items, k=draw.randrange(3))
        body = bytearray(dumped(history, **draw.choice(SPACINGS)))
        if draw.random() < 0.4:
            at = draw.choice((draw.randrange(40), len(body) - draw.randint(1, 90)))
            body[at : at + draw.randrange(2)] = draw.choice((b"", b",", b"]", b"2", b'"', b"\xff"))
        record(bytes(body))
    assert len(parsed) > 30


@pytest.mark.parametrize(
    "shape",
    [
        '{"metadata": {"messages": KNOWN}, "messages": [{"role": "user", "content": "new"}]}',
        '{"messages": KNOWN, "messages": [{"role": "user", "content": "new"}]}',
        '{"metadata": {"messages": KNOWN}, "messages": "new"}',
        '{"metadata": {"messages": KNOWN}}',
        '[{"messages": KNOWN}]',
    ],
)
def test_a_known_history_counts_only_where_the_history_belongs(record, parsed, shape):
    known = record(dumped([said(LONG)])).message_hashes
    call = record(shape.replace("KNOWN", json.dumps([said(LONG)])).encode())
    assert parsed
    assert known[0] not in call.message_hashes


def test_a_trail_that_loops_does_not_lift_the_limit_on_messages(record):
    record(dumped([said(LONG), "a", "a"]))
    call = record(dumped([said(LONG), *["a"] * MAX_MESSAGES]))
    assert call.gaps == ("request_too_large",)


def test_a_history_that_was_read_but_not_kept_is_sent_when_it_is(parsed):
    recorder, body = Recorder(Config()), dumped([said(LONG), said("Why?")])
    assert not recorder.record(exchange(body, headers={"x-modeltap-content": "none"})).contents
    bodies = [content.body for content in recorder.record(exchange(body)).contents]
    assert parsed
    assert said(LONG) in map(msgspec.json.decode, bodies)
