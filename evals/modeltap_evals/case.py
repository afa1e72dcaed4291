"""The dataset format: one case, which is one conversation, on each line of a JSONL file.

The smallest case is `{"input": "Where is my invoice?"}`. A recorded one also holds the provider's
own JSON, so that each of its requests can be rebuilt.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from modeltap.call import Outcome
from modeltap.dialects import Dialect, Json, dialect_named, join_request

FORMAT_VERSION = 1
RESENT_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
TERM_LISTS = ("must_mention", "forbidden_references", "must_not_invent")  # of `Expectations`

Split = Literal["train", "validation", "test"]


class _Entry(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """People edit these by hand, and a mistyped key must not switch a test off."""


class Provenance(_Entry, kw_only=True):
    """Who gave the labels and expected answers. "checked": a model did, and a person agreed."""

    by: Literal["person", "checked", "model"]
    model: str | None = None


class Endpoint(_Entry, kw_only=True):
    """Where a request went. The fields are those of `Call`."""

    upstream: str
    upstream_url: str = ""
    dialect: str
    path: str
    headers: dict[str, str] = {}


class Step(_Entry, kw_only=True):
    """One recorded call. A piece of the request that is left out is as in the step before."""

    span_id: str = ""
    trace_id: str = ""
    history: list[tuple[int, int]] = []  # [start, stop) slices of `Case.messages`
    history_is_list: bool = True
    endpoint: Endpoint | UnsetType = UNSET
    system: Any = UNSET
    tools: Any = UNSET
    options: Json | UnsetType = UNSET  # the request's other fields
    allowed_ids: str | None = None

    reply: Json | None = None
    outcome: Outcome = "unknown"
    requested_model: str | None = None
    served_model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    duration_seconds: float | None = None


class Expectations(_Entry, kw_only=True):
    label: str | None = None  # the tool that should be called, or the class that should be named
    expected: str | None = None  # a good answer
    must_mention: list[str | list[str]] = []  # an inner list: any one of these
    forbidden_references: list[str] = []
    must_not_invent: list[str] = []  # may be said only where the request says it
    tone_notes: str | None = None
    checks: list[Json] = []  # as in [[apps.APP.checks]]


class Turn(Expectations, kw_only=True):
    """What follows one message of the user's: a call, and one more after each tool's result."""

    steps: list[Step] = []


class Case(Expectations, kw_only=True):
    """Its own `expected` and `must_mention` are about the last turn; the rest hold in each."""

    id: str = ""
    input: str = ""  # the first user message
    conversation_id: str | None = None  # cases that share one are not independent
    app: str | None = None
    category: str | None = None
    split: Split | None = None
    expected_from: Provenance | None = None
    state: Any = None  # passed to the team's entry point
    notes: str | None = None
    recorded_at: datetime | None = None
    feedback: dict[str, float] = {}  # the users' own, by name
    masked: dict[str, int] = {}  # how many values of each kind masking replaced
    ids_only: bool = False  # the steps have their ids, and the content is in the store

    # With recorded steps: items of the provider's history, each once. Without: the conversation
    # in order, as Chat Completions writes it, and `turns` holds only each turn's expectations.
    messages: list[Any] = []
    turns: list[Turn] = []
    # Only without recorded steps.
    system: str | None = None
    tools: list[Json] = []  # as Chat Completions writes them

    version: int = FORMAT_VERSION

    @property
    def conversation(self) -> str:
        return self.conversation_id or self.id

    @property
    def is_recorded(self) -> bool:
        return any(turn.steps for turn in self.turns)


class Request(Struct):
    """A request in the provider's own JSON, in pieces."""

    endpoint: Endpoint
    history: list[Any]
    history_is_list: bool
    system: Any
    tools: Any
    options: Json

    @property
    def dialect(self) -> Dialect:
        return dialect_named(self.endpoint.dialect)

    def body(self) -> bytes:
        encode = msgspec.json.encode
        return join_request(
            self.dialect,
            [encode(item) for item in self.history],
            self.history_is_list,
            None if self.system is None else encode(self.system),
            None if self.tools is None else encode(self.tools),
            encode(self.options),
        )


def recorded_requests(case: Case) -> Iterator[tuple[int, Step, Request]]:
    """Each step, with its turn's number from 1 and the request as it was sent.

    Raises `ValueError` where an edit has broken the case.
    """
    endpoint, system, tools, options = None, None, None, Json()
    for number, turn in enumerate(case.turns, 1):
        for step in turn.steps:
            endpoint = endpoint if step.endpoint is UNSET else step.endpoint
            system = system if step.system is UNSET else step.system
            tools = tools if step.tools is UNSET else step.tools
            options = options if step.options is UNSET else step.options
            if endpoint is None:
                raise ValueError("its first step has no endpoint")
            if not all(0 <= start <= stop <= len(case.messages) for start, stop in step.history):
                raise ValueError(f"the history of turn {number} is not within its messages")
            history = [item for start, stop in step.history for item in case.messages[start:stop]]
            request = Request(endpoint, history, step.history_is_list, system, tools, options)
            yield number, step, request


_LEADING = ("version", "id", "input", "category", "split")
# Raises `msgspec.ValidationError`, which names the field, or `msgspec.DecodeError`.
decode_case = msgspec.json.Decoder(Case).decode


def encode_case(case: Case) -> bytes:
    """One line, without its end. What a reader looks for comes first."""
    fields = msgspec.to_builtins(case) | {"version": case.version, "input": case.input}
    return msgspec.json.encode({name: fields[name] for name in _LEADING if name in fields} | fields)
