import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from modeltap.client import CollectorError
from modeltap_collector.scores import feedback
from tests.support.collector import exchange


def new_trace():
    trace_id = uuid.uuid4().hex
    return trace_id, {"traceparent": f"00-{trace_id}-{'1' * 16}-01"}


def give(collector, any_id, value=True, **fields):
    return collector.post("/api/feedback", {"id": any_id, "name": "thumb", "value": value} | fields)


def values(collector, any_id):
    calls = collector.lookup(any_id)["calls"]
    return [[score["value"] for score in call["scores"]] for call in calls]


def look_again(collector, **later):
    """By a new instance, as after a restart."""
    feedback.Feedback(collector.collector).look_again(datetime.now(UTC) + timedelta(**later))


@pytest.mark.parametrize("kind", ["span_id", "trace_id", "response_id", "request_id"])
def test_any_id_of_a_call_takes_feedback(collector, kind):
    [call] = collector.add(exchange(reply_headers={"x-request-id": uuid.uuid4().hex}))
    receipt = give(collector, f" {getattr(call, kind)}\n", 0.5, note="Too slow")
    assert receipt == {"status": "attached", "span_id": call.span_id}
    [score] = collector.lookup(call.span_id)["calls"][0]["scores"]
    assert (score["value"], score["reason"], score["source"]) == (0.5, "Too slow", "feedback")


def test_a_trace_counts_once_on_its_final_answer(collector):
    trace_id, headers = new_trace()
    collector.add(exchange(headers=headers), exchange(headers=headers))
    collector.add(exchange(headers=headers, path="/v1/files"))
    give(collector, trace_id, True)
    give(collector, trace_id, False)
    assert values(collector, trace_id) == [[], [0], []]


def test_feedback_waits_for_its_call(collector):
    made = exchange()
    assert give(collector, made.span_id)["status"] == "waiting"
    look_again(collector, seconds=2)
    collector.add(made)
    look_again(collector, hours=1)
    assert values(collector, made.span_id) == [[1]]


def test_the_score_moves_to_a_final_call_that_arrives_later(collector):
    trace_id, headers = new_trace()
    collector.add(exchange(headers=headers))
    give(collector, trace_id)
    collector.add(exchange(headers=headers), exchange(headers=headers, at=time.time() + 60))
    look_again(collector, minutes=2)
    assert values(collector, trace_id) == [[], [1], []]


def test_moving_leaves_a_call_its_own_feedback(collector):
    trace_id, headers = new_trace()
    [first] = collector.add(exchange(headers=headers))
    give(collector, first.span_id, 3)
    give(collector, trace_id, 5)
    collector.add(exchange(headers=headers))
    look_again(collector, seconds=2)
    assert values(collector, trace_id) == [[3], [5]]


def test_notes_follow_the_rules_for_content(collector):
    key = "sk-ant-api03-" + "a1B2c3D4" * 11
    calls = collector.add(exchange(), exchange(app="private"))
    for call in calls:
        give(collector, call.span_id, note=f"My key is {key}")
    kept, private = (collector.lookup(c.span_id)["calls"][0]["scores"][0]["reason"] for c in calls)
    assert kept.startswith("My key is") and key not in kept
    assert private is None


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"value": "good"}, "value"), ({"value": None}, "value"), ({"name": " "}, "name")],
)
def test_bad_feedback_is_refused_by_name(collector, fields, cause):
    with pytest.raises(CollectorError, match=f"^{cause}: "):
        collector.post("/api/feedback", {"id": "x", "name": "thumb", "value": 1} | fields)


def test_unknown_ids_wait_in_bounded_number_and_time(collector, monkeypatch):
    monkeypatch.setattr(feedback, "MAX_WAITING", 1)
    give(collector, "nothing")
    with pytest.raises(CollectorError, match="No call has this id"):
        give(collector, "nothing either")
    look_again(collector, days=2)
    assert give(collector, "nothing either")["status"] == "waiting"


def test_feedback_never_takes_the_place_of_a_check_or_the_judge(make_collector):
    site = make_collector("defaults.checks = [{name = 'n', kind = 'must_mention', terms = 'yak'}]")
    trace_id, headers = new_trace()
    site.add(exchange(headers=headers))
    for name in ("n", "judge.overall"):
        give(site, trace_id, name=name)
    site.add(exchange(headers=headers))
    site.derive()
    look_again(site, seconds=10)
    calls = site.lookup(trace_id)["calls"]
    first, final = ({s["name"]: s["value"] for s in call["scores"]} for call in calls)
    assert (first, final) == ({"n": 0}, {"n": 0, "feedback.n": 1, "feedback.judge.overall": 1})


def test_feedback_on_an_old_call_reaches_the_metrics(collector):
    [call] = collector.add(exchange(app="late", at=time.time() - 3 * 86400))
    give(collector, call.span_id)
    assert collector.metric("score_mean", app="late", name="thumb") == 1
