"""Lays calls out as one conversation: each thing once, and tool results beside their calls."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import msgspec
from msgspec import Raw

from modeltap.call import ContentKind
from modeltap.messages import Message, Part, Reasoning, Role, Text, ToolCall, ToolResult
from modeltap_cli.showing.found import FoundCall

_Keyed = tuple[Role, list[tuple[bytes, Part]]]


@dataclass
class Item:
    part: Part
    results: list[ToolResult] = field(default_factory=list)  # of a tool call


@dataclass
class Speech:
    role: Role
    items: list[Item]


@dataclass
class Step:
    """What one call adds to the conversation."""

    call: FoundCall
    repeated: int = 0  # messages that an earlier step shows
    missing: int = 0  # messages that are gone from the store
    request: list[Speech] = field(default_factory=list)
    reply: Speech | None = None


class Transcript:
    def __init__(self) -> None:
        self._read: dict[tuple[str, str, str], _Keyed | None] = {}
        self._shown: Counter[bytes] = Counter()
        self._waiting: defaultdict[str, list[Item]] = defaultdict(list)

    def add(self, call: FoundCall) -> Step:
        step = Step(call)
        if call.content == "omitted":
            return step  # a later call's history tells this part, in its right order
        # Clients rewrite history as they go, so a part is old by how often it has been shown,
        # wherever it stands. A second "yes" is then still new.
        occurrences: Counter[bytes] = Counter()
        is_stateful = call.previous_response_id is not None
        for kind, content_hash, piece in _pieces(call):
            keyed = self._keyed(call, kind, content_hash, piece)
            if keyed is None:
                step.missing += 1
                continue
            role, parts = keyed
            new = []
            for key, part in parts:
                occurrences[key] += 1
                if occurrences[key] > self._shown[key] or (is_stateful and kind == "message"):
                    self._shown[key] = max(self._shown[key], occurrences[key])
                    new.append(part)
            step.repeated += bool(parts) and not new
            if items := self._items(new):
                step.request.append(Speech(role, items))
        if reply := call.read("reply", call.reply):
            for key, _ in _with_keys(reply):
                occurrences[key] += 1
                self._shown[key] = max(self._shown[key], occurrences[key])
            step.reply = Speech("assistant", self._items(reply.parts))
        return step

    def _keyed(
        self, call: FoundCall, kind: ContentKind, content_hash: str, piece: Raw
    ) -> _Keyed | None:
        name = (call.dialect, kind, content_hash)
        if self._read.get(name) is None:
            message = call.read(kind, piece)
            self._read[name] = (message.role, _with_keys(message)) if message else None
        return self._read[name]

    def _items(self, parts: list[Part]) -> list[Item]:
        """A result joins the call that waits for it, and stands alone only without one."""
        items = []
        fresh: set[str] = set()
        for part in parts:
            if isinstance(part, ToolResult) and (waiting := self._waiting[_address(part)]):
                (waiting[0] if part.running else waiting.pop(0)).results.append(part)
                continue
            items.append(Item(part))
            if isinstance(part, ToolCall):
                # An older call of this id or name went unanswered, as when a call is retried.
                if (address := _address(part)) not in fresh:
                    fresh.add(address)
                    self._waiting[address].clear()
                self._waiting[address].append(items[-1])
        return items


def _pieces(call: FoundCall) -> list[tuple[ContentKind, str, Raw]]:
    pieces: list[tuple[ContentKind, str, Raw]] = []
    if call.system_hash:
        pieces.append(("system", call.system_hash, call.system))
    messages = zip(call.message_hashes, call.messages or (), strict=False)
    return pieces + [("message", content_hash, piece) for content_hash, piece in messages]


def _address(part: ToolCall | ToolResult) -> str:
    return part.id or f"name {part.name}"


def _with_keys(message: Message) -> list[tuple[bytes, Part]]:
    return [
        (msgspec.json.encode((message.role, _essence(part)), order="deterministic"), part)
        for part in message.parts
        if not isinstance(part, Text) or part.content.strip()
    ]


def _essence(part: Part) -> object:
    """What stays the same when a client sends a reply back as history."""
    if isinstance(part, Text | Reasoning):
        return type(part).__name__, part.content.strip()
    if isinstance(part, ToolCall):
        return part.name, part.id or part.arguments
    return part
