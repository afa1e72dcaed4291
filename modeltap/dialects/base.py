"""What every dialect provides. A dialect is synchronous and does no I/O.

Providers send unexpected shapes, so readers skip what they do not understand instead of raising.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from modeltap.call import Charge, Operation, Outcome
from modeltap.messages import Message

Json = dict[str, Any]


class Options(Struct):
    """What a request says besides its history, system prompt and tools."""

    model: str | None = None
    stream: bool = False
    user: str | None = None
    conversation_id: str | None = None
    previous_response_id: str | None = None
    fallbacks: tuple[str, ...] = ()  # models that the caller allows instead; "*" is any
    parameters: dict[str, str] = {}  # JSON of each setting that cannot hold users' text


class Reply(Struct):
    """What a reply says. Token counts are normalised: see `Call`."""

    message: Message  # the first choice
    outcome: Outcome = "unknown"
    finish_reason: str | None = None
    served_model: str | None = None
    fallback: bool = False  # the provider says that it fell back to another model
    response_id: str | None = None
    error_type: str | None = None
    error_message: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    reasoning_tokens: int | None = None
    price_context: dict[str, str] = {}
    charges: tuple[Charge, ...] = ()


class StreamDecoder(ABC):
    """Reassembles a stream. The result is the same however its bytes are split."""

    served_model: str | None = None  # as far as the events so far tell
    has_output: bool = False  # text, reasoning or a tool call has begun; pings do not count
    has_junk: bool = False  # an event could not be read, and was skipped
    finished: bool = False  # the API's normal end, or an error event, has arrived

    @property
    @abstractmethod
    def pending(self) -> int:
        """How many of the last bytes fed belong to an event that is not yet whole."""

    @abstractmethod
    def feed(self, data: bytes) -> None:
        """Take the next bytes of the decompressed body."""

    @abstractmethod
    def body(self) -> Json:
        """End the stream, and give it in the shape of the API's unstreamed reply.

        Read `finished` after this: a last event that lacks its terminator counts only now.
        """


class Dialect(ABC):
    name: str  # stored with each call, to read its content again
    api: str
    operation: Operation
    history_field: str
    system_field: str | None = None
    tools_field: str | None = None
    field_aliases: Mapping[str, tuple[str, ...]] = {}  # other names of the three fields above
    envelope: str | None = None  # the field that holds those three, if not the request itself

    @abstractmethod
    def read_options(self, options: Json) -> Options:
        """Read the request's top-level fields, less the three named above."""

    @abstractmethod
    def read_message(self, item: Any) -> Message:
        """Read one item of the history, or the bare value given in place of a list."""

    @abstractmethod
    def read_system(self, system: Any) -> Message:
        """Read the value of `system_field`."""

    @abstractmethod
    def tool_schemas(self, tools: Any) -> dict[str, Json | None]:
        """The JSON Schema of each tool in the value of `tools_field`, by name."""

    @abstractmethod
    def read_reply(self, body: Json, headers: Mapping[str, str]) -> Reply:
        """Read a reply under status 400, or what a stream decoder made of one.

        Header names are lower-case, and only those of `REPLY_HEADERS` are given.
        """

    @abstractmethod
    def stream_decoder(self, content_type: str) -> StreamDecoder | None:
        """A decoder for a reply of this type, or None where it is one JSON object."""

    @abstractmethod
    def stream_error(self, content_type: str, code: str, message: str) -> bytes:
        """Events that, sent after a whole event, make this API's clients raise."""

    def stored_reply(self, body: Json) -> Json:
        """The reply without bulk that nothing reads again. `body` is left unchanged."""
        return body

    def error_body(self, status: int, code: str, message: str) -> Json:
        """An error of our own, as this API would send it."""
        return common_error(code, message)

    def error_headers(self, code: str) -> dict[str, str]:
        """Headers that this API's clients read beside `error_body`."""
        return {}


def common_error(code: str, message: str) -> Json:
    """An error in the shape that Anthropic's and OpenAI's clients both read."""
    return {"type": "error", "error": {"type": code, "code": code, "message": message}}


class Route(Struct, frozen=True):
    """What a request's method and URL say."""

    dialect: Dialect
    model: str | None = None  # named in the path, as Gemini and Bedrock do
    deployment: str | None = None  # an Azure deployment named in the path
    stream: bool = False
    fallbacks: tuple[str, ...] = ()  # as in `Options`, for a router named in the path
