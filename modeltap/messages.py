"""A provider-neutral view of messages, after the OpenTelemetry GenAI conventions.

It serves display, search, linking and scoring. Storage and replay keep the provider's own JSON.
"""

from typing import Any, Literal

from msgspec import Struct

Role = Literal["system", "user", "assistant", "tool"]


class Text(Struct, tag="text"):
    content: str


class Reasoning(Struct, tag="reasoning"):
    content: str  # empty where the provider encrypted it


class ToolCall(Struct, tag="tool_call"):
    """A tool that the client is asked to run."""

    id: str | None
    name: str
    arguments: Any  # parsed JSON; the raw text where that is malformed or the tool takes text
    malformed: bool = False


class ToolResult(Struct, tag="tool_call_response"):
    id: str | None
    response: Any  # text where the result is text, else its JSON value
    name: str | None = None
    is_error: bool | None = None  # None: this API has no marker
    running: bool = False  # further results for the same call may follow


class Media(Struct, tag="media"):
    """An image, sound or file, described without its data."""

    media_type: str
    size: int | None = None
    uri: str | None = None


class Other(Struct, tag="other"):
    """Any other block, such as a tool that the provider ran, shown as it came."""

    kind: str
    value: Any


Part = Text | Reasoning | ToolCall | ToolResult | Media | Other


class Message(Struct):
    """The role is "tool" when a message holds tool results alone, whatever the API calls it."""

    role: Role
    parts: list[Part]

    @property
    def text(self) -> str:
        return "".join([part.content for part in self.parts if isinstance(part, Text)])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def tool_results(self) -> list[ToolResult]:
        return [part for part in self.parts if isinstance(part, ToolResult)]
