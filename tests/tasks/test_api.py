import json

import pytest
from click.testing import CliRunner

from modeltap.client import CollectorError
from modeltap_cli.commands.tasks import tasks
from tests.tasks import wire
from tests.tasks.pipeline import Pipeline
from tests.tasks.scenes import LONG, answers, asks, call
from tests.tasks.wire import Reply, User

ORDER = User("Where is order 17?")
CALL_COST = (100 * 2 + 20 * 8) / 1e6


@pytest.fixture(scope="module")
def shop(local):
    """A conversation of two tasks, an abandoned task, one with the caller's ids, an embedding."""
    pipeline, reply = Pipeline(local, "shop"), asks("search", "stock")
    results = wire.Results((answers(reply, "Error: timeout").results[0], answers(reply).results[1]))
    history = [ORDER, reply, results]
    calls = [
        call(0, [ORDER], reply),
        call(4, history, 503),
        call(6, history, LONG, x_stainless_retry_count=1),
        call(10, [*history, Reply(LONG), User("Thanks")], "Bye.", seconds=2),
        call(20, [User("Any locks?")], asks("stock"), x_modeltap_user="bob"),
        call(30, [User("Hi")], "Hi!", x_modeltap_task="job/'1", x_modeltap_conversation="chat 1"),
        call(40, [ORDER], "", api=wire.EMBEDDINGS),
    ]
    pipeline.derive(*calls)
    pipeline.finish()
    return [pipeline.span(sent) for sent in calls]


def places(shop, answer):
    return sorted(shop.index(each["span_id"]) for each in answer["calls"])


def walk(local, kind, **parameters):
    page = {"next": None}
    found = []
    while not found or page["next"]:
        page = local.get(f"/api/{kind}", app="shop", limit=1, cursor=page["next"], **parameters)
        found += page[kind]
    return found


def test_tasks_are_listed_newest_first_with_their_figures(local, shop):
    answer = local.get("/api/tasks", app="shop")
    named, abandoned, _, first = answer["tasks"]
    assert (answer["total"], answer["next"]) == (4, None)
    assert (named["task_id"], named["conversation_id"]) == ("job/'1", "chat 1")
    assert (abandoned["completed"], abandoned["state"]) == (False, "abandoned")
    assert first == first | {
        "task_id": f"task_{shop[0]}",
        "conversation_id": f"conv_{shop[0]}",
        "completed": True,
        "calls": 3,
        "tool_calls": 2,
        "tool_errors": 1,
        "retries": 1,
        "duration_seconds": 7,
        "cost_usd": pytest.approx(2 * CALL_COST),
        "preview": ORDER.text,
    }
    assert first["completed"] is True


@pytest.mark.parametrize(
    ("parameters", "first_calls"),
    [
        ({}, [5, 4, 3, 0]),
        ({"sort": "duration", "state": "completed"}, [0, 3, 5]),
        ({"sort": "cost"}, [0, 5, 4, 3]),
        ({"tool_error": 1}, [0]),
        ({"retry": 0, "since": "1h", "environment": "default"}, [5, 4, 3]),
        ({"user": "bob"}, [4]),
        ({"state": "auxiliary"}, [6]),
    ],
)
def test_tasks_are_filtered_sorted_and_paged(local, shop, parameters, first_calls):
    found = walk(local, "tasks", **parameters)
    assert [shop.index(task["first_span_id"]) for task in found] == first_calls


def test_conversations_add_up_their_tasks_and_appear_on_one_page_only(local, shop):
    newest, largest = walk(local, "conversations"), walk(local, "conversations", sort="cost")
    assert [shop.index(each["first_span_id"]) for each in newest] == [5, 4, 0]
    assert [shop.index(each["first_span_id"]) for each in largest] == [0, 5, 4]
    (with_error,) = walk(local, "conversations", tool_error=1)
    assert (with_error["tasks"], with_error["calls"], with_error["duration_seconds"]) == (2, 4, 9)
    assert with_error["cost_usd"] == pytest.approx(3 * CALL_COST)


def test_conversations_are_ranked_by_what_they_show(local, pipeline):
    def turn(start, conversation, category, **options):
        labels = {"x_modeltap_conversation": conversation, "x_modeltap_category": category}
        return call(start, [User(f"At {start}")], "Done.", **labels, **options)

    turns = [turn(5 * n, *labels) for n, labels in enumerate(["Ax", "Ay", "Ay", "Bx", "Bx"])]
    pipeline.derive(*turns, turn(40, "A", "y", api=wire.EMBEDDINGS))
    pipeline.finish()
    found = local.get("/api/conversations", app=pipeline.app, category="x", sort="cost")
    shown = [(c["conversation_id"], c["tasks"], c["calls"]) for c in found["conversations"]]
    assert shown == [("A", 3, 4), ("B", 2, 2)]


def test_a_task_is_found_by_the_served_or_the_requested_model(local, pipeline):
    renamed, other = call(0, [ORDER], "Soon."), call(5, [User("Hi")], "Hello.")
    renamed.request["model"] = "alias"
    pipeline.derive(renamed, other)
    for model, total in (("alias", 1), (other.reply["model"], 2)):
        assert local.get("/api/tasks", app=pipeline.app, model=model, since="1d")["total"] == total
    found = local.get("/api/conversations", app=pipeline.app, model="alias", sort="cost")
    assert len(found["conversations"]) == 1
    assert local.get("/api/tasks/summary", app=pipeline.app, model="alias")["apps"]


def test_the_summary_divides_all_spend_by_the_completed_tasks(local, shop):
    (summary,) = local.get("/api/tasks/summary", app="shop")["apps"]
    assert (summary["completed"], summary["abandoned"], summary["retries"]) == (3, 1, 1)
    assert summary["duration_seconds"] == {"p50": 2, "p95": 7}
    assert summary["calls"] == {"p50": 1, "p95": 3}
    assert summary["tokens"] == {"p50": 120, "p95": 240}
    embedding = 100 * 0.02 / 1e6
    assert summary["cost_per_completed_task_usd"] == pytest.approx((5 * CALL_COST + embedding) / 3)


def test_what_is_unknown_is_null_in_the_summary(local, pipeline):
    unpriced = call(0, [ORDER], "Soon.")
    unpriced.reply["model"] = "our-own-model"
    del unpriced.reply["usage"]
    pipeline.derive(unpriced)
    (summary,) = local.get("/api/tasks/summary", app=pipeline.app)["apps"]
    assert summary["tokens"] == {"p50": None, "p95": None}
    assert summary["known_cost_per_completed_task_usd"] is None

    pipeline.derive(call(5, [User("Hi")], "Hello."))
    (summary,) = local.get("/api/tasks/summary", app=pipeline.app)["apps"]
    assert (summary["cost_per_completed_task_usd"], summary["unpriced_tasks"]) == (None, 1)
    assert summary["known_cost_per_completed_task_usd"] == pytest.approx(CALL_COST / 2)


@pytest.mark.parametrize("kind", ["tasks", "conversations"])
def test_pages_reach_back_past_the_last_day(local, kind):
    pipeline = Pipeline(local, f"old-{kind}", age=3 * 86400)
    starts = (0, 3 * 86400 - 200, 3 * 86400 - 100)
    pipeline.derive(*(call(start, [User(f"At {start}")], "Done.") for start in starts))
    first = local.get(f"/api/{kind}", app=pipeline.app, limit=1)
    rest = local.get(f"/api/{kind}", app=pipeline.app, limit=2, cursor=first["next"])
    assert [row["preview"] for row in first[kind] + rest[kind]] == [f"At {s}" for s in starts[::-1]]
    assert rest["next"] is None


def test_tools_are_summed_up(local, shop):
    tools = local.get("/api/tools", app="shop")["tools"]
    figures = [(t["tool"], t["results"], t["errors"], t["duration_seconds"]["p50"]) for t in tools]
    assert figures == [("search", 1, 1, 3), ("stock", 1, 0, 3)]


def test_a_task_is_looked_up_with_its_tool_spans(local, shop):
    found = local.get(f"/api/lookup/task_{shop[0]}")
    assert places(shop, found) == [0, 1, 2]
    assert {each["task_id"] for each in found["calls"]} == {f"task_{shop[0]}"}
    assert [each["retry"] for each in found["calls"]] == [False, False, True]
    search, stock = found["spans"]
    assert (search["name"], search["status"]) == ("execute_tool search", "error")
    assert (stock["status"], stock["duration_seconds"]) == ("ok", 3)
    assert stock["attributes"]["modeltap.duration.inferred"] is True
    assert places(shop, local.get(f"/api/lookup/{stock['span_id']}")) == [1]


def test_conversations_and_callers_ids_are_looked_up(local, shop):
    assert places(shop, local.get(f"/api/lookup/CONV_{shop[0].upper()}")) == [0, 1, 2, 3]
    assert places(shop, local.get("/api/lookup/job%2F'1%20")) == [5]
    assert places(shop, local.get("/api/lookup/chat%201")) == [5]
    with pytest.raises(CollectorError) as raised:
        local.get("/api/lookup/task_0123456789abcdef")
    assert raised.value.status == 404


def test_a_superseded_id_still_resolves(local, pipeline):
    reply = asks("search")
    first, second = call(0, [ORDER], reply), call(2, [ORDER, reply, answers(reply)], "Soon.")
    pipeline.derive(second)
    (early,) = local.get("/api/tasks", app=pipeline.app)["tasks"]
    pipeline.derive(first)
    (task,) = local.get("/api/tasks", app=pipeline.app)["tasks"]
    for column in ("task_id", "conversation_id"):
        assert early[column] != task[column]
        calls = local.get(f"/api/lookup/{early[column]}")["calls"]
        assert [each[column] for each in calls] == [task[column]] * 2


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"tool": "stock"}, [0, 4]),
        ({"tool": "search", "tool_error": 1}, [1]),
        ({"tool": "stock", "tool_error": 1}, []),
        ({"tool_error": 0, "since": "1h"}, [0, 2, 3, 4, 5, 6]),
        ({"retry": 1, "since": "1h", "until": "1s"}, [2]),
        ({"task_id": "job/'1"}, [5]),
        ({"conversation_id": "chat 1"}, [5]),
        ({"min_task_seconds": 1.5, "since": "1h"}, [0, 1, 2, 3]),
        ({"min_task_cost_usd": 1.5 * CALL_COST}, [0, 1, 2]),
    ],
)
def test_calls_are_filtered_by_what_tasks_know(local, shop, parameters, expected):
    assert places(shop, local.get("/api/calls", app="shop", **parameters)) == expected


def test_the_command_lists_and_sums_up(local, shop):
    def run(*arguments):
        result = CliRunner().invoke(tasks, [f"--url={local.console_url}", *arguments])
        assert result.exit_code == 0, result.output
        return result

    heading, row = run("--app=shop", "--tool-error").stdout.splitlines()
    assert heading.split()[:4] == ["STARTED", "TASK", "APP", "STATE"]
    expected = f"task_{shop[0]} shop completed 7.0 s $0.00072 3 2 1 1 {ORDER.text}"
    assert row.split()[2:] == expected.split()
    _, summary = run("--app=shop", "--summary").stdout.splitlines()
    assert " ".join(summary.split()) == "shop 3 1 2.0 s / 7.0 s $0.00060 120 / 240 1 / 3"
    assert json.loads(run("--app=shop", "--state=ABANDONED", "--json").stdout)["total"] == 1
    assert "No task matches" in run("--app=nobody").stderr
