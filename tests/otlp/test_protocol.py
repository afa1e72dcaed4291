"""POST /v1/traces: encodings, answers and limits."""

import gzip
import json
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from modeltap_collector.otlp.json_body import json_span, read_json
from modeltap_collector.otlp.protobuf_body import protobuf_span, read_protobuf
from modeltap_collector.otlp.span import BadBody, BadSpan
from modeltap_collector.store import StoreUnavailable
from tests.otlp.spans import JSON, PROTOBUF, chat, dialogue, encode, post, request, send, span

both_encodings = pytest.mark.parametrize("kind", [PROTOBUF, JSON])
GZIP = {"Content-Encoding": "gzip"}


def message_of(response):
    if response.headers["Content-Type"] == JSON:
        return response.json()["message"]
    return Status.FromString(response.data).message


def wrapped(field, payload):
    """One length-delimited protobuf field."""
    size, head = len(payload), [field << 3 | 2]
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + payload


@both_encodings
def test_a_gzipped_request_is_stored_before_it_is_answered(collector, kind):
    one = chat(dialogue())
    response = post(collector, gzip.compress(encode(request(one), kind)), kind, **GZIP)
    assert (response.status, response.headers["Content-Type"]) == (200, kind)
    [call] = collector.get(f"/api/lookup/{one['traceId']}")["calls"]
    assert (call["span_id"], call["text"]) == (one["spanId"], "Hi there.")


@pytest.mark.parametrize(("kind", "body"), [(PROTOBUF, b""), (JSON, b"{}"), (JSON, b"")])
def test_an_empty_request_succeeds(collector, kind, body):
    assert post(collector, body, kind).status == 200


def test_json_as_the_specification_allows_it(collector):
    one = chat(futureField={"a": 1}, status={"code": "STATUS_CODE_OK"}, links=None)
    one["traceId"], one["kind"] = one["traceId"].upper(), "SPAN_KIND_CLIENT"
    one["startTimeUnixNano"] = int(one["startTimeUnixNano"])
    one["attributes"] += [
        {"key": "gen_ai.usage.output_tokens", "value": {"intValue": 7}},
        {"key": "ratio", "value": {"doubleValue": "NaN"}},
        {"key": "cut", "value": {"stringValue": "half \ud83d"}},
    ]
    body = encode(request(one), JSON)
    assert post(collector, body, f"{JSON}; charset=utf-8").data == b"{}"
    [call] = collector.lookup(one["traceId"].lower())["calls"]
    assert call["output_tokens"] == 7


@both_encodings
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"traceId": "ab" * 24}, "trace id"),
        ({"spanId": "0" * 16}, "span id"),
        ({"startTimeUnixNano": "1798880000000"}, "nanoseconds"),
        ({"endTimeUnixNano": "0"}, "end time"),
    ],
)
def test_a_bad_span_costs_only_itself(collector, kind, fault, reason):
    good = chat()
    response = post(collector, encode(request(chat(**fault), good), kind), kind)
    assert response.status == 200
    if kind == JSON:
        partial = response.json()["partialSuccess"]
        rejected, message = int(partial["rejectedSpans"]), partial["errorMessage"]
    else:
        partial = ExportTraceServiceResponse.FromString(response.data).partial_success
        rejected, message = partial.rejected_spans, partial.error_message
    assert rejected == 1
    assert reason in message
    assert collector.lookup(good["spanId"])["calls"]


@pytest.mark.parametrize(
    ("kind", "body", "headers", "status", "words"),
    [
        (PROTOBUF, b"not protobuf", {}, 400, "protobuf"),
        (PROTOBUF, encode(request(chat()))[:-9], {}, 400, "protobuf"),
        (PROTOBUF, b"plain", GZIP, 400, "inflated"),
        (JSON, b'{"resourceSpans": 1}', {}, 400, "resourceSpans"),
        (JSON, b'{"resource_spans": [{}]}', {}, 400, "lowerCamelCase"),
        (JSON, b'{"resourceSpans": [{"scope_spans": [{}]}]}', {}, 400, "lowerCamelCase"),
        (JSON, b"\xff\xfe", {}, 400, "JSON"),
        (JSON, b'{"x":' + b"[" * 100_000, {}, 400, "nested"),
        ("text/plain", b"{}", {}, 415, "application/x-protobuf"),
    ],
    ids=range(9),
)
def test_a_bad_request_gets_a_status(collector, kind, body, headers, status, words):
    response = post(collector, body, kind, **headers)
    assert response.status == status
    assert words in message_of(response)


def test_a_gzip_stream_that_was_cut_is_not_half_taken(collector):
    body = gzip.compress(encode(request(span()))) + gzip.compress(encode(request(span())))[:10]
    assert post(collector, body, **GZIP).status == 400


def test_a_deeply_nested_attribute_is_rejected(collector):
    value = b""
    for _ in range(2000):
        value = wrapped(5, wrapped(1, value))
    body = wrapped(1, wrapped(2, wrapped(2, wrapped(9, wrapped(2, value)))))
    answer = ExportTraceServiceResponse.FromString(post(collector, body).data)
    assert "nested" in answer.partial_success.error_message


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (PROTOBUF, lambda: gzip.compress(bytes(1 << 20)) * 2000),
        (PROTOBUF, lambda: gzip.compress(wrapped(1, wrapped(2, b"\x12\x00" * 300_000)), 1)),
        (PROTOBUF, lambda: gzip.compress(wrapped(1, wrapped(2, wrapped(2, b"J\0" * 9**8))), 1)),
        (JSON, lambda: gzip.compress(b'{"resourceSpans":[' + b"{}," * 9**7 + b"{}]}", 1)),
    ],
    ids=["two gigabytes", "many spans", "many attributes", "many resources"],
)
def test_a_small_body_cannot_take_much_memory(collector, kind, make):
    body = make()
    tracemalloc.start()
    try:
        response = post(collector, body, kind, **GZIP)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert response.status == 413
    assert "smaller batches" in message_of(response)
    assert peak < 200 << 20


@both_encodings
def test_the_sender_is_told_to_retry_while_the_store_is_down(collector, monkeypatch, kind):
    def unreachable(*arguments):
        raise StoreUnavailable("ClickHouse cannot be reached")

    system = {"gen_ai.system_instructions": f"Be brief in {kind}."}
    one = chat(dialogue() | system)
    with monkeypatch.context() as patch:
        patch.setattr(collector.store, "insert", unreachable)
        response = post(collector, encode(request(one), kind), kind)
    assert (response.status, response.headers["Retry-After"]) == (503, "2")
    assert "store" in message_of(response)

    send(collector, one, kind=kind)
    [call] = collector.lookup(one["spanId"])["calls"]
    assert (call["content"], call["system"]) == ("kept", f"Be brief in {kind}.")


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False, width=16)
    | st.text(max_size=8)
    | st.binary(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)
READERS = {PROTOBUF: (read_protobuf, protobuf_span), JSON: (read_json, json_span)}


@settings(max_examples=60)
@given(st.dictionaries(st.text(max_size=5), VALUES, max_size=4))
def test_both_encodings_give_back_the_values_sent(attributes):
    for kind, (read, decode) in READERS.items():
        [encoded] = read(encode(request(span(attributes)), kind))
        assert repr(decode(*encoded).attributes) == repr(attributes)


@both_encodings
@settings(max_examples=200)
@given(st.integers(0, 900), st.integers(0, 5), st.binary(max_size=4))
def test_damage_is_refused_or_read_and_never_raises_anything_else(kind, position, gone, added):
    whole = encode(request(chat(dialogue(), at=1.7e9, traceId="a" * 32, spanId="b" * 16)), kind)
    read, decode = READERS[kind]
    try:
        spans = [
            decode(*each) for each in read(whole[:position] + added + whole[position + gone :])
        ]
    except (BadBody, BadSpan) as error:
        assert json.dumps(str(error)).isascii()
    else:
        assert all(len(each.trace_id) == 32 for each in spans)


def test_requests_that_wait_share_inserts_and_each_gets_its_own_answer(collector, monkeypatch, app):
    inserts, insert = [], collector.store.insert
    bodies = [encode(request(chat(), *[chat(spanId="")] * (n % 3), app=app)) for n in range(30)]

    def slow_insert(table, rows):
        if table == "calls":
            inserts.append(len(rows))
            time.sleep(0.2)
        insert(table, rows)

    monkeypatch.setattr(collector.store, "insert", slow_insert)
    with ThreadPoolExecutor(30) as pool:
        answers = list(pool.map(lambda body: post(collector, body).data, bodies))
    partial = [ExportTraceServiceResponse.FromString(each).partial_success for each in answers]
    assert [each.rejected_spans for each in partial] == [0, 1, 2] * 10
    assert sum(inserts) == collector.get("/api/calls", app=app)["total"] == 30
    assert max(inserts) > 1
