"""Reassembling a Gemini stream, each of whose events is a small reply."""

from modeltap.dialects.base import Json
from modeltap.dialects.gemini_arguments import join_arguments
from modeltap.dialects.shapes import as_index, as_object, objects, without
from modeltap.dialects.streams import EventDecoder, Framing, child_object, extend_list, in_order

_TEXT_FIELDS = frozenset({"text", "thought"})


def unwrap(body: Json) -> Json:
    """Code Assist wraps each reply, and each event."""
    return as_object(body.get("response")) or body


class GeminiStream(EventDecoder):
    def __init__(self, framing: Framing) -> None:
        super().__init__(framing)
        self._fields: Json = {}
        self._candidates: dict[int, Json] = {}
        self._parts: dict[int, list[Json]] = {}
        self._unfinished: set[int] = set()

    def _take_event(self, event: Json) -> None:
        event = unwrap(event)
        self._note_model(event.get("modelVersion"))
        for key, value in event.items():
            if key == "usageMetadata":  # cumulative
                child_object(self._fields, key).update(as_object(value))
            elif value and key != "candidates":
                self._fields[key] = value
        for candidate in objects(event.get("candidates")):
            self._take_candidate(candidate)
        # The stream has no last event: it closes once each candidate has its reason.
        all_stopped = bool(self._candidates) and not self._unfinished
        blocked = as_object(self._fields.get("promptFeedback")).get("blockReason")
        self.finished = all_stopped or bool(blocked or self._error)

    def _take_candidate(self, update: Json) -> None:
        index = as_index(update.get("index"))
        if index not in self._candidates:
            self._candidates[index], self._parts[index] = {}, []
            self._unfinished.add(index)
        candidate = self._candidates[index]
        for key, value in update.items():
            if key == "content":
                for part in objects(as_object(value).get("parts")):
                    self._take_part(self._parts[index], part)
            elif key == "citationMetadata":
                for field, citations in as_object(value).items():
                    extend_list(child_object(candidate, key), field, objects(citations))
            elif value or key not in candidate:
                candidate[key] = value
        if update.get("finishReason"):
            self._unfinished.discard(index)

    def _take_part(self, parts: list[Json], part: Json) -> None:
        open_call = as_object(parts[-1].get("functionCall")) if parts else {}
        if open_call.get("willContinue") and "functionCall" in part:
            call = as_object(part["functionCall"])
            extend_list(open_call, "partialArgs", objects(call.get("partialArgs")))
            open_call["willContinue"] = call.get("willContinue")
            parts[-1].update(without(part, "functionCall"))
        elif not _is_plain_text(part):
            # A part with a signature must go back as it came, so it is never merged.
            parts.append(part)
        elif not part["text"]:
            return
        elif parts and _is_plain_text(last := parts[-1]) and _is_thought(last) == _is_thought(part):
            self._texts.add(last, "text", part["text"])
        else:
            parts.append(part)
        self.has_output = True

    def _assemble(self) -> Json:
        for index, candidate in self._candidates.items():
            for part in self._parts[index]:
                call = as_object(part.get("functionCall"))
                call.pop("willContinue", None)
                if partial_arguments := objects(call.pop("partialArgs", None)):
                    call["args"] = join_arguments(partial_arguments)
            candidate["content"] = {"role": "model", "parts": self._parts[index]}
        return self._fields | {"candidates": in_order(self._candidates)}


def _is_plain_text(part: Json) -> bool:
    return type(part.get("text")) is str and _TEXT_FIELDS.issuperset(part)


def _is_thought(part: Json) -> bool:
    return bool(part.get("thought"))
