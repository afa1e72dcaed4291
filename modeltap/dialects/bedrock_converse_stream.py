"""Reassembling a ConverseStream reply."""

from modeltap.dialects.base import Json
from modeltap.dialects.parts import streamed_arguments
from modeltap.dialects.shapes import as_index, as_name, as_object, objects, without
from modeltap.dialects.streams import EventDecoder, Framing, child_object, extend_list, in_order


def routed_model(body: Json) -> str | None:
    """Converse names a model only where a prompt router chose it."""
    router = as_object(as_object(body.get("trace")).get("promptRouter"))
    return as_name(router.get("invokedModelId"))


class ConverseStream(EventDecoder):
    def __init__(self, framing: Framing) -> None:
        super().__init__(framing)
        self._fields: Json = {}
        self._blocks: dict[int, Json] = {}

    def _take_event(self, event: Json) -> None:
        for kind, value in event.items():
            fields = as_object(value)
            if kind == "contentBlockDelta":
                self._take_delta(self._block(fields), as_object(fields.get("delta")))
            elif kind == "contentBlockStart":
                self._block(fields).update(as_object(fields.get("start")))
            elif kind in ("messageStop", "metadata"):
                self._fields |= without(fields, "p")  # "p" is padding
                self._note_model(routed_model(fields))
                self.finished = self.finished or kind == "messageStop"

    def _block(self, event: Json) -> Json:
        self.has_output = True
        return self._blocks.setdefault(as_index(event.get("contentBlockIndex")), {})

    def _take_delta(self, block: Json, delta: Json) -> None:
        for kind, value in delta.items():
            if kind == "text":
                self._texts.add(block, "text", value)
            elif kind == "toolUse":
                self._texts.add(child_object(block, kind), "input", as_object(value).get("input"))
            elif kind == "toolResult":
                extend_list(child_object(block, kind), "content", objects(value))
            elif kind == "citation":
                extend_list(child_object(block, "citationsContent"), "citations", [value])
            elif kind == "reasoningContent":
                reasoning = child_object(block, kind)
                for field, fragment in as_object(value).items():
                    if field == "redactedContent":
                        self._texts.add(reasoning, field, fragment)
                    else:
                        self._texts.add(child_object(reasoning, "reasoningText"), field, fragment)
            else:
                child_object(block, kind).update(as_object(value))

    def _assemble(self) -> Json:
        content = []
        for block in in_order(self._blocks):
            if call := as_object(block.get("toolUse")):
                arguments = call.get("input", "")
                call["input"] = (
                    streamed_arguments(arguments) if type(arguments) is str else arguments
                )
            if "citationsContent" in block and block.get("text"):
                child_object(block, "citationsContent")["content"] = [{"text": block.pop("text")}]
            # A block holds one thing, and Bedrock refuses empty text in a request.
            content += [{kind: value} for kind, value in block.items() if value]
        return self._fields | {"output": {"message": {"role": "assistant", "content": content}}}
