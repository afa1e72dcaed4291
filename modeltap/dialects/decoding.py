"""Decoding JSON that a strict parser refuses but providers and their clients accept."""

import re
from typing import Any

import msgspec

# What msgspec raises for bad syntax, bad UTF-8 and deep nesting.
DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)

# An escaped backslash and a whole pair are matched too, so that neither is taken for a lone half.
_ESCAPES = re.compile(
    rb"\\(?:\\|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    rb"|(u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_decode = msgspec.json.Decoder().decode


def repair_json(data: bytes) -> bytes:
    """Replace invalid UTF-8 and lone surrogate escapes with U+FFFD, and drop a byte order mark."""
    valid = data.decode("utf-8-sig", "replace").encode()
    return _ESCAPES.sub(lambda match: rb"\ufffd" if match[1] else match[0], valid)


def decode_json(data: bytes | str) -> Any:
    """Decode, repairing if need be. Raises one of `DECODE_ERRORS`."""
    try:
        return _decode(data)
    except (msgspec.DecodeError, ValueError):
        raw = data.encode(errors="replace") if isinstance(data, str) else data
        return _decode(repair_json(raw))


def decode_or_none(data: bytes | str) -> Any:
    try:
        return decode_json(data)
    except DECODE_ERRORS:
        return None
