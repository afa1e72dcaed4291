"""Reads the two bodies of an exchange through its dialect."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from modeltap.checks import Prompt, Subject, subject_of
from modeltap.compression import Inflater, TooLarge, inflate
from modeltap.dialects import (
    DECODE_ERRORS,
    Dialect,
    Json,
    Options,
    RequestParts,
    StreamDecoder,
    decode_json,
    refuse_crowded,
    repair_json,
    split_request,
)
from modeltap.models.check import Verdict, check_model
from modeltap.recording.body import MAX_BODY, Body
from modeltap.recording.exchange import Exchange, Target, utf8


class ReplyBody(Struct):
    value: Json
    raw: bytes | None = None  # the bytes as they came, where they are this very JSON
    finished: bool = True  # False: a stream without its normal end
    first_output_at: float | None = None
    capped: bool = False
    has_junk: bool = False


def whole_body(body: Body, headers: Mapping[str, str]) -> bytes:
    if body.tail is not None:
        raise TooLarge("the body is past the limit")
    return inflate(body.joined(), headers.get("content-encoding", ""), MAX_BODY)


def request_parts(exchange: Exchange, dialect: Dialect) -> RequestParts:
    """Raises one of `DECODE_ERRORS`, as all here do."""
    return split_repairing(dialect, whole_body(exchange.request, exchange.request_headers))


def split_repairing(dialect: Dialect, data: bytes) -> RequestParts:
    try:
        return split_request(dialect, data)
    except TooLarge:
        raise
    except DECODE_ERRORS:
        return split_request(dialect, repair_json(data))


def reply_body(exchange: Exchange, dialect: Dialect) -> ReplyBody:
    headers = exchange.response_headers
    if decoder := dialect.stream_decoder(headers.get("content-type", "")):
        return _reassemble(exchange.reply, headers.get("content-encoding", ""), decoder)
    raw = whole_body(exchange.reply, headers)
    refuse_crowded(raw)
    try:
        value = msgspec.json.decode(raw)
    except DECODE_ERRORS:
        value = decode_json(raw := repair_json(raw))
    if not isinstance(value, dict):
        raise ValueError("the reply is not a JSON object")
    return ReplyBody(value, raw)


def _reassemble(body: Body, encoding: str, decoder: StreamDecoder) -> ReplyBody:
    feed = Inflater(encoding, MAX_BODY).feed if encoding else bytes
    first_output_at, capped = None, body.tail is not None
    try:
        for position, chunk in enumerate(body.chunks):
            decoder.feed(feed(chunk))
            if decoder.has_output:
                first_output_at = body.times[position]
                decoder.feed(feed(b"".join(body.chunks[position + 1 :])))
                break
    except TooLarge:
        capped = True
    if body.tail and not encoding:
        decoder.feed(b"\n\n" + b"".join(body.tail))
    value = decoder.body()
    return ReplyBody(value, None, decoder.finished, first_output_at, capped, decoder.has_junk)


def subject(exchange: Exchange, dialect: Dialect, reply: Json) -> Subject:
    """The exchange as checks see it."""

    def prompt() -> Prompt:
        parts = request_parts(exchange, dialect)
        system, tools = (part and decode_json(part) for part in (parts.system, parts.tools))
        history = (decode_json(bytes(item)) for item in parts.history)
        return Prompt.read(dialect, system, history, tools)

    allowed_ids = exchange.request_headers.get("x-modeltap-allowed-ids")
    return subject_of(dialect, reply, prompt, allowed_ids and utf8(allowed_ids))


def requested_model(target: Target, options: Options) -> str | None:
    return (target.route and target.route.model) or options.model


def model_verdict(
    target: Target,
    options: Options,
    allowed: Mapping[str, tuple[str, ...]],
    served: str | None,
    fell_back: bool = False,
) -> Verdict:
    assert target.route is not None
    return check_model(
        requested_model(target, options),
        served,
        deployment=target.route.deployment,
        azure=target.provider.startswith("azure"),
        allowed=allowed,
        fallbacks=target.route.fallbacks or options.fallbacks,
        provider_fell_back=fell_back,
    )
