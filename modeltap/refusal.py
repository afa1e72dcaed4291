"""Tells from a reply's words, with no model call, whether it declines the request."""

import re

_DECLINES = re.compile(
    r"i (?:cannot|can't|won't|will not|am unable to) (?:help|assist|provide|comply|fulfill)"
)


def declines(text: str) -> bool:
    return _DECLINES.search(text[:300].lower().replace("’", "'")) is not None
