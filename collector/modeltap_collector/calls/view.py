"""A call as the API shows it."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from modeltap.call import CONTENT_EXPIRED, CallFields, hashes_of
from modeltap.reading import read_content
from modeltap.scores import Score
from modeltap_collector.calls.contents import load_contents
from modeltap_collector.store import Store

# "reply" gives the text and tool calls without the request.
Detail = Literal["full", "reply", "none"]
NULL = Raw(b"null")
# An agent's calls each repeat the history, so an answer could grow with its square.
MAX_ANSWER_BYTES = 64 << 20


class ToolCallView(Struct):
    id: str | None
    name: str
    arguments: Any = None


class CallView(CallFields, kw_only=True, omit_defaults=False, gc=True):
    received_at: datetime
    preview: str = ""
    # "omitted": stored, but not in this answer. "missing": some of it is gone from the store.
    content: Literal["kept", "not_kept", "expired", "omitted", "missing"] = "omitted"
    text: str | None = None
    tool_calls: list[ToolCallView] = msgspec.field(default_factory=list)
    # The provider's own JSON. A piece that is gone is null.
    messages: Raw = NULL
    system: Raw = NULL
    tools: Raw = NULL
    options: Raw = NULL
    reply: Raw = NULL

    task_id: str | None = None
    conversation_id: str | None = None
    retry: bool = False
    prompt_version: str | None = None
    scores: list[Score] = msgspec.field(default_factory=list)


COLUMNS = ", ".join(
    (
        *CallFields.__struct_fields__,
        "received_at",
        "preview",
        "arrayMap(t -> map('id', nullIf(t.id, ''), 'name', t.name), turn.tool_calls) AS tool_calls",
    )
)


def add_content(store: Store, calls: Sequence[CallView], detail: Detail) -> None:
    """Fill in the content of `calls`; requests in the order given, while there is room."""
    kept = [call for call in calls if call.content_kept]
    for call in calls:
        if not call.content_kept:
            call.content = "expired" if CONTENT_EXPIRED in call.gaps else "not_kept"
    if detail == "none":
        return
    room = MAX_ANSWER_BYTES if detail == "full" else 0
    bodies: dict[str, str] = {}

    def still_wanted(call: CallFields) -> set[str]:
        return set(hashes_of(call) if room > 0 else [call.reply_hash]) - bodies.keys()

    # Fetched in slices, so that what will not fit is not read either.
    for start in range(0, len(kept), 100):
        some = kept[start : start + 100]
        bodies |= load_contents(store, some, still_wanted)
        for call in some:
            _add_reply(call, bodies)
            if room > 0:
                room -= _add_request(call, bodies)


def _add_reply(call: CallView, bodies: Mapping[str, str]) -> None:
    body = bodies.get(call.reply_hash)
    if body is not None:
        call.reply = Raw(body)
        if message := read_content(call, "reply", body):
            call.text = message.text
            call.tool_calls = [ToolCallView(t.id, t.name, t.arguments) for t in message.tool_calls]
    elif call.reply_hash:
        call.content = "missing"


def _add_request(call: CallView, bodies: Mapping[str, str]) -> int:
    pieces = [bodies.get(message, "null") for message in call.message_hashes]
    call.messages = Raw(f"[{','.join(pieces)}]")
    call.system, call.tools, call.options = (
        Raw(bodies.get(piece, "null"))
        for piece in (call.system_hash, call.tools_hash, call.options_hash)
    )
    call.content = "kept" if all(piece in bodies for piece in hashes_of(call)) else "missing"
    return sum(map(len, (call.messages, call.system, call.tools, call.options)))
