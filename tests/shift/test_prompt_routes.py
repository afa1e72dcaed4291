import random
import time

import pytest

from tests.shift.prompts import EDITS, RULES, START, TEMPLATES
from tests.support.collector import exchange
from tests.support.replies import chat_reply, claude_reply, question

HOUR = 3600
BEGINNING = time.time() // HOUR * HOUR - 100 * HOUR


def chat(hour, prompt, app="shop", model="gpt-4o-mini", headers=None, role="system", **fields):
    request = question(**fields)
    request["messages"].insert(0, {"role": role, "content": prompt})
    at = BEGINNING + hour * HOUR
    return exchange(request, chat_reply(model=model), app=app, at=at, headers=headers)


def versions_of(collector, app):
    calls = collector.get("/api/calls", app=app, limit=1000, content="none")["calls"]
    return [call["prompt_version"] for call in reversed(calls)]


@pytest.fixture(scope="module")
def shared(make_collector):
    return make_collector('apps.private.content = "none"')


def test_versions_survive_restarts_and_replays(make_collector):
    rng = random.Random(0)
    prompts = [
        TEMPLATES["login"](rules, rng, START) for rules in [RULES] * 20 + [EDITS["word"]] * 9
    ]
    calls = [chat(n / 10, prompt) for n, prompt in enumerate(prompts)]
    for some in (calls[:2], calls[2:22], calls[22:]):
        collector = make_collector(database="prompt_restarts")
        collector.add(*some)
        collector.derive()
    replay = make_collector()
    replay.add(*calls)
    replay.derive()

    new, old = (each["id"] for each in collector.get("/api/apps/shop/prompts")["versions"])
    assert versions_of(collector, "shop") == versions_of(replay, "shop") == [old] * 20 + [new] * 9
    assert collector.get("/api/calls", prompt_version=new)["total"] == 9
    assert "Login: {…}\nBe kind." in collector.get(f"/api/apps/shop/prompts/{old}")["text"]
    diff = collector.get(f"/api/apps/shop/prompts/{new}/diff")
    assert [line for line in diff["unified"].split("\n")[2:] if line[0] in "+-"] == [
        "-You must always offer a refund when a parcel is late.",
        "+You must never offer a refund when a parcel is late.",
    ]
    [change] = collector.get("/api/apps/shop/timeline")["changes"]
    assert (change["dimension"], change["value"]) == ("prompt_version", new)


def test_every_place_for_a_prompt_gives_the_same_version(shared):
    blocks = [{"type": "text", "text": RULES}]
    claude = exchange(question(system=blocks), claude_reply(), path="/v1/messages", app="places")
    named = chat(2, RULES, "places", headers={"x-modeltap-prompt-version": "v7"})
    bare = exchange(app="places", at=BEGINNING + 3 * HOUR)
    shared.add(chat(0, RULES, "places"), chat(1, RULES, "places", role="developer"))
    shared.add(named, bare, claude)
    shared.derive()
    found, *others = versions_of(shared, "places")
    assert found
    assert others == [found, "v7", None, found]


def test_an_app_without_content_has_versions_but_no_text(shared):
    for hour in range(4):
        shared.add(chat(hour, RULES, "private"))
        shared.derive()
    [version] = shared.get("/api/apps/private/prompts")["versions"]
    assert (version["source"], version["text"]) == ("hash", None)
    assert versions_of(shared, "private") == [version["id"]] * 4


def test_the_timeline(shared):
    def call(n):
        hour = n / 4
        model = "gpt-4o-mini-2025-01-01" if 30 <= hour < 34 else "gpt-4o-mini"
        return chat(
            hour,
            EDITS["added"] if hour >= 10 else RULES,
            "timeline",
            model,
            {"x-modeltap-release": "1.1" if hour >= 10 else "1.0"},
            max_tokens=64 if hour >= 50 else 256,
            seed=n // 8,
            top_p=n / 1000,
            temperature=n % 2,
            tools=[{"type": "function", "function": {"name": "b" if hour >= 60 else "a"}}],
        )

    shared.add(*map(call, range(360)))
    shared.derive()
    changes = shared.get("/api/apps/timeline/timeline")["changes"]
    assert [(each["dimension"], each["kind"]) for each in changes] == [
        ("prompt_version", "new"),
        ("release", "new"),
        ("served_model", "new"),
        ("served_model", "back"),
        ("parameters", "new"),
        ("tool_set", "new"),
    ]
    assert all(each["replaces"] for each in changes)
    assert (changes[4]["value"], changes[4]["replaces"]) == ("max_tokens=64", "max_tokens=256")
    totals = [shared.get("/api/calls", **each["filter"])["total"] for each in changes]
    assert totals[:3] + totals[4:] == [320, 320, 16, 160, 120]
