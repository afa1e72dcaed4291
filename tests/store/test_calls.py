"""`/api/calls` and `/api/lookup`."""

import json

import pytest

from modeltap.client import CollectorError
from tests.support.collector import exchange
from tests.support.replies import chat_events, chat_reply, question

NOON = 1_750_000_000  # 2025-06-15T15:06:40Z
TEXTS = {
    "chinese": "他说你好世界。",
    "apart": "你不好",
    "accents": "Die Straße ins CAFÉ, «Привет»",
    "decomposed": "cre\u0300me bru\u0302le\u0301e",
    "code": "order_id=BLD-123 isn't 100% done",
    "quotes": "a \\ back'slash {p0:String} $1",
    "hindi": "नमस्ते दुनिया",
    "dumped": json.dumps({"a": "first\nsecond 退款 naïve", "b": json.dumps("\tthird Ελλάδα 𠮷野")}),
    "path": r"C:\new\table",
    "symbols": "⚠️warning 1️⃣step Acme™ №57 İstanbul",
    "repeats": "々木 佐藤 時々雨 二〇二四年",
}


@pytest.fixture(scope="module")
def calls(console):
    labels = {
        f"x-modeltap-{n}": "v'1" for n in ("environment", "release", "user", "category", "tags")
    }
    no_usage = chat_events()[:-2]
    made = {
        "plain": exchange(app="list", reply_headers={"x-request-id": "req_007/a"}),
        "labelled": exchange(app="list", headers=labels),
        "cut": exchange(question(max_tokens=7), chat_reply(finish="length"), app="list"),
        "swapped": exchange(reply=chat_reply(model="home-made"), app="list", seconds=9),
        "limited": exchange(reply={"error": {"message": "Slow"}}, status=429, app="list"),
        "streamed": exchange(question(stream=True), no_usage, app="list"),
        "side": exchange(path="/v1/files", app="list"),
    }
    for position, each in enumerate(made.values()):
        each.started_at = NOON + position
    made |= {name: exchange(question(text), app="words") for name, text in TEXTS.items()}
    for name, text in TEXTS.items():  # a long text is stored for search in another form
        made[f"long-{name}"] = exchange(question(text + " and so on" * 500), app="long")
    return dict(zip(made, console.add(*made.values()), strict=True))


def names(console, calls, **filters):
    by_id = {call.span_id: name for name, call in calls.items()}
    return " ".join(by_id[c["span_id"]] for c in console.get("/api/calls", **filters)["calls"])


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "side streamed limited swapped cut labelled plain"),
        *(({n: "v'1"}, "labelled") for n in ("environment", "release", "user", "category", "tag")),
        ({"outcome": "truncated"}, "cut"),
        ({"parameter": "max_tokens=7"}, "cut"),
        ({"parameter": "max_tokens"}, "streamed limited swapped cut labelled plain"),
        ({"model": "home-made"}, "swapped"),
        ({"model": "gpt-4o"}, ""),
        ({"model_check": "mismatch"}, "swapped"),
        ({"missing": "cost"}, "streamed swapped"),
        ({"missing": "price"}, "swapped"),
        ({"missing": "usage"}, "streamed"),
        ({"error_kind": "rate_limit"}, "limited"),
        ({"stream": "true"}, "streamed"),
        ({"side": "true"}, "side"),
        ({"sort": "latency", "limit": 1}, "swapped"),
        ({"since": NOON + 1, "until": (NOON + 3) * 1000}, "cut labelled"),
        ({"until": "2025-06-15T17:06:41+02:00"}, "plain"),
        ({"until": "2025-06-15T17:06:40.123 02:00"}, "plain"),
        ({"until": "2025-06-15 15:06:41"}, "plain"),
        ({"since": "30m"}, ""),
    ],
    ids=str,
)
def test_filters(console, calls, filters, expected):
    assert names(console, calls, app="list", **filters) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("你好", "chinese"),
        ("café strasse ПРИВЕТ", "accents"),
        ("crème brûlée", "decomposed"),
        ("bld-123", "code"),
        ("isn’t order_id", "code"),
        ("back'slash {p0:String} \\", "quotes"),
        ("नमस्ते", "hindi"),
        ("second third 退款 naïve ΕΛΛΆΔΑ 𠮷野", "dumped"),
        (r"na\u00efve", "dumped"),
        ("new table", "path"),
        ("warning step acme 57 istanbul", "symbols"),
        ("⚠️warning Acme™ İstanbul", "symbols"),
        ("時々 々雨 二〇二四", "repeats"),
        *((words, "") for words in ("佐々木", "雨々", "四〇二")),
        ("caf", ""),
        ("café done", ""),
        ("%", ""),
    ],
)
def test_f36_words_are_found_however_they_were_encoded(console, calls, words, expected):
    assert names(console, calls, app="words", q=words) == expected
    assert names(console, calls, app="long", q=words) == (expected and f"long-{expected}")


@pytest.mark.parametrize("sort", ["time", "cost"])
def test_pages_hold_each_call_once_even_at_one_instant(console, sort):
    added = console.add(*(exchange(app=sort, at=NOON + n // 5) for n in range(12)))
    seen, cursor = [], None
    for _ in range(3):
        page = console.get("/api/calls", app=sort, sort=sort, limit=4, cursor=cursor)
        seen, cursor = seen + [call["span_id"] for call in page["calls"]], page["next"]
        console.add(exchange(app=sort))  # newer calls must not shift the pages
    assert (sorted(seen), cursor) == (sorted(call.span_id for call in added), None)


def test_any_id_finds_its_call(console, calls):
    call = calls["plain"]
    pasted = (call.trace_id.upper(), f"%20{call.span_id}%0A", f"00-{call.trace_id}-{'1' * 16}-01")
    for any_id in (*pasted, call.response_id, "req_007/a"):
        assert [c["span_id"] for c in console.get(f"/api/lookup/{any_id}")["calls"]] == [
            call.span_id
        ]
    for unknown in ("0" * 32, "%20", "%27%20OR%201", "%ff%00"):
        with pytest.raises(CollectorError) as caught:
            console.get(f"/api/lookup/{unknown}")
        assert caught.value.status == 404


@pytest.mark.parametrize(
    "wrong",
    [{"limit": 0}, {"outcome": "fine"}, {"since": "soon"}, {"cursor": "é"}, {"ap": "x"}],
    ids=str,
)
def test_a_wrong_parameter_is_named(console, wrong):
    with pytest.raises(CollectorError, match=next(iter(wrong))) as caught:
        console.get("/api/calls", **wrong)
    assert caught.value.status == 400


@pytest.mark.parametrize(("hashes", "groups"), [(20_000, 100), (3, 100), (20_000, 2)])
def test_content_of_many_apps_and_days_is_whole_however_it_is_batched(
    console, monkeypatch, hashes, groups
):
    monkeypatch.setattr("modeltap_collector.calls.contents._HASHES_A_QUERY", hashes)
    monkeypatch.setattr("modeltap_collector.calls.contents._GROUPS_A_QUERY", groups)
    tag = f"batch-{hashes}-{groups}"
    headers, texts = {"x-modeltap-tags": tag}, [f"{tag} asks {n}" for n in range(6)]
    for n, text in enumerate(texts):
        at = NOON - (10 + n // 2) * 86400 - n
        console.add(exchange(question(text), app=f"batched-{n % 2}", headers=headers, at=at))
    calls = console.get("/api/calls", tag=tag)["calls"]
    assert [call["messages"][-1]["content"] for call in calls] == texts
    assert {call["content"] for call in calls} == {"kept"}


@pytest.mark.parametrize("since", ["tuesday", "2026", "20260301", "202603011400"])
def test_a_time_that_cannot_be_read_is_answered_with_examples(console, since):
    with pytest.raises(CollectorError, match=r"since.* an age such as 30m"):
        console.get("/api/calls", since=since)


@pytest.mark.parametrize("route", ["calls", "usage", "tasks", "apps/a/shift", "apps/a/timeline"])
def test_a_period_that_runs_backwards_is_refused(console, route):
    with pytest.raises(CollectorError, match="since must be before until") as caught:
        console.get(f"/api/{route}", since="1d", until="2d")
    assert caught.value.status == 400
