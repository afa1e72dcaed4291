"""Reassembling a Responses stream.

The last event repeats the whole response. The others matter where it never comes, or comes
without its output, as it does for Codex.
"""

import msgspec
from msgspec import Struct

from modeltap.dialects.base import Json
from modeltap.dialects.decoding import DECODE_ERRORS
from modeltap.dialects.openai_common import header_model
from modeltap.dialects.shapes import as_index, as_object, as_text, objects, without
from modeltap.dialects.streams import EventDecoder, Framing, extend_list, in_order

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
# By event: the item's type, its list of blocks and their type if it has one, the growing field.
_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text", "text"),
    "response.refusal.delta": ("message", "content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text", "text"),
    "response.function_call_arguments.delta": ("function_call", "", "", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "", "", "input"),
}


class _Delta(Struct, gc=False):
    """Nearly every event is one of these, and they decode several times faster than dicts."""

    type: str
    delta: str
    output_index: int = 0
    content_index: int = 0
    summary_index: int = 0


_decode_delta = msgspec.json.Decoder(_Delta).decode


class ResponsesStream(EventDecoder):
    def __init__(self, framing: Framing) -> None:
        super().__init__(framing)
        self._response: Json = {}
        self._items: dict[int, Json] = {}
        self._fragments: dict[tuple[str, int, int], list[str]] = {}
        self._model_is_from_headers = False
        self._next_index = 0

    def _take_payloads(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            try:
                delta = _decode_delta(payload)
            except DECODE_ERRORS:
                self._take_payload(payload)
            else:
                self._take_delta(delta)

    def _take_delta(self, delta: _Delta) -> None:
        key = (delta.type, delta.output_index, delta.content_index + delta.summary_index)
        fragments = self._fragments.get(key)
        if fragments is None:
            self.has_output = True
            if delta.type not in _DELTAS:
                return
            item_type, blocks, block_type, field = _DELTAS[delta.type]
            target = self._items.setdefault(delta.output_index, {"type": item_type})
            if item_type == "message":
                target.setdefault("role", "assistant")
            if blocks:
                block = {"type": block_type}
                extend_list(target, blocks, [block])
                target = block
            fragments = self._fragments[key] = self._texts.fragments(target, field)
        fragments.append(delta.delta)

    def _take_event(self, event: Json) -> None:
        kind = as_text(event.get("type"))
        if kind in _DELTAS:  # its text needed repair, or its indexes are null
            fields = ("output_index", "content_index", "summary_index")
            indexes = [as_index(event.get(field), 0) for field in fields]
            self._take_delta(_Delta(kind, as_text(event.get("delta")), *indexes))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._take_item(event, done=kind.endswith("done"))
        elif kind == "error":
            self._fail(without(event, "type", "sequence_number") or {"type": "error"})
        elif event.get("object") == "response":  # not a stream after all
            self._take_response(event, last=True)
        elif response := as_object(event.get("response")):
            self._take_response(response, last=kind in _LAST_EVENTS)
        self._take_headers(event)

    def _take_item(self, event: Json, done: bool) -> None:
        item = as_object(event.get("item"))
        # Some servers give no index, and send their items one after another.
        self._items[as_index(event.get("output_index"), self._next_index)] = item
        self._next_index += done
        if done or item.get("type") not in ("message", "reasoning"):
            self.has_output = True

    def _take_response(self, response: Json, last: bool) -> None:
        self._response |= without(response, "headers")
        self._take_headers(response)
        if not self._model_is_from_headers:
            self._note_model(response.get("model"))
        if last:
            self.finished = True
            self.has_output = self.has_output or bool(response.get("output"))
        if error := response.get("error"):
            self._fail(error)

    def _take_headers(self, holder: Json) -> None:
        headers = as_object(holder.get("headers"))
        if model := header_model({name.lower(): value for name, value in headers.items()}):
            self.served_model, self._model_is_from_headers = model, True

    def _assemble(self) -> Json:
        if self.served_model:
            self._response["model"] = self.served_model
        output = objects(self._response.get("output")) or in_order(self._items)
        return self._response | {"output": output}
