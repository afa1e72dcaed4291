"""Tool errors that only `execute_tool` spans report, beside calls without messages."""

import random

from tests.drift.traffic import hours_ago
from tests.otlp.spans import chat, send, span


def calls_and_runs(fails):
    """Four days of tasks, each with a user of its own unless `fails` names one."""
    rng, calls, runs = random.Random(0), [], []
    for step in range(96 * 6):
        age = 96 - step / 6
        is_broken = age < 12 and rng.random() < 0.6
        user = fails if is_broken and fails else f"user-{step}"
        root = span(at=hours_ago(age))
        calls.append(chat({"user.id": user}, parent=root, at=hours_ago(age)))
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"}
        status = {"code": 2 if is_broken or rng.random() < 0.02 else 0}
        runs.append(span(tool, parent=root, at=hours_ago(age) + 2, status=status))
    return calls, runs


def test_tool_runs_that_only_spans_report(collector):
    traffic = {"broken": calls_and_runs(None), "noisy": calls_and_runs("the-noisy-one")}
    for part in range(2):  # the runs arrive after their calls have been checked
        for app, spans in traffic.items():
            send(collector, *spans[part], app=app)
        alerts = collector.post("/api/drift/check")["alerts"]

    [alert] = alerts
    assert (alert["app"], alert["signal"]) == ("broken", "tool_error")
    assert "100% of the excess is on tool lookup" in alert["summary"]
    assert len(collector.get(f"/api/alerts/{alert['id']}")["conversations"]) == 20
    assert collector.get("/api/calls", **alert["causes"][0]["filter"])["total"] > 20
