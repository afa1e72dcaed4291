"""Splits a long request without parsing the history that earlier requests already had.

Each known message leads to those that have followed it. Comparing a request's bytes with them is
many times quicker than scanning the JSON for where each message ends.
"""

import functools
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Generic, TypeVar

from msgspec import Raw

from modeltap.dialects import DECODE_ERRORS, Dialect, RequestParts, split_request
from modeltap.dialects.request_parts import MAX_MESSAGES

LEAST_BYTES = 16 << 10  # a shorter request is parsed as quickly
_MOST_BRANCHES = 64  # a shared system prompt leads to every conversation
_COMMA = re.compile(rb"[ \t\r\n]*,[ \t\r\n]*").match
# Takes the known messages' place, to prove that they stood at the start of the history.
_STAND_IN = b'"%b"' % secrets.token_hex().encode()

Known = TypeVar("Known")


class Trails(Generic[Known]):
    def __init__(self) -> None:
        self._after: defaultdict[Known | None, dict[Known, Raw]] = defaultdict(dict)

    def learn(self, last: Known | None, steps: Iterable[tuple[Raw, Known]]) -> None:
        """These messages followed `last`, or began a history."""
        for message, known in steps:
            branches = self._after[last]
            branches[last := known] = message
            if len(branches) > _MOST_BRANCHES:
                del branches[next(iter(branches))]

    def clear(self) -> None:
        self._after.clear()

    def split(self, dialect: Dialect, body: bytes) -> tuple[RequestParts, list[Known]] | None:
        """What `split_request` gives, and what is known of its first messages. None: no trail."""
        if not (opening := _list_named(dialect.history_field).search(body)):
            return None
        start = opening.end()
        messages, trail, end = self._follow(body, start)
        with suppress(*DECODE_ERRORS):
            if trail:
                parts = split_request(dialect, body[:start] + _STAND_IN + body[end:])
                if parts.history and bytes(parts.history[0]) == _STAND_IN:
                    parts.history[:1] = messages
                    return (parts, trail) if len(parts.history) <= MAX_MESSAGES else None
        return None

    def _follow(self, body: bytes, position: int) -> tuple[list[Raw], list[Known], int]:
        messages: list[Raw] = []
        trail: list[Known] = []
        known, end = None, position
        while len(trail) <= MAX_MESSAGES and (branches := self._after.get(known)):
            for known, message in reversed(branches.items()):  # noqa: B007
                if body.startswith(message, position):
                    break
            else:
                break
            messages.append(message)
            trail.append(known)
            end = position + len(message)
            if not (comma := _COMMA(body, end)):
                break
            position = comma.end()
        return messages, trail, end


@functools.cache
def _list_named(field: str) -> re.Pattern[bytes]:
    return re.compile(rb'"%b"\s*:\s*\[\s*' % field.encode())
