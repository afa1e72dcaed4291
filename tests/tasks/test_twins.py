"""Anonymous users whose first calls are identical: no call is linked by guess, yet figures hold."""

import pytest

from tests.tasks.scenes import answers, call
from tests.tasks.wire import Reply, Use, User

HI, ASKING = User("Hi"), Reply("", (Use("call_1", "search", {}),))
ROUND = [ASKING, answers(ASKING)]


def listed(local, pipeline, *columns):
    tasks = local.get("/api/tasks", app=pipeline.app)["tasks"]
    return [tuple(task[column] for column in columns) for task in reversed(tasks)]


@pytest.mark.parametrize("most_calls", [0, 1000])
def test_a_dozen_identical_tasks_have_their_true_figures(local, pipeline, most_calls):
    pipeline.most_calls = most_calls
    calls = []
    for start, rounds, reply in ((0, 0, ASKING), (3, 1, ASKING), (6, 2, "Done.")):
        calls += [call(start + n / 20, [HI, *ROUND * rounds], reply) for n in range(12)]
        pipeline.derive(*calls[-12:])
    pipeline.pass_time(9)
    assert len(pipeline.groups("task_id", calls)) == 36
    columns = ("completed", "calls", "borrowed_calls", "tool_calls", "duration_seconds")
    assert listed(local, pipeline, *columns) == [(True, 3, 2, 2, pytest.approx(7))] * 12
    assert set(listed(local, pipeline, "preview")) == {("Hi",)}
    assert pipeline.durations() == (12, 84)

    spent = sum(row["cost_usd"] for row in pipeline.rows("calls"))
    (summary,) = local.get("/api/tasks/summary", app=pipeline.app)["apps"]
    assert summary["cost_per_completed_task_usd"] == pytest.approx(spent / 12)
    assert pipeline.counters()["task_cost_usd"] == pytest.approx(spent)
    conversations = local.get("/api/conversations", app=pipeline.app)["conversations"]
    assert sum(each["cost_usd"] for each in conversations) == pytest.approx(spent)


def test_identical_requests_that_fail_together_keep_their_waits(local, pipeline):
    failures = [call(n / 10, [HI], 429) for n in range(4)]
    retries = [call(5 + n / 10, [HI], "Hello.", x_stainless_retry_count=1) for n in range(4)]
    pipeline.derive(*failures, *retries)
    pipeline.pass_time(9)
    assert listed(local, pipeline, "state", "calls", "retries") == [("completed", 2, 1)] * 4
    assert pipeline.durations() == (4, 24)


def test_a_late_record_in_a_borrowed_beginning_reaches_the_borrower(local, pipeline):
    calls = [call(5, [HI], ASKING, x_stainless_retry_count=1), call(5.5, [HI], ASKING)]
    pipeline.derive(*calls, *(call(start, [HI, *ROUND], "Done.") for start in (8, 9)))
    pipeline.derive(call(0, [HI], 500, seconds=4.9))
    assert sorted(listed(local, pipeline, "calls", "retries")) == [(2, 0), (3, 1)]


def test_one_user_who_left_does_not_stand_in_for_all_who_come_after(local, pipeline):
    calls = [call(0, [HI], ASKING)]
    for start in (60, 120):
        calls += [call(start, [HI], ASKING), call(start + 2, [HI, *ROUND], "Done.")]
    pipeline.derive(*calls)
    assert listed(local, pipeline, "state", "duration_seconds") == [
        ("open", 1),
        ("completed", 3),
        ("completed", 3),
    ]
