"""The answer of /api/lookup, as far as `show` reads it."""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct

from modeltap.call import CallFields, ContentKind
from modeltap.messages import Message
from modeltap.scores import Score
from modeltap.transcript import read_stored

_NULL = Raw(b"null")


class FoundCall(CallFields, kw_only=True, gc=True):
    content: str
    # Left as bytes, because an agent's calls repeat them and each is read only once.
    messages: list[Raw] | None = None
    system: Raw = _NULL
    tools: Raw = _NULL
    reply: Raw = _NULL
    task_id: str | None = None
    conversation_id: str | None = None
    retry: bool = False
    prompt_version: str | None = None
    scores: list[Score] = []

    @property
    def model(self) -> str:
        return self.served_model or self.requested_model or f"{self.method} {self.path}"

    def read(self, kind: ContentKind, piece: Raw) -> Message | None:
        """None where the piece is absent or is no message, such as an error's body."""
        return None if piece == _NULL else read_stored(self, kind, bytes(piece))


class FoundSpan(Struct):
    span_id: str
    parent_span_id: str
    name: str
    started_at: datetime
    duration_seconds: float | None
    status: str = "unset"
    attributes: dict[str, Any] = {}


class Found(Struct):
    calls: list[FoundCall]
    spans: list[FoundSpan]

    def bodies(self) -> dict[str, bytes]:
        """The content that came with the calls, by hash."""
        pieces: dict[str, Raw] = {}
        for call in self.calls:
            messages = zip(call.message_hashes, call.messages or (), strict=False)
            others = (call.system_hash, call.system), (call.reply_hash, call.reply)
            pieces |= {name: raw for name, raw in (*messages, *others) if raw != _NULL}
        return {name: bytes(raw) for name, raw in pieces.items()}
