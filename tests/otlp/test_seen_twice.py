"""A call that several observers report counts once, in any order."""

import copy
import itertools
import secrets
import time
import uuid

import pytest

from tests.otlp.spans import chat, dialogue, send, span, traceparent
from tests.support.collector import exchange
from tests.support.replies import chat_reply

ORDERS = list(itertools.permutations(range(3)))
FAILED = {
    "error.type": "429",
    "gen_ai.response.id": None,
    "gen_ai.response.model": None,
    "gen_ai.response.finish_reasons": None,
    "gen_ai.usage.input_tokens": None,
    "gen_ai.usage.output_tokens": None,
}


def wire(collector, app, at, parent=None, status=200, source="proxy", seconds=0.9, id=None):
    """Delivers one record of the proxy's, as often as it is called."""
    headers = {"traceparent": traceparent(parent)} if parent else {}
    reply = chat_reply() if status == 200 else {"error": {"type": "rate_limit"}}
    if id and status == 200:
        reply["id"] = id
    made = exchange(reply=reply, app=app, headers=headers, at=at, status=status, seconds=seconds)
    made.source = source
    collector.recorder.forget()
    record = collector.recorder.record(made)

    def deliver(to=collector):
        assert not to.collector.ingest.add([copy.deepcopy(record)])

    deliver.call = record.call
    return deliver


def otlp(collector, app, *spans, scope="sdk"):
    return lambda to=collector: send(to, *spans, app=app, scope=scope)


def assert_counted(collector, app, calls, input_tokens):
    collector.derive()
    page = collector.get("/api/calls", app=app)
    assert page["total"] == len(page["calls"]) == calls
    assert collector.metric("calls_total", app=app) == calls
    assert (collector.metric("tokens_total", app=app, type="input") or 0) == input_tokens
    return page["calls"][::-1]


@pytest.mark.parametrize(
    ("order", "counted_between"),
    [*((order, True) for order in ORDERS), ((0, 1, 2), False), ((1, 2, 0), False)],
    ids=str,
)
def test_three_observers_in_any_order(collector, app, order, counted_between):
    now = time.time() - 2
    root = span(at=now)
    outer = chat(dialogue() | {"gen_ai.response.id": None}, parent=root, at=now + 0.01)
    sdk = chat({"gen_ai.response.id": None}, parent=outer, at=now + 0.02)
    proxy = wire(collector, app, now + 0.03, sdk)
    deliveries = [
        otlp(collector, app, outer, root, scope="wrapper"),
        otlp(collector, app, sdk),
        proxy,
    ]
    # The outer and the proxy's can be told to be one only by the span between them.
    if order[2] == 1:
        outer["attributes"].append(
            {"key": "gen_ai.response.id", "value": {"stringValue": proxy.call.response_id}}
        )
    for position in order:
        deliveries[position]()
        if counted_between:
            collector.derive()
    for deliver_again in deliveries:
        deliver_again()

    [call] = assert_counted(collector, app, 1, 10)
    assert (call["source"], call["status"], call["text"]) == ("proxy", 200, "Hi there.")
    assert counted_between or call["span_id"] == proxy.call.span_id
    [task] = collector.get("/api/tasks", app=app)["tasks"]
    assert (task["calls"], task["task_id"]) == (1, call["task_id"])
    found = collector.lookup(root["traceId"])
    tree = {each["span_id"]: each["parent_span_id"] for each in found["calls"] + found["spans"]}
    assert len(tree) == len(found["calls"] + found["spans"]) == 4
    assert set(tree.values()) - tree.keys() == {""}
    for any_id in (sdk["spanId"], proxy.call.span_id):
        assert [each["span_id"] for each in collector.lookup(any_id)["calls"]] == [call["span_id"]]


@pytest.mark.parametrize(
    ("order", "last_status"),
    [((0, 1, 2), 200), ((0, 1, 2), 429), ((1, 0, 2), 200), ((2, 1, 0), 429)],
    ids=str,
)
def test_one_span_over_retried_attempts(collector, app, order, last_status):
    now = time.time() - 4
    sdk = chat({} if last_status == 200 else FAILED, at=now, seconds=3)
    first = wire(collector, app, now + 0.1, sdk, 429)
    second = wire(collector, app, now + 2, sdk, last_status)
    for position in order:
        [otlp(collector, app, sdk), first, second][position]()
        collector.derive()
    calls = assert_counted(collector, app, 2, 10 if last_status == 200 else 0)
    assert sorted((c["source"], c["status"]) for c in calls) == sorted(
        [("proxy", 429), ("proxy", last_status)]
    )


@pytest.mark.parametrize("proxy_first", [False, True])
def test_an_http_clients_span_may_lie_between(collector, app, proxy_first):
    now = time.time() - 9
    sdk = chat({"gen_ai.response.id": None}, at=now, seconds=5)
    http = span(parent=sdk, at=now)
    deliveries = [otlp(collector, app, http, sdk), wire(collector, app, now + 0.1, http)]
    for deliver in deliveries[:: -1 if proxy_first else 1]:
        deliver()
    assert_counted(collector, app, 1, 10)


def test_across_a_restart(make_collector, app):
    database = f"test_{uuid.uuid4().hex}"
    before = make_collector(database=database)
    sdk = chat(at=time.time() - 2)
    first, second = otlp(before, app, sdk), wire(before, app, time.time() - 2, sdk)
    first()
    before.derive()
    before.close()
    after = make_collector(database=database)
    second(after)
    first(after)
    assert assert_counted(after, app, 1, 10)[0]["source"] == "proxy"


@pytest.mark.parametrize(("apart", "calls"), [(0, 1), (30, 2)], ids=["together", "from a cache"])
def test_without_a_traceparent_the_response_id_and_the_time_must_agree(
    collector, app, apart, calls
):
    now = time.time() - 60
    proxy = wire(collector, app, now)
    one = chat({"gen_ai.response.id": proxy.call.response_id}, at=now + apart)
    proxy()
    send(collector, one, app=app)
    assert_counted(collector, app, calls, 10 * calls)
    assert len(collector.lookup(one["traceId"])["calls"]) == 1


@pytest.mark.parametrize("middleware_first", [False, True])
def test_the_middlewares_own_span_by_another_road(collector, app, middleware_first):
    middleware = wire(collector, app, time.time() - 2, source="middleware")
    ids = {"traceId": middleware.call.trace_id, "spanId": middleware.call.span_id}
    deliveries = [middleware, otlp(collector, app, chat({"gen_ai.response.id": None}, **ids))]
    for deliver in deliveries[:: 1 if middleware_first else -1]:
        deliver()
    [call] = assert_counted(collector, app, 1, 10)
    assert (call["source"], call["content"]) == ("middleware", "kept")
    assert collector.lookup(call["trace_id"])["spans"] == []


def test_equal_calls_of_one_trace_are_not_merged(collector, app):
    now = time.time() - 30
    root = span(at=now)
    parallel = [chat(dialogue() | {"gen_ai.response.id": None}, parent=root, at=now) for _ in "ab"]
    from_a_mock = [chat({"gen_ai.response.id": "msg_1"}, parent=root, at=now + n) for n in (5, 9)]
    failures = [chat(FAILED, parent=root, at=now) for _ in "ab"]
    send(collector, root, *parallel, *from_a_mock, *failures, app=app)
    assert_counted(collector, app, 6, 40)


def test_a_call_made_by_a_tool_is_one_of_its_own(collector, app):
    outer = chat({"gen_ai.response.id": None})
    tool = span({"gen_ai.operation.name": "execute_tool"}, parent=outer)
    send(collector, outer, tool, app=app, scope="framework")
    send(collector, chat(parent=tool), app=app)
    assert_counted(collector, app, 2, 20)


def test_one_response_id_in_one_trace_is_one_call(collector, app):
    root = span()
    same = {"gen_ai.response.id": secrets.token_hex(4)}
    send(collector, chat(same, parent=root), chat(same | dialogue(), parent=root), app=app)
    assert assert_counted(collector, app, 1, 10)[0]["text"] == "Hi there."


def test_feedback_follows_the_call_that_stands(collector, app):
    sdk = chat(at=time.time() - 2)
    send(collector, sdk, app=app)
    collector.post("/api/feedback", {"id": sdk["spanId"], "name": "helped", "value": 1})
    wire(collector, app, time.time() - 2, sdk)()
    [call] = assert_counted(collector, app, 1, 10)
    assert (call["source"], [score["name"] for score in call["scores"]]) == ("proxy", ["helped"])


def test_a_failure_without_a_traceparent_is_told_by_its_app_model_status_and_time(collector, app):
    now = time.time() - 200
    wire(collector, app, now, status=429)()
    others = [
        chat(FAILED, at=now + 5),
        chat(FAILED | {"error.type": "500"}, at=now),
        chat(FAILED | {"gen_ai.request.model": "o3"}, at=now),
    ]
    send(collector, chat(FAILED, at=now), *others, app=app)
    send(collector, chat(FAILED, at=now), app=f"{app}-2")
    assert_counted(collector, app, 4, 0)
    assert_counted(collector, f"{app}-2", 1, 0)


@pytest.mark.parametrize("operation", ["embeddings", "aembedding"])
def test_an_embedding_without_a_traceparent_is_told_by_its_size_and_time(collector, app, operation):
    now, model = time.time() - 200, "text-embedding-3-small"
    reply = {"object": "list", "data": [], "model": model, "usage": {"prompt_tokens": 7}}
    request = {"model": model, "input": "x"}
    collector.add(exchange(request, reply, path="/v1/embeddings", app=app, at=now, seconds=0.9))
    told = {"gen_ai.operation.name": operation, "gen_ai.request.model": model}
    sizes = [span(told | {"gen_ai.usage.input_tokens": n}, at=now) for n in (100, 7)]
    send(collector, *sizes, app=app)
    assert_counted(collector, app, 2, 107)


@pytest.mark.parametrize("status", [200, 429])
def test_a_call_stands_for_one_report_of_each_observer(collector, app, status):
    """Three calls at once, of which the proxy saw one. They arrive one by one, and then again."""
    now, canned = time.time() - 400, secrets.token_hex(16)
    alike = FAILED if status == 429 else {"gen_ai.response.id": canned}
    reports = [otlp(collector, app, chat(alike, at=now)) for _ in range(3)]
    for deliver in [wire(collector, app, now, status=status, id=canned), *reports, *reports[::-1]]:
        deliver()
    assert_counted(collector, app, 3, 30 if status == 200 else 0)
