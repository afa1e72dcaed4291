"""A call as the attributes of a span."""

import functools
from urllib.parse import urlsplit

import msgspec

from modeltap.call import CallFields, Record
from modeltap.otel import names

Attributes = dict[str, str | bool | int | float | bytes | tuple[str, ...]]

# The fields of a call that are an attribute as they are.
_FIELDS = {
    "provider": names.PROVIDER,
    "requested_model": names.REQUEST_MODEL,
    "previous_response_id": names.PREVIOUS_RESPONSE_ID,
    "served_model": names.RESPONSE_MODEL,
    "response_id": names.RESPONSE_ID,
    "request_id": names.REQUEST_ID,
    "first_token_seconds": names.FIRST_CHUNK,
    "input_tokens": names.INPUT_TOKENS,
    "output_tokens": names.OUTPUT_TOKENS,
    "cache_read_tokens": names.CACHE_READ_TOKENS,
    "cache_write_tokens": names.CACHE_WRITE_TOKENS,
    "reasoning_tokens": names.REASONING_TOKENS,
    "status": names.HTTP_STATUS,
    "error_type": names.ERROR_TYPE,
    "app": names.APP,
    "environment": names.ENVIRONMENT,
    "release": names.SERVICE_VERSION,
    "user": names.USER,
    "category": names.CATEGORY,
    "caller_conversation_id": names.CONVERSATION,
    "caller_task_id": names.TASK,
    "caller_prompt_version": names.PROMPT_VERSION,
    "outcome": names.OUTCOME,
    "model_check": names.MODEL_CHECK,
    "refusal": names.REFUSAL,
    "cost_usd": names.COST,
}
_INTEGER_SETTINGS = ("max_tokens", "seed")
_REAL_SETTINGS = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")
_encode = msgspec.msgpack.Encoder().encode


def span_name(call: CallFields) -> str:
    if call.operation == "side":
        return call.method
    return f"{call.operation} {call.requested_model}" if call.requested_model else call.operation


def record_attributes(record: Record) -> Attributes:
    """All of a record, for a span that goes to modeltap. The span's own ids and times are unused.

    Later records of its recorder lean on its content, so a lost span calls for a new recorder.
    """
    return {names.RECORD: _encode(record)}


def call_attributes(call: CallFields) -> Attributes:
    """The conventions' attributes, with no content, for any tracing backend."""
    attributes: Attributes = {
        name: value
        for field, name in _FIELDS.items()
        if (value := getattr(call, field)) is not None and value != ""
    }
    attributes.update(_server(call.upstream_url))
    if call.operation == "side":
        return {name: value for name, value in attributes.items() if not name.startswith("gen_ai")}
    attributes[names.OPERATION] = call.operation
    if call.stream:
        attributes[names.REQUEST_STREAM] = True
    if call.finish_reason:
        attributes[names.FINISH_REASONS] = (call.finish_reason,)
    if call.tags:
        attributes[names.TAGS] = call.tags
    for setting, text in call.parameters.items():
        if setting in _INTEGER_SETTINGS and text.isdecimal() and len(text) < 19:
            attributes[names.REQUEST_PREFIX + setting] = int(text)
        elif setting in _REAL_SETTINGS and text[-1].isdecimal():
            attributes[names.REQUEST_PREFIX + setting] = float(text)
    return attributes


@functools.lru_cache(maxsize=64)
def _server(url: str) -> Attributes:
    parts = urlsplit(url)
    if not parts.hostname:
        return {}
    port = parts.port or (80 if parts.scheme == "http" else 443)
    return {names.SERVER_ADDRESS: parts.hostname, names.SERVER_PORT: port}
