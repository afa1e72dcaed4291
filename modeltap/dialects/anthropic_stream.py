"""Reassembling a Messages stream."""

import msgspec
from msgspec import Struct

from modeltap.dialects.anthropic_usage import fallback_model
from modeltap.dialects.base import Json
from modeltap.dialects.decoding import DECODE_ERRORS
from modeltap.dialects.parts import streamed_arguments
from modeltap.dialects.shapes import (
    as_index,
    as_object,
    as_text,
    objects,
    update_reported,
    without,
)
from modeltap.dialects.streams import EventDecoder, Framing, child_object, extend_list


class _Fragment(Struct, tag_field="type", gc=False):
    """Its tag is the type of the delta, and `fragment` the text that it adds."""


class _TextDelta(_Fragment, tag="text_delta"):
    fragment: str = msgspec.field(name="text")


class _ThinkingDelta(_Fragment, tag="thinking_delta"):
    fragment: str = msgspec.field(name="thinking")


class _InputDelta(_Fragment, tag="input_json_delta"):
    fragment: str = msgspec.field(name="partial_json")


class _FragmentEvent(Struct, tag="content_block_delta", gc=False):
    """Nearly every event is one of these, and they decode several times faster than dicts."""

    index: int
    delta: _TextDelta | _ThinkingDelta | _InputDelta


_decode_fragment = msgspec.json.Decoder(_FragmentEvent).decode
_GROWING_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}
_FRAGMENT_FIELDS = {_TextDelta: "text", _ThinkingDelta: "thinking", _InputDelta: "partial_json"}


class AnthropicStream(EventDecoder):
    def __init__(self, framing: Framing) -> None:
        super().__init__(framing)
        self._message: Json = {}
        self._blocks: list[Json] = []
        self._open: dict[int, Json] = {}
        self._incomplete: list[Json] = []

    def _take_payloads(self, payloads: list[bytes]) -> None:
        index, kind = -1, None
        fragments: list[str] = []
        for payload in payloads:
            try:
                event = _decode_fragment(payload)
            except DECODE_ERRORS:
                self._take_payload(payload)
                kind = None
                continue
            delta = event.delta
            if type(delta) is not kind or event.index != index:
                index, kind = event.index, type(delta)
                fragments = self._fragments(index, _FRAGMENT_FIELDS[kind])
            fragments.append(delta.fragment)

    def _take_event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._take_delta(as_index(event.get("index")), as_object(event.get("delta")))
        elif kind == "content_block_start":
            self._start_block(as_index(event.get("index")), as_object(event.get("content_block")))
        elif kind == "content_block_stop":
            if event.get("incomplete") is True and self._blocks:
                self._open.pop(as_index(event.get("index")), None)
                self._incomplete = [self._blocks.pop()]
        elif kind == "message_start":
            self._message = as_object(event.get("message"))
            self._note_model(self._message.get("model"))
            if not self._message.get("stop_reason"):  # a placeholder, which a cut would leave
                as_object(self._message.get("usage")).pop("output_tokens", None)
            for index, block in enumerate(objects(self._message.get("content"))):
                self._start_block(index, block)
        elif kind == "message_delta":
            update_reported(self._message, as_object(event.get("delta")))
            update_reported(self._message, without(event, "type", "delta", "usage"))
            # The counts are cumulative: the latest of each wins.
            usage = as_object(event.get("usage"))
            update_reported(child_object(self._message, "usage"), usage)
            self._note_model(fallback_model(None, usage))
        elif kind == "message_stop":
            self.finished = True

    def _start_block(self, index: int, block: Json) -> None:
        self._open[index] = block
        self._blocks.append(block)
        self._incomplete = []
        kind = block.get("type")
        if kind == "fallback":
            self._note_model(fallback_model([block], {}))
        elif kind not in ("text", "thinking") or block.get(kind):
            self.has_output = True

    def _take_delta(self, index: int, delta: Json) -> None:
        if field := _GROWING_FIELDS.get(as_text(delta.get("type"))):
            if type(delta.get(field)) is str:
                self._fragments(index, field).append(delta[field])
            delta = without(delta, field)
        if (block := self._open.get(index)) is None:
            return
        if delta.get("type") == "citations_delta":
            extend_list(block, "citations", [delta.get("citation")])
        else:  # a signature or a compaction, which comes whole
            update_reported(block, without(delta, "type", "estimated_tokens"))

    def _fragments(self, index: int, field: str) -> list[str]:
        if index not in self._open:  # its start was lost
            self._start_block(index, {"type": "tool_use" if field == "partial_json" else field})
        self.has_output = True
        return self._texts.fragments(self._open[index], field)

    def _assemble(self) -> Json:
        for block in self._blocks:
            if arguments := as_text(block.pop("partial_json", None)):
                block["input"] = streamed_arguments(arguments)
        for block in self._incomplete:
            kind = "incomplete_" + as_text(block.get("type"))
            self._message["incomplete_content"] = [without(block, "input") | {"type": kind}]
        if self.served_model:
            self._message["model"] = self.served_model
        return self._message | {"content": self._blocks}
