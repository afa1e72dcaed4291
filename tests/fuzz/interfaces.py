"""What reaches the proxy and the collector besides a provider's bodies."""

import posixpath
import re
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote

import msgspec
from pydantic import ValidationError

from modeltap import frames
from modeltap.config import Config
from modeltap.otel import names
from modeltap.recording import Recorder, target_of
from modeltap_collector.api import ApiError
from modeltap_collector.calls.filters import CallFilter, own_conditions
from modeltap_collector.cursors import Place, next_cursor, read_cursor
from modeltap_collector.otlp.context import span_row
from modeltap_collector.otlp.json_body import json_span, read_json
from modeltap_collector.otlp.observed import Observer
from modeltap_collector.otlp.protobuf_body import protobuf_span, read_protobuf
from modeltap_collector.otlp.span import BadBody, BadSpan, TooMany
from modeltap_collector.otlp.supplied import take_record
from modeltap_collector.otlp.vocabulary import facts_of, role_of
from modeltap_collector.store import Where
from modeltap_collector.store.binding import bind
from modeltap_proxy import wire
from modeltap_proxy.addressing import Refusal, read_address
from tests.fuzz.providers import CALLS
from tests.fuzz.target import pick, target
from tests.otlp import spans
from tests.support.collector import exchange
from tests.support.replies import question

_CONFIG = Config()
_RECORDS = [Recorder(_CONFIG).record(exchange(question("a" * 700 * n))) for n in range(4)]
_FRAMES = [frames.frame(record) for record in _RECORDS]
_STRAY = frames.frame(Recorder(_CONFIG).record(exchange()))


@target([(n, seed) for n in range(5) for seed in (_STRAY, _STRAY[:12], _STRAY[:300], bytes(20))])
def spool(data, variant, size):
    """Whatever lies between frames costs none of them, wherever the shipper's batches end."""
    at, offset, shipped = variant % 5, 0, []
    with tempfile.TemporaryFile(buffering=0) as file:
        end = file.write(b"".join([*_FRAMES[:at], data, *_FRAMES[at:]]))
        while batch := frames.read_batch(file.fileno(), offset, end, size * 20, is_sealed=True):
            offset += len(batch)
            shipped += [bytes(payload) for payload, is_whole in frames.payloads(batch) if is_whole]
    sound = [frame[frames.PREFIX_SIZE :] for frame in _FRAMES]
    assert offset == end
    assert [payload for payload in shipped if payload in sound] == sound


@target(
    [
        *(f"/openai{call.path}" for call in CALLS),
        "/app/my%20shop/openai/v1/./%2e%2E/x;y?key=abcdefgh12345678&api-version=1#z",
        "/openai/openai/deployments/prod/chat/completions?api-version=2025",
    ]
)
def addresses(data, *_):
    """A path that is let through cannot climb out of its upstream's."""
    try:
        app, _, rest = read_address(data.decode(errors="surrogateescape"), {"openai": None})
    except Refusal:
        return
    path = unquote(rest.partition("?")[0]).replace("\\", "/")
    assert f"{posixpath.normpath(f'/base{path}')}/".startswith("/base/")
    found = target_of("openai", "http://127.0.0.1:9/base", "POST", rest)
    msgspec.json.encode([app, found.path, found.provider, found.route and found.route.model])


@target(
    [
        "Authorization:Basic dXNlcjpwYXNzd29yZDEyMw==\nX-Modeltap-Tags:a, b\nX-Modeltap-User:é",
        f"traceparent:00-{'a' * 32}-{'b' * 16}-01\nx-stainless-retry-count:2\nuser-agent:x/1",
        "Connection:close, X-Hop, content-length\nX-Hop:1\nContent-Length:3\nx-modeltap-token:t",
        "content-encoding:gzip, br\nx-modeltap-allowed-ids:a,b\nx-modeltap-content:none",
        "retry-after:3\nx-ratelimit-limit-tokens:100\nopenai-model:gpt-4o\ncontent-type:text/html",
    ]
)
def headers(data, *_):
    """None of ours is forwarded, and any of them, either way, leaves the call recorded."""
    raw = [tuple(line.partition(b":")[::2]) for line in data.replace(b"\r", b"").split(b"\n")]
    given = {
        name.decode("latin-1").lower(): value.decode(errors="surrogateescape")
        for name, value in raw
    }
    forwarded = wire.end_to_end(raw, given).lower()
    assert not re.search(rb"^(x-modeltap-|connection:|transfer-encoding:)", forwarded, re.MULTILINE)
    assert "content-length" not in given or b"content-length:" in forwarded
    call = Recorder(_CONFIG).record(exchange(headers=given, reply_headers=given)).call
    assert re.fullmatch("[0-9a-f]{48}", call.trace_id + call.span_id)
    msgspec.json.encode(call)


def _otlp_seeds():
    ids = {"traceId": "a" * 32, "spanId": "b" * 16, "at": 1.7e9}
    flattened = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Hello",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "weather",
        "llm.invocation_parameters": '{"max_tokens": 5}',
        "llm.token_count.prompt": 3,
    }
    events = [("gen_ai.user.message", {"content": "Hi"}), ("exception", {"exception.type": "E"})]
    made = [
        spans.chat(spans.dialogue(), **ids),
        spans.chat({"gen_ai.prompt.0.content": "Hi", "gen_ai.completion.0.content": "Ho"}, **ids),
        spans.chat(events=events, status={"code": 2, "message": "No."}, **ids),
        spans.span(flattened, **ids),
        spans.span({"gen_ai.operation.name": "execute_tool", "a": {"b": [1.5, b"c"]}}, **ids),
        spans.span({names.RECORD: msgspec.msgpack.encode(_RECORDS[0])}, **ids),
    ]
    return [
        (variant, spans.encode(spans.request(span), kind))
        for span in made
        for variant, kind in enumerate((spans.JSON, spans.PROTOBUF))
    ]


@target(_otlp_seeds())
def otlp(data, variant, _):
    """A span is refused for a declared reason, or becomes something that can be stored."""
    read, decode = pick(((read_json, json_span), (read_protobuf, protobuf_span)), variant)
    try:
        encoded = read(data)
    except (BadBody, TooMany):
        return
    for each in encoded:
        with suppress(BadSpan, RecursionError):
            msgspec.json.encode(_stored_form(decode(*each)))


def _stored_form(span):
    if names.RECORD in span.attributes:
        return take_record(span.attributes[names.RECORD], _CONFIG)
    facts = facts_of(span.attributes) | {"app": "shop"}
    if (role := role_of(facts)) in (None, "tool"):
        return span_row(span, "shop", None, keeps_text=True)
    return Observer(_CONFIG).record(span, facts, role, "shop")


_PLACE = Place(datetime(2026, 1, 2, tzinfo=UTC), "b" * 16, 1.5)


@target([next_cursor([_PLACE] * 2, 1)])
def cursors(data, *_):
    with suppress(ApiError):
        place = read_cursor(data.decode(errors="replace"))
        bind("{at:DateTime64(6)}", {"at": place.started_at})
        assert repr(read_cursor(next_cursor([place] * 2, 1))) == repr(place)


@target(
    [
        "app=INJECT'&user=INJECT\\&tag=INJECT&model=INJECT&parameter=INJECT=1&tool_set=INJECT",
        'q=INJECT "two words" 東京 café&since=30m&until=2026-01-02T03:04:05%2B01:00',
        "min_input_tokens=5&stream=true&outcome=error&received_since=0001-01-01&min_score=0.5",
    ]
)
def filters(data, *_):
    """A filter is refused, or its values reach the query as parameters alone."""
    try:
        wanted = CallFilter.model_validate(dict(parse_qsl(data.decode(errors="replace"))))
    except (ValidationError, ApiError):
        return
    own_conditions(wanted, where := Where())
    assert "inject" not in str(where).lower()
    bind(str(where), where.parameters)
