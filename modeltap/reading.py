"""Reads stored content back into the provider-neutral view."""

from typing import Any

from modeltap.call import CallFields, ContentKind
from modeltap.dialects import DECODE_ERRORS, decode_json, dialect_named
from modeltap.messages import Message


def read_value(call: CallFields, kind: ContentKind, value: Any) -> Message | None:
    """A message, system prompt or reply of `call`. Other content is no message."""
    if kind == "message":
        return dialect_named(call.dialect).read_message(value)
    if kind == "system":
        return dialect_named(call.dialect).read_system(value)
    is_answer = call.outcome == "rejected" or (call.status or 200) < 400
    if kind == "reply" and is_answer and isinstance(value, dict):
        return dialect_named(call.dialect).read_reply(value, call.response_headers).message
    return None


def read_content(call: CallFields, kind: ContentKind, body: bytes | str) -> Message | None:
    if kind in ("tools", "options"):
        return None
    return read_value(call, kind, decode_json(body if isinstance(body, bytes) else body.encode()))


def stored_message(call: CallFields, kind: ContentKind, body: bytes | str | None) -> Message | None:
    """None also where the content is gone, or cannot be read."""
    try:
        return read_content(call, kind, body) if body else None
    except (*DECODE_ERRORS, LookupError):
        return None
