"""What the stream decoders share."""

from abc import abstractmethod
from typing import Any, Protocol

from modeltap.dialects.base import Json, StreamDecoder
from modeltap.dialects.decoding import decode_or_none
from modeltap.dialects.shapes import as_name, as_text


class Framing(Protocol):
    """Cuts bytes into the JSON texts of whole events."""

    @property
    def pending(self) -> int: ...

    def feed(self, data: bytes) -> list[bytes]: ...

    def end(self) -> list[bytes]: ...


class GrowingTexts:
    """String fields that arrive in fragments. Joining them once keeps the work linear."""

    def __init__(self) -> None:
        self._fields: dict[tuple[int, str], tuple[Json, list[str]]] = {}

    def fragments(self, target: Json, key: str) -> list[str]:
        field = self._fields.get((id(target), key))
        if field is None:
            start = target[key] = as_text(target.get(key))
            field = self._fields[id(target), key] = (target, [start])
        return field[1]

    def add(self, target: Json, key: str, fragment: Any) -> None:
        if type(fragment) is str:
            self.fragments(target, key).append(fragment)

    def join(self) -> None:
        for (_, key), (target, fragments) in self._fields.items():
            target[key] = "".join(fragments)


class EventDecoder(StreamDecoder):
    """Passes each JSON event to `take`, skipping those that are torn or junk."""

    def __init__(self, framing: Framing) -> None:
        self._framing = framing
        self._texts = GrowingTexts()
        self._error: Any = None
        self._body: Json | None = None

    @property
    def pending(self) -> int:
        return self._framing.pending

    def feed(self, data: bytes) -> None:
        self._take_payloads(self._framing.feed(data))

    def body(self) -> Json:
        if self._body is None:
            self._take_payloads(self._framing.end())
            self._texts.join()
            self._body = self._assemble()
            if self._error:
                self._body["error"] = self._error
        return self._body

    def take(self, event: Json) -> None:
        """Take one decoded event."""
        if error := event.get("error"):
            self._fail(error)
        self._take_event(event)

    def _take_payloads(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            self._take_payload(payload)

    def _take_payload(self, payload: bytes) -> None:
        event = decode_or_none(payload)
        if type(event) is dict:
            self.take(event)
        elif payload.strip() not in (b"", b"[DONE]"):
            self.has_junk = True

    def _fail(self, error: Any) -> None:
        self._error = self._error or error
        self.finished = True

    def _note_model(self, model: Any) -> None:
        self.served_model = as_name(model) or self.served_model

    @abstractmethod
    def _take_event(self, event: Json) -> None: ...

    @abstractmethod
    def _assemble(self) -> Json: ...


def in_order(by_index: dict[int, Json]) -> list[Json]:
    """Indexes are keys, never positions, so that a huge one allocates nothing."""
    return [by_index[index] for index in sorted(by_index)]


def extend_list(target: Json, key: str, items: list[Any]) -> None:
    if type(target.get(key)) is not list:
        target[key] = []
    target[key].extend(items)


def child_object(target: Json, key: str) -> Json:
    """The object under `key`, made if there is none."""
    child = target.get(key)
    if type(child) is not dict:
        child = target[key] = {}
    return child
