"""When a task under a trace or a caller's id is counted."""

import uuid

import pytest

from tests.tasks.scenes import call, traceparent
from tests.tasks.test_exact_spans import store_span
from tests.tasks.wire import User

# What is left of the 15 s that counters may lag, after shipping and the deriver's pace.
SOON = 9


def step(start, trace, system):
    asked = [User(uuid.uuid4().hex)]
    return call(start, asked, "Done.", system=system, traceparent=traceparent(trace))


def teach_a_long_pause(pipeline):
    pipeline.derive(step(0, 1, "Rewrite."), step(60, 1, "Answer."))
    pipeline.pass_time(SOON)
    assert pipeline.durations() == (1, 61)


def test_only_a_step_that_has_been_followed_waits_for_more(pipeline):
    teach_a_long_pause(pipeline)
    pipeline.derive(step(100, 2, "Rewrite."))
    pipeline.pass_time(70)
    assert pipeline.durations() == (1, 61)
    pipeline.derive(step(160, 2, "Answer, from other passages."))
    pipeline.pass_time(SOON)
    assert pipeline.durations() == (2, 122)


def test_a_step_that_keeps_being_the_last_stops_waiting(pipeline):
    teach_a_long_pause(pipeline)
    pipeline.derive(*(step(100 + n, 10 + n, "Rewrite.") for n in range(12)))
    pipeline.pass_time(100)
    pipeline.derive(step(200, 2, "Rewrite."))
    pipeline.pass_time(SOON)
    assert pipeline.durations() == (14, 74)


def test_the_applications_request_span_ends_the_wait_but_a_calls_wrapper_does_not(pipeline):
    teach_a_long_pause(pipeline)
    trace = uuid.uuid4().int
    pipeline.derive(step(100, trace, "Rewrite."))
    own = {"tool": "", "trace_id": f"{trace:032x}"}
    store_span(pipeline, 99.9, 1.2, kind="Client", **own)
    store_span(pipeline, 90, 1, kind="Server", **own)
    pipeline.pass_time(SOON)
    assert pipeline.durations() == (1, 61)
    store_span(pipeline, 99, 3, parent="", **own)
    pipeline.pass_time(SOON)
    assert pipeline.durations() == (2, 62)


def test_a_named_task_is_ended_by_its_own_span_and_not_by_a_requests(pipeline):
    teach_a_long_pause(pipeline)
    trace = uuid.uuid4().int
    named = step(100, trace, "Rewrite.")
    named.headers["x-modeltap-task"] = "t"
    pipeline.derive(named)
    own = {"tool": "", "trace_id": f"{trace:032x}"}
    store_span(pipeline, 99, 3, parent="", **own)
    pipeline.pass_time(SOON)
    assert pipeline.durations() == (1, 61)
    attributes = '{"modeltap.task.id": "t"}'
    store_span(pipeline, 99.5, 2, name="invoke_agent plan", attributes=attributes, **own)
    pipeline.pass_time(SOON)
    assert pipeline.durations() == (2, 62)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_named_task_is_counted_soon_and_once(pipeline, restarts):
    pipeline.derive(call(0, [User("Plan")], "Done.", x_modeltap_task="t"))
    if restarts:
        pipeline.restart()
        pipeline.pass_time(0)
    pipeline.pass_time(SOON)
    assert pipeline.durations() == (1, 1)
    pipeline.derive(call(30, [User("Do")], "Done.", x_modeltap_task="t"))
    pipeline.pass_time(1000)
    assert (pipeline.durations()[0], pipeline.counters()["tasks"]) == (1, 1)
