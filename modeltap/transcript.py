"""Lays calls out as one conversation: each thing once, and tool results beside their calls."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from modeltap.call import CallFields, ContentKind
from modeltap.dialects import DECODE_ERRORS
from modeltap.messages import Message, Other, Part, Reasoning, Role, Text, ToolCall, ToolResult
from modeltap.reading import read_content


class Place(NamedTuple):
    """Where a part is stored."""

    span_id: str
    hash: str
    position: int


@dataclass
class Item:
    part: Part
    place: Place
    results: list["Item"] = field(default_factory=list)  # of a tool call


@dataclass
class Speech:
    role: Role
    items: list[Item]


@dataclass
class Step:
    """What one call adds to the conversation."""

    repeated: int = 0  # messages that an earlier step shows
    missing: int = 0  # messages that are gone from the store
    request: list[Speech] = field(default_factory=list)
    reply: Speech | None = None
    whole_reply: Message | None = None  # with its blank parts


class _Keyed(NamedTuple):
    message: Message
    keys: dict[int, bytes]  # by position, for the parts that are not blank


def read_stored(call: CallFields, kind: ContentKind, body: bytes | str) -> Message | None:
    """None for what is no message, such as an error's body."""
    try:
        return read_content(call, kind, body)
    except (*DECODE_ERRORS, LookupError):
        text = body if isinstance(body, str) else body.decode(errors="replace")
        return Message("assistant" if kind == "reply" else "user", [Other("unreadable", text)])


class Transcript:
    """`body_of` gives the JSON stored under a hash, or None where it is gone."""

    def __init__(self, body_of: Callable[[str], bytes | str | None]) -> None:
        self._body_of = body_of
        self._read: dict[tuple[str, ContentKind, str], _Keyed | None] = {}
        # Clients rewrite history as they go, so a part is old by how often it has been shown,
        # wherever it stands. A second "yes" is then still new.
        self._shown: Counter[bytes] = Counter()
        self._waiting: defaultdict[str, list[Item]] = defaultdict(list)
        # The last request. What the next one repeats of it is not gone through again.
        self._hashes: list[str] = []
        self._messages: list[_Keyed | None] = []
        self._occurrences: Counter[bytes] = Counter()

    def add(self, call: CallFields) -> Step:
        hashes = [*filter(None, [call.system_hash]), *call.message_hashes]
        is_stateful = call.previous_response_id is not None
        same = 0 if is_stateful else _common_length(hashes, self._hashes)
        self._keep_only(same)
        step = Step(missing=self._messages.count(None))
        step.repeated = same - step.missing
        for content_hash in hashes[same:]:
            is_system = bool(call.system_hash) and not self._messages
            keyed = self._keyed(call, "system" if is_system else "message", content_hash)
            self._messages.append(keyed)
            if keyed is None:
                step.missing += 1
                continue
            new = self._count(keyed)
            shown = list(keyed.keys) if is_stateful and not is_system else new
            step.repeated += not shown
            if items := self._items(call, content_hash, keyed.message, shown):
                step.request.append(Speech(keyed.message.role, items))
        self._hashes = hashes
        if reply := self._keyed(call, "reply", call.reply_hash):
            self._count(reply)
            self._occurrences.subtract(reply.keys.values())
            items = self._items(call, call.reply_hash, reply.message, list(reply.keys))
            step.reply, step.whole_reply = Speech("assistant", items), reply.message
        return step

    def _keep_only(self, length: int) -> None:
        for keyed in filter(None, self._messages[length:]):
            self._occurrences.subtract(keyed.keys.values())
        del self._messages[length:]

    def _count(self, keyed: _Keyed) -> list[int]:
        """Gives the positions of the parts that are new."""
        new = []
        for position, key in keyed.keys.items():
            self._occurrences[key] += 1
            if self._occurrences[key] > self._shown[key]:
                self._shown[key] = self._occurrences[key]
                new.append(position)
        return new

    def _keyed(self, call: CallFields, kind: ContentKind, content_hash: str) -> _Keyed | None:
        name = (call.dialect, kind, content_hash)
        if self._read.get(name) is None and (body := self._body_of(content_hash)) is not None:
            message = read_stored(call, kind, body)
            self._read[name] = _Keyed(message, _keys(message)) if message else None
        return self._read.get(name)

    def _items(
        self, call: CallFields, content_hash: str, message: Message, positions: list[int]
    ) -> list[Item]:
        """A result joins the call that waits for it, and stands alone only without one."""
        items = []
        fresh: set[str] = set()
        for position in positions:
            part = message.parts[position]
            item = Item(part, Place(call.span_id, content_hash, position))
            if isinstance(part, ToolResult) and (waiting := self._waiting[_address(part)]):
                (waiting[0] if part.running else waiting.pop(0)).results.append(item)
                continue
            items.append(item)
            if isinstance(part, ToolCall):
                # An older call of this id or name went unanswered, as when a call is retried.
                if (address := _address(part)) not in fresh:
                    fresh.add(address)
                    self._waiting[address].clear()
                self._waiting[address].append(item)
        return items


def _common_length(one: list[str], other: list[str]) -> int:
    length = min(len(one), len(other))
    near = max(length - 8, 0)  # clients mostly rewrite only the last few messages
    start = near if one[:near] == other[:near] else 0
    return next((n for n in range(start, length) if one[n] != other[n]), length)


def _address(part: ToolCall | ToolResult) -> str:
    return part.id or f"name {part.name}"


def _keys(message: Message) -> dict[int, bytes]:
    return {
        position: msgspec.json.encode((message.role, _essence(part)), order="deterministic")
        for position, part in enumerate(message.parts)
        if not isinstance(part, Text) or part.content.strip()
    }


def _essence(part: Part) -> object:
    """What stays the same when a client sends a reply back as history."""
    if isinstance(part, Text | Reasoning):
        return type(part).__name__, part.content.strip()
    if isinstance(part, ToolCall):
        return part.name, part.id or part.arguments
    return part
