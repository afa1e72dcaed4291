"""Takes a variant through a scene. No tool runs: recorded results stand in while calls match."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from modeltap.checks import Prompt
from modeltap.messages import Message
from modeltap_evals.replay.answers import Answer, Failure, Response, spelt
from modeltap_evals.replay.directory import RunDirectory, call_key
from modeltap_evals.replay.scenes import Cue, Scene
from modeltap_evals.replay.spending import Spending
from modeltap_evals.replay.transport import Transport

_LONGEST_CALL = 300


@dataclass
class Outgoing:
    """A call that is ready to be made."""

    where: str
    body: bytes
    prompt: Prompt
    send: Callable[[Transport], Awaitable[tuple[Response, Any]]]  # also gives the output as it came
    model: str | None
    if_expired: "Outgoing | None" = None  # for when the provider no longer holds the history


class Caller(ABC):
    @abstractmethod
    def prepare(self, scene: Scene, cue: Cue) -> Outgoing:
        """Raises `Failure` to skip this cue, and `ModeltapError` to stop the run."""


@dataclass
class Player:
    transport: Transport
    directory: RunDirectory
    spending: Spending
    is_stopping: bool = False  # the calls in flight may end, and no other starts

    async def play(self, scene: Scene, caller: Caller, place: dict[str, Any]) -> Answer:
        """`place` names the trial in calls.jsonl. Raises `Failure`."""
        answer = Answer([], [])
        for step, cue in enumerate(scene.cues, 1):
            outgoing = caller.prepare(scene, cue)
            response = await self._call(outgoing, place | {"step": step})
            self.spending.add(place["variant"], response.cost_usd, response.guessed_usd)
            if response.wrong_model:
                raise Failure(
                    "wrong_model", f"{outgoing.model} was asked, and {response.model} answered."
                )
            answer.responses.append(response)
            answer.prompts.append(outgoing.prompt)
            if cue.recorded is None or answer.is_truncated:
                break
            answer.divergence = _divergence(step, response.message, cue.recorded.message)
            if answer.divergence or not response.message.tool_calls:
                break
        return answer

    async def _call(self, outgoing: Outgoing, place: dict[str, Any]) -> Response:
        key = call_key(place, outgoing.where, Raw(outgoing.body))
        response = self.directory.recall(key, Response)
        if response is not None and not response.wrong_model:
            return response
        if self.is_stopping:
            raise asyncio.CancelledError
        try:
            response, output = await outgoing.send(self.transport)
        except Failure as failure:
            is_expired = failure.kind == "request" and "previous" in str(failure).lower()
            if not (is_expired and outgoing.if_expired):
                raise
            outgoing = outgoing.if_expired
            response, output = await outgoing.send(self.transport)
        exchange = {"to": outgoing.where, "request": Raw(outgoing.body), "output": output}
        self.directory.keep(key, place | exchange, response)
        return response


def _divergence(step: int, new: Message, recorded: Message) -> str | None:
    if _calls(new) == _calls(recorded):
        return None
    return f"Step {step} {_deed(new)}, where the recording {_deed(recorded)}."


def _calls(message: Message) -> list[bytes]:
    """In no order, and without the ids, which are new each time."""
    return sorted(
        msgspec.json.encode((call.name, _plain(call.arguments)), order="sorted")
        for call in message.tool_calls
    )


def _plain(value: Any) -> Any:
    """Models differ in whether they spell out an absent argument, and in how they write 2.0."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _deed(message: Message) -> str:
    calls = ", ".join(spelt(call)[:_LONGEST_CALL] for call in message.tool_calls)
    return f"calls {calls}" if calls else "answers in words"
