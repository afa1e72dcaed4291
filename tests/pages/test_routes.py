"""The JSON routes behind the pages."""

import csv
import io
import json
import random
import re
import subprocess
import time

import pytest

from modeltap.client import CollectorError
from modeltap.recording import target_of
from modeltap.scores import Score
from modeltap_collector.scores.stored import write_scores
from tests.pages import scenes
from tests.support.collector import exchange
from tests.support.console import http
from tests.support.programs import program
from tests.support.replies import chat_events, chat_reply, question


@pytest.fixture(scope="module")
def collector(make_collector):
    return make_collector()


def texts(step):
    said = [*step["request"], *filter(None, [step["reply"]])]
    return [piece["text"] for each in said for piece in each["pieces"]]


def test_a_trace_gives_each_message_once_but_a_second_yes_again(collector):
    talk = scenes.Talk("once", conversation="yes-yes")
    collector.add(*talk.user("Yes").answer("Sure?").user("Yes").answer("Done.").exchanges)
    collector.derive()
    first, second = collector.get("/api/trace/yes-yes")["steps"]
    assert texts(first) == [scenes.SYSTEM, "Yes", "Sure?"]
    assert (texts(second), second["repeated"]) == (["Yes", "Done."], 3)


def test_a_rewritten_history_shows_only_what_changed(collector):
    talk = scenes.Talk("rewritten", conversation="rewritten")
    for turn in range(8):
        talk.user(f"Question {turn}").answer(f"Answer {turn}")
    talk.messages[0] = {"role": "user", "content": "A summary"}
    collector.add(*talk.user("Last").answer("Bye").exchanges)
    collector.derive()
    last = collector.get("/api/trace/rewritten")["steps"][-1]
    assert (texts(last), last["repeated"]) == (["A summary", "Last", "Bye"], 16)


def test_a_long_part_is_cut_short_and_says_where_the_rest_is(collector):
    collector.add(*scenes.long_talk("cut", turns=2, result_bytes=2_000_000).exchanges)
    collector.derive()
    answer = http("GET", f"{collector.console_url}/api/trace/long-cut?q=ZEPPELIN")
    assert len(answer.data) < 20_000
    [result] = answer.json()["steps"][1]["reply"]["pieces"][0]["results"]
    assert result["excerpt"].endswith("zeppelin\n")
    assert len(collector.get(result["whole"])["text"]) == result["length"] > 1_990_000
    assert http("GET", f"{collector.console_url}{result['whole']}9").status == 404


def test_content_that_is_gone_shows_as_missing(collector):
    [call] = collector.add(exchange(question("Soon gone"), app="gone"))
    collector.store.execute("DELETE FROM contents WHERE app = 'gone' AND kind = 'message'")
    [step] = collector.get(f"/api/trace/{call.span_id}")["steps"]
    assert (step["missing"], texts(step)) == (1, ["Hi there."])
    raw = collector.get(f"/api/calls/{call.span_id}/raw")
    assert (raw["request"], raw["curl"]) == (None, None)


def test_the_curl_command_sends_the_same_request_again(collector, upstream, tmp_path):
    program("curl")
    # Longer than one argument of a program may be.
    request = question("It's $(touch made) `touch made` \\n %s 你好\n" * 5000, seed=2**63 - 1)
    sent = exchange(request, headers={"openai-beta": "a'b"})
    sent.target = target_of("openai", upstream.url, "POST", "/v1/chat/completions?v=[1]")
    [call] = collector.add(sent)
    command = collector.get(f"/api/calls/{call.span_id}/raw")["curl"]
    environment = {"API_KEY": "mine", "PATH": "/usr/bin:/bin:/usr/local/bin"}
    subprocess.run(
        [program("bash")], input=command.encode(), cwd=tmp_path, env=environment, check=True
    )
    [received] = upstream.received
    assert json.loads(received.body) == request
    assert received.headers["authorization"] == "Bearer mine"
    assert received.headers["openai-beta"] == "a'b"
    assert not list(tmp_path.iterdir())


def test_a_list_shows_a_tool_step_under_the_request_of_its_task(collector):
    collector.add(*scenes.troubled("listed").exchanges)
    collector.derive()
    previews = [call["preview"][:8] for call in collector.get("/api/calls", app="listed")["calls"]]
    assert previews == ["Where is"] * 5 + ["Hi, do y"]


def test_facets_offer_the_values_of_one_app(collector):
    collector.add(*scenes.troubled("offered").exchanges, exchange(app="other"))
    values = collector.get("/api/facets", app="offered")["values"]
    assert {"offered", "other"} <= set(values["app"])
    assert (values["tool"], values["user"]) == (["search", "track_parcel"], ["ada"])
    assert values["model"] == [scenes.OTHER_MODEL, "claude-sonnet-4-5"]


def test_usage_counts_a_resent_call_once_and_never_takes_unknown_for_zero(collector):
    unpriced = exchange(
        question(model="own"), chat_reply(model="own"), app="spend", at=86400 * 20000
    )
    priced = exchange(app="spend", at=86400 * 20001 - 1)
    side = exchange(path="/v1/messages/count_tokens", app="spend")
    collector.add(unpriced, priced, side)
    collector.add(priced)
    usage = collector.get("/api/usage", app="spend", by="Day, model")
    assert [
        (*row["key"].values(), row["calls"], row["known_cost_usd"]) for row in usage["rows"]
    ] == [
        ("2024-10-04", "gpt-4o-mini", 1, pytest.approx((10 * 0.15 + 5 * 0.6) / 1e6)),
        ("2024-10-04", "own", 1, None),
    ]
    cut = collector.get("/api/usage", app="spend", by="model", limit=1)
    assert (cut["groups"], cut["total"]["input_tokens"], cut["total"]["unpriced_calls"]) == (
        2,
        20,
        1,
    )
    assert collector.get("/api/usage", model="own")["total"]["known_cost_usd"] is None
    with pytest.raises(CollectorError, match="'day', 'app'"):
        collector.get("/api/usage", by="colour")


def test_a_call_that_was_turned_away_is_shown_as_free_and_recorded_as_unreported(collector):
    [call] = collector.add(exchange(reply={"error": {"message": "Wait"}}, status=429, app="free"))
    free = {"input_tokens": 0, "output_tokens": 0, "cost_usd": 0}
    [listed] = collector.get("/api/calls/summaries", app="free")["calls"]
    [step] = collector.get(f"/api/trace/{call.span_id}")["steps"]
    assert listed["billed"] == step["billed"] == free
    assert listed["cost_usd"] is step["call"]["cost_usd"] is None
    collector.add(exchange(question(model="rare"), chat_reply(model="rare"), app="free"))
    usage = collector.get("/api/usage", app="free", by="model")
    [row] = [row for row in usage["rows"] if row["errors"]]
    assert (row["input_tokens"], row["output_tokens"], row["known_cost_usd"]) == (0, 0, 0)
    assert usage["total"]["known_cost_usd"] is None


@pytest.mark.parametrize(
    ("app", "unknown"), [("turned-away", 0), ("embedding", 0), ("broken", 1), ("cancelled", 1)]
)
def test_usage_the_trace_and_the_task_agree_on_what_was_billed(collector, app, unknown):
    own = {"app": app, "headers": {"x-modeltap-task": app}}
    if app == "turned-away":
        odd = exchange(reply={"error": {"message": "Wait"}}, status=429, **own)
    elif app == "embedding":
        model = {"model": "text-embedding-3-small"}
        reply = model | {"data": [], "usage": {"prompt_tokens": 7}}
        odd = exchange(model | {"input": "Hi"}, reply, path="/v1/embeddings", **own)
    else:
        odd = exchange(question(stream=True), chat_events()[:2], **own)
        if app == "cancelled":
            odd.ending = "cancelled"
    collector.add(odd, exchange(**own))
    collector.derive()
    totals = collector.get(f"/api/trace/{app}")["totals"]
    usage = collector.get("/api/usage", app=app)["total"]
    [task] = collector.get("/api/tasks", app=app)["tasks"]
    assert totals["output_tokens"] == {"known": 5, "unknown_calls": unknown}
    assert totals["cost_usd"]["unknown_calls"] == usage["unpriced_calls"] == unknown
    assert (task["cost_usd"] is None) == bool(unknown)
    assert usage["unknown_input_calls"] == usage["unknown_output_calls"] == unknown
    assert collector.get("/api/calls/count", app=app, missing="cost")["total"] == unknown


def test_half_of_the_usage_is_not_taken_for_a_missing_price(collector):
    collector.add(exchange(reply=chat_reply() | {"usage": {"prompt_tokens": 7}}, app="half"))
    collector.derive()
    for missing, total in {"cost": 1, "usage": 1, "price": 0}.items():
        assert collector.get("/api/calls/count", app="half", missing=missing)["total"] == total
    assert collector.metric("usage_missing_total", app="half") == 1
    assert not collector.metric("unpriced_calls_total", app="half")


def test_the_export_holds_no_formula(collector):
    users = ["=1+1", "+1", "-1", "@SUM(A1)", "＝1", 'a";=1+1', "Zoë"]
    collector.add(*(exchange(app="sheet", headers={"x-modeltap-user": user}) for user in users))
    answer = http("GET", f"{collector.console_url}/api/usage.csv?app=sheet&by=user")
    rows = list(csv.DictReader(io.StringIO(answer.data.decode("utf-8-sig"))))
    assert {row["user"] for row in rows} == {f"'{user}" for user in users[:5]} | set(users[5:])
    assert {(row["calls"], row["cache_write_tokens"]) for row in rows} == {("1", "")}


@pytest.fixture(scope="module")
def ranked(collector):
    """Calls that tie in time, latency and score, with resent and superseded rows among them."""
    draw, now = random.Random(1), time.time()
    sent = [
        exchange(
            app="ranked",
            at=now - draw.choice((60, 61, 62, 200_000, draw.uniform(100, 400_000))),
            seconds=draw.choice((1, 2, 3)),
        )
        for _ in range(80)
    ]
    calls = collector.add(*sent)
    collector.add(*sent[::2])
    gone = {call.span_id for call in calls if call.duration_seconds > 2.5 and draw.random() < 0.8}
    collector.store.execute(
        """INSERT INTO calls SELECT * REPLACE (1 AS superseded, version + 1 AS version)
        FROM calls WHERE span_id IN {gone:Array(String)}""",
        {"gone": gone},
    )
    scores = [
        (call, Score(name=name, value=draw.choice((0, 0.5, 1)), source="feedback"))
        for call in calls[:50]
        for name in ("a", "b")
    ]
    write_scores(collector.store, scores)
    calls = collector.get("/api/calls", app="ranked", limit=1000, content="none")["calls"]
    assert len(calls) == 80 - len(gone)
    return calls


def lowest(call):
    return -min((score["value"] for score in call["scores"]), default=9)


@pytest.mark.parametrize(
    ("query", "rank"),
    [
        ({}, lambda call: 0),
        ({"retry": False}, lambda call: 0),
        ({"sort": "latency"}, lambda call: call["duration_seconds"]),
        ({"sort": "score"}, lowest),
    ],
)
def test_shortlists_neither_skip_nor_repeat_a_call(collector, ranked, query, rank):
    listed, cursor = [], ""
    while cursor is not None:
        page = collector.get("/api/calls/summaries", app="ranked", limit=6, cursor=cursor, **query)
        listed, cursor = listed + page["calls"], page["next"]
    ordered = sorted(ranked, key=lambda call: (rank(call), call["started_at"], call["span_id"]))
    assert [call["span_id"] for call in listed] == [call["span_id"] for call in ordered[::-1]]


def test_a_browser_keeps_the_files_but_asks_again_for_the_page_that_names_them(collector):
    page = http("GET", collector.console_url + "/calls")
    named = re.findall(r'"(/static/[^"]*)"', page.data.decode())
    files = [http("GET", collector.console_url + path) for path in named]
    assert page.headers["Cache-Control"] == "no-cache"
    assert {(file.status, "immutable" in file.headers["Cache-Control"]) for file in files} == {
        (200, True)
    }
    assert all(re.match("/static/[0-9a-f]{12}/", path) for path in named)


def test_the_page_flags_a_judges_score_by_its_own_scale_and_an_unmarked_tool_error(make_collector):
    site = make_collector("[apps.a.judge.rubric.dimensions]\nclear = 'Clear.'\nkind = 'Kind.'")
    tool = {"role": "tool", "tool_call_id": "t1", "content": '{"error": "no such order"}'}
    [call] = site.add(exchange({"model": "gpt-4o-mini", "messages": [tool]}, app="a"))
    given = {"overall": 69, "polite": 70, "clear": 4, "kind": 3, "rubric": 0, "facts": None}
    scores = [Score(name=f"judge.{n}", value=value, source="judge") for n, value in given.items()]
    write_scores(site.store, [(call, score) for score in scores])
    trace = site.get(f"/api/trace/{call.span_id}")
    assert [each["text"] for each in trace["surprises"]] == [
        "The judge failed it on kind: 3 is below the pass mark.",
        "The judge failed it on overall: 69 is below the pass mark.",
        "The judge failed it on rubric: 0 is below the pass mark.",
    ]
    assert trace["steps"][0]["request"][0]["pieces"][0]["failed"]
