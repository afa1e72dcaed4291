"""The answer of /api/lookup, as far as `show` reads it."""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct

from modeltap.call import CallFields, ContentKind
from modeltap.dialects import DECODE_ERRORS
from modeltap.messages import Message, Other
from modeltap.reading import read_content
from modeltap.scores import Score

_NULL = b"null"


class FoundCall(CallFields, kw_only=True, gc=True):
    content: str
    # Left as bytes, because an agent's calls repeat them and each is read only once.
    messages: list[Raw] | None = None
    system: Raw = Raw(_NULL)
    tools: Raw = Raw(_NULL)
    reply: Raw = Raw(_NULL)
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
        if (body := bytes(piece)) == _NULL:
            return None
        try:
            return read_content(self, kind, body)
        except (*DECODE_ERRORS, LookupError):
            unread = Other("unreadable", body.decode(errors="replace"))
            return Message("assistant" if kind == "reply" else "user", [unread])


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
