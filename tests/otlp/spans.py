"""Builds OTLP requests, in either encoding."""

import base64
import json
import secrets
import time

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.console import http
from tests.support.replies import question

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_ID_FIELDS = ("traceId", "spanId", "parentSpanId")


def any_value(value):
    if isinstance(value, list | tuple):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if type(value) is int:
        return {"intValue": str(value)}
    kinds = {bool: "boolValue", float: "doubleValue", str: "stringValue"}
    return {} if value is None else {kinds[type(value)]: value}


def pairs(values):
    return [{"key": name, "value": any_value(value)} for name, value in values.items()]


def span(attributes=None, *, name="work", parent=None, at=None, seconds=1.0, events=(), **fields):
    """`events` are pairs of a name and attributes; `fields` are OTLP's own."""
    start = round((time.time() - seconds if at is None else at) * 1e6) * 1000
    return {
        "traceId": parent["traceId"] if parent else secrets.token_hex(16),
        "spanId": secrets.token_hex(8),
        "parentSpanId": parent["spanId"] if parent else "",
        "name": name,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + round(seconds * 1e9)),
        "attributes": pairs(attributes or {}),
        "events": [
            {"name": event, "timeUnixNano": str(start), "attributes": pairs(values)}
            for event, values in events
        ],
    } | fields


def chat(attributes=None, **options):
    """A call under the current conventions. An attribute given as None is left out."""
    usual = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.response.model": "gpt-4o-mini-2024-07-18",
        "gen_ai.response.id": f"chatcmpl-{secrets.token_hex(14)}",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
    } | (attributes or {})
    given = {name: value for name, value in usual.items() if value is not None}
    return span(given, name="chat gpt-4o-mini", kind=3, **options)


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def dialogue(question="Hello", answer="Hi there."):
    return {
        "gen_ai.input.messages": json.dumps([said("user", question)]),
        "gen_ai.output.messages": json.dumps([said("assistant", answer)]),
    }


def traceparent(parent):
    return f"00-{parent['traceId']}-{parent['spanId']}-01"


def request(*spans, app="shop", scope="tests", resource=None):
    attributes = pairs({"service.name": app} | (resource or {}))
    scoped = [{"scope": {"name": scope, "version": "1"}, "spans": list(spans)}]
    return {"resourceSpans": [{"resource": {"attributes": attributes}, "scopeSpans": scoped}]}


def encode(value, kind=PROTOBUF):
    if kind == JSON:
        return json.dumps(value).encode()

    def base64_ids(fields):
        ids = fields.keys() & _ID_FIELDS
        return fields | {
            name: base64.b64encode(bytes.fromhex(fields[name])).decode() for name in ids
        }

    value = json.loads(json.dumps(value), object_hook=base64_ids)
    return json_format.ParseDict(value, ExportTraceServiceRequest()).SerializeToString()


def post(console, body, kind=PROTOBUF, **headers):
    url = f"{console.console_url}/v1/traces"
    return http("POST", url, body=body, headers={"Content-Type": kind} | headers)


def send(console, *spans, kind=PROTOBUF, **options):
    """Sends spans that must all be accepted."""
    response = post(console, encode(request(*spans, **options), kind), kind)
    assert (response.status, response.data) == (200, b"{}" if kind == JSON else b"")


def call_from(console, one, **options):
    send(console, one, **options)
    [call] = console.lookup(one["spanId"])["calls"]
    return call


def after_a_tool(result, text="Hello"):
    """A request to OpenAI Chat that brings the result of the tool `stock`."""
    asked = [{"id": "c1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}]
    body = question(text)
    body["messages"] += [
        {"role": "assistant", "tool_calls": asked},
        {"role": "tool", "tool_call_id": "c1", "content": result},
    ]
    return body
