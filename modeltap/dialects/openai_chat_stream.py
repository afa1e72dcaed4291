"""Reassembling a Chat Completions or Completions stream."""

from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct

from modeltap.dialects.base import Json
from modeltap.dialects.decoding import DECODE_ERRORS
from modeltap.dialects.shapes import (
    as_index,
    as_name,
    as_object,
    as_text,
    objects,
    update_reported,
    without,
)
from modeltap.dialects.streams import (
    EventDecoder,
    Framing,
    GrowingTexts,
    child_object,
    extend_list,
    in_order,
)


class _PlainFunction(Struct, forbid_unknown_fields=True, gc=False):
    arguments: str
    name: None = None


class _PlainCall(Struct, forbid_unknown_fields=True, gc=False):
    index: int
    function: _PlainFunction
    id: None = None
    type: str | None = None


class _PlainDelta(Struct, forbid_unknown_fields=True, gc=False):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: tuple[_PlainCall] | None = None
    role: str | None = None
    channel: str | None = None
    refusal: None = None


class _PlainChoice(Struct, gc=False):
    delta: _PlainDelta
    index: int = 0
    finish_reason: None = None
    error: None = None


class _PlainChunk(Struct, gc=False):
    """A chunk that only adds text, as most do. These decode several times faster than dicts."""

    choices: tuple[_PlainChoice]
    model: str | None = None
    usage: None = None
    error: None = None


_decode_plain = msgspec.json.Decoder(_PlainChunk).decode
# Other strings, such as a role or an id, are repeated whole.
_GROWING_FIELDS = frozenset(
    {"reasoning", "reasoning_content", "refusal"}
    | {"arguments", "input", "data", "transcript", "text", "summary"}
)


class _Choice:
    def __init__(self, index: int, texts: GrowingTexts) -> None:
        self.fields: Json = {"index": index, "finish_reason": None}
        self.content: list[str | Json] = []
        self._texts = texts
        self._message: Json = {"role": "assistant"}
        self._calls: list[Json] = []
        self._call_at: dict[int, Json] = {}
        self._call_named: dict[tuple[int, str | None], Json] = {}
        self._details: list[Json] = []

    def take_plain(self, delta: _PlainDelta) -> bool:
        """Do as `take` would, unless the delta opens a tool call; say whether it was done."""
        if delta.tool_calls:
            (update,) = delta.tool_calls
            if (call := self._call_at.get(update.index)) is None:
                return False
            self._texts.add(child_object(call, "function"), "arguments", update.function.arguments)
        if delta.content is not None:
            self.content.append(delta.content)
        if delta.reasoning is not None:
            self._texts.add(self._message, "reasoning", delta.reasoning)
        if delta.reasoning_content is not None:
            self._texts.add(self._message, "reasoning_content", delta.reasoning_content)
        return True

    def take(self, choice: Json) -> None:
        self._texts.add(self.fields, "text", choice.get("text"))
        update_reported(
            self.fields, without(choice, "index", "delta", "message", "text", "logprobs")
        )
        # A server that ignores `stream` sends the whole message as its one event.
        for key, value in as_object(choice.get("delta", choice.get("message"))).items():
            if value is None or key in ("role", "channel"):
                continue
            if key == "content":
                self.content += [value] if type(value) is str else objects(value)
            elif key == "tool_calls":
                for position, call in enumerate(objects(value)):
                    self._take_call(position, call)
            elif key == "reasoning_details":
                for detail in objects(value):
                    self._take_detail(detail)
            elif type(value) is dict:
                self._merge(child_object(self._message, key), value)
            elif type(value) is list:
                extend_list(self._message, key, value)
            else:
                self._merge(self._message, {key: value})

    def _take_call(self, position: int, delta: Json) -> None:
        index = as_index(delta.get("index"), position)
        call_id = as_name(delta.get("id"))
        # Some servers give every call index 0, so that only their ids tell them apart.
        call = self._call_named.get((index, call_id)) or self._call_at.get(index)
        if call is None or _starts_another(call, delta):
            call = {"id": "", "type": "function"}
            self._calls.append(call)
        self._call_at[index] = call
        if call_id:
            self._call_named[index, call_id] = call
        for key, value in delta.items():
            if type(value) is dict:
                self._merge(child_object(call, key), value)
            elif value and key != "index":
                call[key] = value

    def _take_detail(self, detail: Json) -> None:
        """OpenRouter's reasoning blocks, which the next request must return with signatures."""
        last = self._details[-1] if self._details else {}
        kind = detail.get("type")
        continues = kind in ("reasoning.text", "reasoning.summary") and kind == last.get("type")
        if not continues or as_index(detail.get("index")) != as_index(last.get("index")):
            self._details.append(last := {})
        self._merge(last, detail)

    def _merge(self, target: Json, delta: Json) -> None:
        for key, value in delta.items():
            if key in _GROWING_FIELDS and type(value) is str:
                self._texts.add(target, key, value)
            elif (value is not None and value != "") or key not in target:
                target[key] = value

    def assemble(self) -> Json:
        if "text" in self.fields and not self.content and not self._calls:
            return self.fields
        message = self._message | {"content": _join_content(self.content)}
        if self._calls:
            message["tool_calls"] = self._calls
        if self._details:
            message["reasoning_details"] = self._details
        return self.fields | {"message": message}


class ChatStream(EventDecoder):
    def __init__(self, framing: Framing) -> None:
        super().__init__(framing)
        self._fields: Json = {}
        self._choices: dict[int, _Choice] = {}
        self._unfinished: set[int] = set()
        self._done = False

    def _take_payloads(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            try:
                chunk = _decode_plain(payload)
            except DECODE_ERRORS:
                self._take_payload(payload)
                continue
            (update,) = chunk.choices
            choice = self._choices.get(update.index)
            is_routine = self.has_output and (chunk.model == self.served_model or not chunk.model)
            if not (is_routine and choice and choice.take_plain(update.delta)):
                self._take_payload(payload)

    def _take_payload(self, payload: bytes) -> None:
        if len(payload) < 16 and payload.strip() == b"[DONE]":
            self.finished = self._done = True
        else:
            super()._take_payload(payload)

    def _take_event(self, event: Json) -> None:
        self._note_model(event.get("model"))
        for key, value in event.items():
            # Azure's filter chunks have empty ids and a zero time.
            if value and key not in ("choices", "obfuscation", "error"):
                if key in ("usage", "x_groq"):
                    update_reported(child_object(self._fields, key), as_object(value))
                else:
                    self._fields[key] = value
        for choice in objects(event.get("choices")):
            self._take_choice(choice)
        # Some compatible servers close after the last finish reason, without [DONE].
        all_stopped = bool(self._choices) and not self._unfinished
        self.finished = self._done or all_stopped or bool(self._error)

    def _take_choice(self, choice: Json) -> None:
        index = as_index(choice.get("index"))
        if index not in self._choices:
            self._choices[index] = _Choice(index, self._texts)
            self._unfinished.add(index)
        self._choices[index].take(choice)
        if as_name(choice.get("finish_reason")):
            self._unfinished.discard(index)
        if error := choice.get("error"):
            self._fail(error)
        if not self.has_output:
            delta = without(
                as_object(choice.get("delta", choice.get("message"))), "role", "channel"
            )
            self.has_output = bool(choice.get("text")) or any(delta.values())

    def _assemble(self) -> Json:
        if self._fields.get("object") == "chat.completion.chunk":
            self._fields["object"] = "chat.completion"
        choices = {index: choice.assemble() for index, choice in self._choices.items()}
        return self._fields | {"choices": in_order(choices)}


def _starts_another(call: Json, delta: Json) -> bool:
    old_id, new_id = as_name(call["id"]), as_name(delta.get("id"))
    if old_id or new_id:
        return bool(old_id and new_id and old_id != new_id)
    # Gemini sends whole calls with neither index nor id.
    return "index" not in delta and bool(as_object(delta.get("function")).get("name"))


def _join_content(pieces: list[Any]) -> str | list[Json] | None:
    try:
        return "".join(pieces) if pieces else None
    except TypeError:  # Mistral mixes strings with text and thinking blocks
        pass
    given = [{"type": "text", "text": p} if type(p) is str else p for p in pieces if p]
    blocks: list[Json] = []
    for kind, run in groupby(given, lambda block: as_text(block.get("type"))):
        if kind == "text":
            blocks.append(_text_block(list(run)))
        elif kind == "thinking":
            thoughts = [inner for block in run for inner in _thoughts(block.get("thinking"))]
            blocks.append({"type": "thinking", "thinking": [_text_block(thoughts)]})
        else:
            blocks += run
    return blocks


def _thoughts(thinking: Any) -> list[Json]:
    return [{"text": thinking}] if type(thinking) is str else objects(thinking)


def _text_block(blocks: list[Json]) -> Json:
    return {"type": "text", "text": "".join([as_text(block.get("text")) for block in blocks])}
