"""Takes a record that the middleware made, in a process that knows none of our settings."""

from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw

from modeltap import frames
from modeltap.call import Call, Content, Record, rename_content
from modeltap.config import AppConfig, Config
from modeltap.dialects import DECODE_ERRORS, find_route
from modeltap.dialects.routes import DIALECTS
from modeltap.models.check import check_model
from modeltap.privacy.masking import mask_json, mask_text
from modeltap.reading import read_content
from modeltap.recording.headers import label
from modeltap.recording.pieces import clean, content_hash
from modeltap.turns import ToolAnswer, describe_message
from modeltap_collector.otlp.span import BadSpan, check_place

_encode = msgspec.json.Encoder().encode
_decode_call = msgspec.json.Decoder(Call).decode
_check_json = msgspec.json.Decoder(Raw).decode


def take_record(encoded: Any, config: Config) -> Record:
    """Anybody can send one, so its rank, cost, hashes and masking are not taken on trust."""
    try:
        record = frames.decode_record(encoded)
        as_json = _encode(record.call)
        if (masked := mask_json(as_json)) is not as_json:
            record.call = _decode_call(masked)
    except (*DECODE_ERRORS, TypeError):
        raise BadSpan("modeltap.record is damaged, or was cut by a limit on attributes") from None
    call = record.call
    if call.started_at.tzinfo is None or not call.duration_seconds >= 0:
        raise BadSpan("modeltap.record has no valid times")
    start = call.started_at.timestamp() * 1e9
    end = start + call.duration_seconds * 1e9
    check_place(call.trace_id, call.span_id, call.parent_span_id, start, end)
    if call.dialect not in DIALECTS and (call.dialect or call.content_kept):
        raise BadSpan("modeltap.record is of an API that this collector does not know: upgrade it")
    call.source, call.cost_usd, call.app = "middleware", None, label(call.app) or "default"
    app = config.app(call.app)
    record.contents = [sound for each in record.contents if (sound := _sound(each, call))]
    for score in record.scores:
        score.name, score.reason = label(score.name), score.reason and mask_text(score.reason)
    if app.models:
        _check_model(call, app)
    if app.tools and call.turn.tool_results and call.content_kept:
        _judge_tool_results(record, app)
    if not call.content_kept:
        record.contents = []
    return record


def _sound(content: Content, call: Call) -> Content | None:
    """The content as it may be stored. What is left out shows as missing."""
    try:
        if content_hash(content.body) != content.hash:
            return None
        _check_json(content.body)
        body, masked = clean(content.body, content.kind, ())
    except DECODE_ERRORS:
        return None
    if body == content.body:
        return content
    old, new = content.hash, content_hash(body)
    call.masked |= masked
    rename_content(call, lambda each: new if each == old else each)
    return Content(new, content.kind, body)


def _check_model(call: Call, app: AppConfig) -> None:
    try:
        route = find_route(call.method, urlsplit(call.upstream_url + call.path).path)
    except ValueError:
        route = None
    call.model_check, call.fallback = check_model(
        call.requested_model,
        call.served_model,
        deployment=route.deployment if route else None,
        azure=call.provider.startswith("azure"),
        allowed=app.models,
        provider_fell_back=call.fallback,
    )


def _judge_tool_results(record: Record, app: AppConfig) -> None:
    """By the app's own rules. A record always holds the messages that its call added."""
    call = record.call
    by_hash = {content.hash: content for content in record.contents}
    answers: list[ToolAnswer] = []
    for message_hash in reversed(call.message_hashes):
        content = by_hash.get(message_hash)
        message = content and read_content(call, "message", content.body)
        if not message or message.role == "assistant":
            break
        answers[:0] = describe_message(message, app.tools).answers
    if len(answers) == len(call.turn.tool_results):
        call.turn.tool_results = tuple(
            ToolAnswer(old.id, old.name, new.is_error_of(old.name)) if old.name else new
            for old, new in zip(call.turn.tool_results, answers, strict=True)
        )
