"""Reading providers' errors, and writing our own in their shapes."""

import html
import re
import string
from typing import Any

import msgspec

from modeltap.dialects.base import Reply, Route, common_error
from modeltap.dialects.decoding import decode_or_none
from modeltap.dialects.shapes import as_name, as_object, first_object

MAX_MESSAGE_LENGTH = 2000
_MAX_PAGE_BYTES = 16_384
_KEY_CHARACTERS = string.ascii_letters + string.digits + "-_.+/="
_TYPE_FIELDS = ("type", "status", "code", "__type")
_MESSAGE_FIELDS = ("message", "Message", "detail", "msg", "error_description", "title")
# The type is kept even where an app keeps no text, so it must not be a sentence.
_TYPE = re.compile(r"[\w.:/-]{1,80}", re.ASCII)
_TITLE = re.compile(r"<title[^<>]*>([^<]+)", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]*>")


def read_error(body: bytes) -> tuple[str | None, str | None]:
    """The type and message of any provider's error body, or of a gateway's error page."""
    kind, message = describe_error(decode_or_none(body))
    return kind, message or _page_text(body)


def describe_error(value: Any) -> tuple[str | None, str | None]:
    """The type and message of a decoded error, with or without its `error` wrapper."""
    if isinstance(value, str):
        return None, _shorten(value)
    # Gemini wraps the error in an array on its streaming paths.
    outer = as_object(value) or first_object(value)
    inner = outer.get("error") or outer.get("detail")
    kind, message = None, as_name(inner)
    for fields in (as_object(inner) or first_object(inner), outer):
        kind = kind or next(filter(None, (_error_type(fields.get(f)) for f in _TYPE_FIELDS)), None)
        for field in _MESSAGE_FIELDS:
            message = message or as_name(fields.get(field))
    return kind, _shorten(message or "")


def note_error(reply: Reply, error: Any) -> Reply:
    """Mark a reply as failed by the error, if any, that came under a successful status."""
    if error:
        reply.outcome = "error"
        reply.error_type, reply.error_message = describe_error(error)
    return reply


def error_event(body: bytes, kind: str | None = None) -> bytes:
    """One JSON shape for the errors that a stream's framing marks as such."""
    if kind is None and as_object(decode_or_none(body)).get("error"):
        return body
    own_kind, message = read_error(body)
    return msgspec.json.encode({"error": {"type": kind or own_kind, "message": message}})


def error_response(
    route: Route | None, status: int, code: str, message: str
) -> tuple[dict[str, str], bytes]:
    """The headers and body of an error of our own, in the calling provider's shape."""
    headers = {"content-type": "application/json"}
    if route is None:
        # AWS's clients look for the message at the top level.
        body = common_error(code, message) | {"message": message}
    else:
        body = route.dialect.error_body(status, code, message)
        headers |= route.dialect.error_headers(code)
    return headers, msgspec.json.encode(body)


def _error_type(value: Any) -> str | None:
    if type(value) is int and 0 <= value < 10**9:
        return str(value)
    if isinstance(value, str) and value != "error":
        name = value.rpartition("#")[2]  # AWS puts a namespace first
        return name if _TYPE.fullmatch(name) else None
    return None


def _page_text(body: bytes) -> str | None:
    text = body[:_MAX_PAGE_BYTES].decode(errors="replace").strip()
    if text.startswith("<"):
        title = _TITLE.search(text)
        text = html.unescape(title[1] if title else _TAG.sub(" ", text))
    return _shorten(" ".join(text.split()))


def _shorten(message: str) -> str | None:
    if len(message) <= MAX_MESSAGE_LENGTH:
        return message or None
    # Cut before a word: masking would not recognise half a key.
    return message[: MAX_MESSAGE_LENGTH - 1].rstrip(_KEY_CHARACTERS) + "…"
