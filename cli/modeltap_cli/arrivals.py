"""Follows calls by their arrival in the store, since a long stream starts before newer calls."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from modeltap.client import Client
from modeltap_cli.showing.listing import Call

# A slow insert can become visible after a later one, so this much is always read again.
_OVERLAP = timedelta(seconds=30)
_FIRST_PAGE, _PAGE = 20, 1000


class Arrivals:
    def __init__(self, client: Client, wanted: Mapping[str, Any], content: str) -> None:
        self._client = client
        self._wanted = {**wanted, "sort": "arrival", "content": content}
        self._since: datetime | None = None
        self._seen: dict[str, datetime] = {}

    def start(self, count: int) -> list[Call]:
        """The last `count` calls to arrive, oldest first. `poll` gives every later one."""
        newest = self._page(limit=max(count, 1))["calls"]
        if not newest:
            return []
        # One batch shares an arrival time, so the cut may fall inside it.
        self._since = _arrival(newest[-1])
        known = {call["span_id"] for call in newest}
        arrived = self.poll()
        later = [
            c for c in arrived if c["span_id"] not in known and _arrival(c) > _arrival(newest[0])
        ]
        return [*reversed(newest[:count]), *later]

    def poll(self) -> list[Call]:
        """Calls not given before, oldest first. If it raises, the next poll gives them."""
        page = self._page(limit=_FIRST_PAGE)
        unseen = page["total"] - len(self._seen)
        # Only the first page tells how far the store had got before the paging began.
        reached = _arrival(page["calls"][0]) if page["calls"] else None
        new: dict[str, Call] = {}
        while True:
            new |= {c["span_id"]: c for c in page["calls"] if c["span_id"] not in self._seen}
            if not page["next"]:
                break
            if len(new) >= unseen and page["calls"][-1]["span_id"] in self._seen:
                break
            page = self._page(limit=min(2 * len(page["calls"]) + 200, _PAGE), cursor=page["next"])
        self._seen |= {span_id: _arrival(call) for span_id, call in new.items()}
        if reached and (self._since is None or reached - _OVERLAP > self._since):
            self._since = since = reached - _OVERLAP
            self._seen = {span_id: at for span_id, at in self._seen.items() if at >= since}
        return list(reversed(new.values()))

    def _page(self, **paging: Any) -> Any:
        since = self._since and self._since.isoformat()
        return self._client.get("/api/calls", self._wanted | paging | {"received_since": since})


def _arrival(call: Call) -> datetime:
    return datetime.fromisoformat(call["received_at"])
