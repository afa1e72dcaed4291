"""Records that the middleware sends inside spans."""

import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from modeltap.call import Content
from modeltap.config import Config
from modeltap.otel import call_attributes, record_attributes
from modeltap.recording import Recorder
from modeltap.recording.pieces import content_hash
from tests.otlp.spans import (
    JSON,
    PROTOBUF,
    after_a_tool,
    call_from,
    encode,
    post,
    request,
    send,
    span,
)
from tests.support.collector import exchange
from tests.support.replies import chat_reply, question

KEY = "sk-ant-api03-" + "Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7" * 3 + "AA"


def record_of(*bodies, **options):
    """As made by a process that has no settings."""
    return Recorder(Config()).record(exchange(*bodies, **options))


def delivered(collector, record, kind=PROTOBUF):
    send(collector, span(record_attributes(record)), kind=kind)
    [call] = collector.lookup(record.call.span_id)["calls"]
    return call


@pytest.mark.parametrize("kind", [PROTOBUF, JSON])
def test_a_record_gives_the_call_that_the_proxy_would(collector, app, kind):
    bodies, at = (question("Grüezi"), chat_reply()), time.time()
    [proxied] = collector.add(exchange(*bodies, app=app, at=at - 60))
    [expected] = collector.lookup(proxied.span_id)["calls"]
    call = delivered(collector, record_of(*bodies, app=app, at=at), kind)
    different = {name for name in call if call[name] != expected[name]} - {"duration_seconds"}
    assert different == {"trace_id", "span_id", "started_at", "received_at", "source"}


def test_the_conventions_attributes_give_the_same_figures(collector, app):
    headers = {"x-modeltap-user": "ann", "x-modeltap-task": "t1", "x-modeltap-tags": "a,b"}
    call = record_of(app=app, headers=headers).call
    stored = call_from(collector, span(call_attributes(call)))
    fields = ("app", "user", "caller_task_id", "served_model", "outcome", "status", "input_tokens")
    assert [stored[name] for name in fields] == [getattr(call, name) for name in fields]
    assert (stored["tags"], stored["parameters"]) == (["a", "b"], call.parameters)


def test_its_rank_cost_and_hashes_are_not_trusted(collector, app):
    record = record_of(app=app)
    record.call.cost_usd = 1000.0
    next(each for each in record.contents if each.kind == "message").body = b'"forged"'
    call = delivered(collector, record)
    assert (call["source"], call["cost_usd"]) == ("middleware", pytest.approx(4.5e-6))
    assert (call["content"], call["messages"]) == ("missing", [None])


def test_what_its_sender_left_unmasked_is_masked(collector, app):
    record = record_of(app=app)
    body = b'{"role": "user", "content": "%b"}' % KEY.encode()
    record.contents.append(Content(content_hash(body), "message", body))
    record.call.message_hashes, record.call.user = (content_hash(body),), KEY
    call = delivered(collector, record)
    assert (call["content"], call["masked"]) == ("kept", True)
    assert KEY not in str(call)


def test_the_collectors_own_settings_apply(collector):
    bodies = question(model="my-deployment"), chat_reply(model="gpt-4.1-mini-2025-04-14")
    record = record_of(*bodies, app="azure")
    assert record.call.model_check != "match"
    assert delivered(collector, record)["model_check"] == "match"
    assert delivered(collector, record_of(app="private"))["content"] == "not_kept"

    delivered(collector, record_of(after_a_tool("SOLD OUT"), app="ruled"))
    collector.derive()
    assert collector.metric("tool_results_total", app="ruled", result="error") == 1


@pytest.mark.parametrize("spoil", [lambda data: data[:100], lambda data: "text", lambda data: 7])
def test_a_damaged_record_is_rejected(collector, spoil):
    [(name, data)] = record_attributes(record_of()).items()
    response = post(collector, encode(request(span({name: spoil(data)}))))
    rejected = ExportTraceServiceResponse.FromString(response.data).partial_success
    assert (rejected.rejected_spans, "damaged" in rejected.error_message) == (1, True)
