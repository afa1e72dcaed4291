"""An application's own tool spans, beside the results that its calls bring."""

import json
import uuid
from datetime import UTC, datetime

import pytest

from modeltap.otel import names
from tests.tasks.scenes import answers, asks, call, traceparent
from tests.tasks.wire import User

ORDER = User("Where is order 17?")
TRACE = 9


def store_span(pipeline, start, seconds, *, tool="search", parent="00000000000000aa", **columns):
    span = {
        "started_at": datetime.fromtimestamp(pipeline.origin + start, UTC),
        "duration_seconds": seconds,
        "span_id": uuid.uuid4().hex[:16],
        "trace_id": f"{TRACE:032x}",
        "parent_span_id": parent,
        "app": pipeline.app,
        "name": f"execute_tool {tool}",
        "tool": tool,
    }
    pipeline.store.insert("spans", [span | columns])


def tool_round(reply, text="fine"):
    history = [ORDER, reply, answers(reply, text)]
    traced = {"traceparent": traceparent(TRACE)}
    return call(0, [ORDER], reply, **traced), call(10, history, "Soon.", **traced)


def tool_spans(pipeline):
    rows = pipeline.rows("tool_spans")
    return sorted((row["duration_seconds"], row["inferred"], row["error"]) for row in rows)


@pytest.mark.parametrize("first", ["span", "calls", "both"])
@pytest.mark.parametrize("known_by", ["id", "trace", "time"])
def test_a_span_replaces_its_result_and_counts_once(pipeline, first, known_by):
    reply = asks("search")
    other_trace = {"trace_id": uuid.uuid4().hex}
    clues = {
        "id": other_trace | {"tool_call_id": reply.uses[0].id},
        "trace": {},
        "time": other_trace | {"parent": ""},
    }
    steps = [
        lambda: store_span(pipeline, 2, 0.5, status="Error", **clues[known_by]),
        lambda: pipeline.add(*tool_round(reply)),
    ]
    pipeline.most_calls = 0
    for step in steps if first == "span" else steps[::-1]:
        step()
        if first != "both":
            pipeline.pass_time(0)
    pipeline.finish()

    assert tool_spans(pipeline) == [(0.5, False, True)]
    assert [(t["tool_calls"], t["tool_errors"]) for t in pipeline.rows("tasks")] == [(1, 1)]
    counters = pipeline.counters()
    assert (counters["tool_results", "error"], counters["tool_duration_seconds"]) == (1, 1)
    # A result that was counted as ok is taken off the next one that is.
    later = asks("search")
    pipeline.derive(call(50, [ORDER], later), call(52, [ORDER, later, answers(later)], "Soon."))
    assert pipeline.counters()["tool_results"] == 2


def test_parallel_runs_of_one_tool_pair_one_to_one_and_keep_a_returned_error(pipeline):
    pipeline.derive(*tool_round(asks("search", "search", "search"), "Error: timeout"))
    store_span(pipeline, 2, 1)
    store_span(pipeline, 2, 2)
    pipeline.finish()
    assert tool_spans(pipeline) == [(1, False, True), (2, False, True), (9, True, True)]
    assert pipeline.counters()["tool_results"] == 3


def test_a_span_without_a_result_counts_alone_and_once(local, pipeline):
    first, second = tool_round(asks("search"))
    pipeline.derive(first, second)
    store_span(pipeline, 2, 1, tool="cache")
    store_span(pipeline, 30, 2, status="Error")
    pipeline.pass_time(0)
    pipeline.restart()
    pipeline.finish()
    assert tool_spans(pipeline) == [(1, False, False), (2, False, True), (9, True, False)]
    assert pipeline.counters()["tool_results"] == 3


def test_a_failed_span_without_a_result_selects_the_calls_of_its_trace(local, pipeline):
    pipeline.derive(*tool_round(asks("search")), call(20, [User("Unrelated.")], "Yes."))
    store_span(pipeline, 30, 2, tool="cache", status="Error")
    pipeline.finish()

    def in_trace(**wanted):
        calls = local.get("/api/calls", app=pipeline.app, **wanted)["calls"]
        return [each["trace_id"] == f"{TRACE:032x}" for each in calls]

    assert in_trace(tool_error=1) == in_trace(tool_error=1, tool="cache") == [True, True]
    assert in_trace(tool_error=0) == [False]
    assert in_trace(tool_error=1, tool="search") == []


def tool_counts(pipeline):
    return [(task["tool_calls"], task["tool_errors"]) for task in pipeline.rows("tasks")]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("known_by", ["trace", "name"])
def test_a_span_without_a_result_counts_in_its_task(pipeline, order, restarts, known_by):
    headers, clues = {"traceparent": traceparent(TRACE)}, {}
    if known_by == "name":
        headers = {"x_modeltap_task": "job"}
        clues = {"attributes": json.dumps({names.TASK: "job"})}
    steps = [
        lambda: store_span(pipeline, 2, 0.5, status="Error", **clues),
        lambda: pipeline.add(call(0, [ORDER], "Soon.", **headers)),
    ]
    for step in steps[::order]:
        step()
        pipeline.finish()
        if restarts:
            pipeline.restart()
    assert tool_counts(pipeline) == [(1, 1)]
    pipeline.derive(call(5, [User("Sum it up.")], "Late.", **headers))
    assert tool_counts(pipeline) == [(1, 1)]


def test_a_span_counts_once_before_and_after_its_result_comes(pipeline):
    first, second = tool_round(asks("search"))
    pipeline.derive(first)
    store_span(pipeline, 2, 0.5, status="Error")
    pipeline.pass_time(0)
    assert tool_counts(pipeline) == [(1, 1)]
    pipeline.restart()
    pipeline.derive(second)
    assert tool_counts(pipeline) == [(1, 1)]
    pipeline.finish()
    assert tool_counts(pipeline) == [(1, 1)]


def test_a_span_in_a_trace_of_two_tasks_must_name_its_own(pipeline):
    traced = {"traceparent": traceparent(TRACE)}
    store_span(pipeline, 2, 0.5, status="Error")
    store_span(pipeline, 6, 0.5, attributes=json.dumps({names.TASK: "b"}))
    pipeline.derive(call(0, [ORDER], "Soon.", x_modeltap_task="a", **traced))
    assert tool_counts(pipeline) == [(1, 1)]
    pipeline.derive(call(4, [User("And 18?")], "Late.", x_modeltap_task="b", **traced))
    assert tool_counts(pipeline) == [(0, 0), (1, 0)]


@pytest.mark.parametrize("in_trace", [True, False])
def test_lookup_shows_the_exact_span_in_place_of_the_inferred(local, pipeline, in_trace):
    reply, trace = asks("search"), uuid.uuid4()
    history, traced = [ORDER, reply, answers(reply)], {"traceparent": traceparent(trace.int)}
    store_span(pipeline, 2, 0.5, trace_id=(trace if in_trace else uuid.uuid4()).hex, parent="")
    pipeline.derive(call(0, [ORDER], reply, **traced), call(10, history, "Soon.", **traced))
    spans = local.get(f"/api/lookup/{trace.hex}")["spans"]
    assert [(span["name"], span["duration_seconds"]) for span in spans] == [
        ("execute_tool search", 0.5)
    ]
