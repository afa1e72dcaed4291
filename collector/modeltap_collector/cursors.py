"""A place in a sorted list, and the opaque `next` that leads to the page after it."""

import base64
from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from modeltap_collector.api import ApiError
from modeltap_collector.store import Where


class Place(Struct):
    started_at: datetime
    span_id: str
    rank: float = 0

    def bound(self, where: Where) -> str:
        """The SQL tuple that a row's rank, start and span id are compared with."""
        moment = where.bind(self.started_at, "DateTime64(6)")
        return f"({where.bind(self.rank, 'Float64')}, {moment}, {where.bind(self.span_id)})"


def next_cursor(places: Sequence[Place], limit: int) -> str | None:
    """Give it one place more than a page holds, if there is one."""
    if len(places) <= limit:
        return None
    last = places[limit - 1]
    packed = msgspec.msgpack.encode((last.rank, last.started_at, last.span_id))
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def read_cursor(cursor: str) -> Place:
    try:
        packed = base64.urlsafe_b64decode(cursor + "==")
        rank, started_at, span_id = msgspec.msgpack.decode(packed, type=tuple[float, datetime, str])
    except ValueError:
        raise ApiError(400, "cursor: pass the `next` of an earlier answer, unchanged.") from None
    return Place(started_at, span_id, rank)
