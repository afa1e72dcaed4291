"""A variant that is the team's own code: a Python function, or a URL that takes JSON."""

import asyncio
import inspect
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec
from yarl import URL

from modeltap.checks import Prompt
from modeltap.dialects import DECODE_ERRORS, decode_json
from modeltap.errors import ModeltapError
from modeltap.messages import Message, Text, text_or_json
from modeltap.models.check import check_model
from modeltap.privacy.masking import mask_text
from modeltap.recording.exchange import REPLAY_HEADER, utf8
from modeltap.user_code import load_function
from modeltap_evals.credentials import read_key
from modeltap_evals.replay.answers import Failure, Response
from modeltap_evals.replay.neutral import chat_messages
from modeltap_evals.replay.playing import Caller, Outgoing
from modeltap_evals.replay.returned import as_json, read_returned
from modeltap_evals.replay.scenes import Cue, Scene
from modeltap_evals.replay.settings import Function, Settings, Variant
from modeltap_evals.replay.transport import Transport, in_thread

_PASSED_ON = ("model", "system", "tools", "parameters")
_SDK_HEADERS = ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS")


class EntryCaller(Caller):
    """It passes the history and the case's state, and nothing of what is expected."""

    def __init__(self, entry: Function, variant: Variant, settings: Settings) -> None:
        self._name = function_name(entry)
        self._model = variant.model
        self._changes = {name: variant.given[name] for name in _PASSED_ON if name in variant.given}
        self._timeout = settings.timeout_seconds
        self._headers = {"content-type": "application/json", REPLAY_HEADER: "1"}
        self._function = None
        if not is_url(entry):
            self._function = function_of(entry)
            self._check_signature(self._function)
            return
        self._name = _checked_url(self._name)
        if variant.key_variable:
            key = read_key((variant.key_variable,), needed_by=self._name)
            self._headers["authorization"] = f"Bearer {key}"

    def prepare(self, scene: Scene, cue: Cue) -> Outgoing:
        given = {"history": chat_messages(cue.prompt.messages), "state": scene.case.state}
        body = msgspec.json.encode(given | self._changes)

        async def send(transport: Transport) -> tuple[Response, Any]:
            if self._function is None:
                return await self._post(transport, body)
            return await self._run(self._function, body)

        # What the entry point was given is not invented, so checks and the judge see it too.
        known = [
            text_or_json(each) for each in (self._changes.get("system"), scene.case.state) if each
        ]
        opening = [Message("system", [Text(text)]) for text in known]
        prompt = Prompt([*opening, *cue.prompt.messages], cue.prompt.tools)
        return Outgoing(self._name.partition("?")[0], body, prompt, send, self._model)

    def _check_signature(self, function: Callable[..., Any]) -> None:
        try:
            inspect.signature(function).bind([], None, **self._changes)
        except TypeError:
            wanted = ", ".join(("history", "state", *self._changes))
            raise ModeltapError(f"{self._name} must take the arguments {wanted}.") from None

    async def _post(self, transport: Transport, body: bytes) -> tuple[Response, Any]:
        received = await transport.post(self._name, body, self._headers)
        data = received.body.joined()
        try:
            is_json = "json" in received.headers.get("content-type", "")
            output = decode_json(data) if is_json else data.decode(errors="replace")
        except DECODE_ERRORS:
            raise Failure("entry_point", "The answer is not the JSON that it claims.") from None
        return self._read(output, received.seconds)

    async def _run(self, function: Callable[..., Any], body: bytes) -> tuple[Response, Any]:
        given = msgspec.json.decode(body)  # a copy, which the function is free to change
        call = partial(function, given.pop("history"), given.pop("state"), **given)
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self._timeout):
                output = call() if inspect.iscoroutinefunction(function) else await in_thread(call)
                output = await output if inspect.isawaitable(output) else output
        except TimeoutError:
            raise Failure("timeout", f"No answer came within {self._timeout:g} s.") from None
        except Exception as error:
            is_limited = getattr(error, "status_code", None) == 429
            raise Failure("rate_limit" if is_limited else "entry_point", described(error)) from None
        return self._read(output, time.perf_counter() - started)

    def _read(self, output: Any, seconds: float) -> tuple[Response, Any]:
        try:
            output = as_json(output)
            response = read_returned(output)
        except (TypeError, ValueError, RecursionError) as error:
            raise Failure("entry_point", f"The answer cannot be read: {error}.") from None
        if response.outcome in ("error", "cancelled"):
            raise Failure("entry_point", f"The answer's outcome is {response.outcome}.")
        response.wrong_model = check_model(self._model, response.model).result == "mismatch"
        response.model, response.seconds = response.model or self._model, seconds
        return response, output


def _checked_url(given: str) -> str:
    try:
        url = URL(given)
    except ValueError:
        url = URL()
    if not url.host or url.user or url.password:
        raise ModeltapError("An entry point's URL needs a host, and takes a key by --api-key-env.")
    return str(url)


def is_url(entry: Function) -> bool:
    return isinstance(entry, str) and entry.lower().startswith(("http://", "https://"))


def function_of(function: Function) -> Callable[..., Any]:
    return load_function(function) if isinstance(function, str) else function


def function_name(function: Function) -> str:
    return function if isinstance(function, str) else getattr(function, "__name__", "function")


def described(error: Exception) -> str:
    return mask_text(utf8(f"{type(error).__name__}: {error}"))[:1000]


@contextmanager
def marked_as_replay() -> Iterator[None]:
    """Keeps the calls of the team's code out of the record, through the middleware or the proxy."""
    before = {name: os.environ.get(name) for name in ("MODELTAP_REPLAY", *_SDK_HEADERS)}
    os.environ["MODELTAP_REPLAY"] = "1"
    for name in _SDK_HEADERS:
        os.environ[name] = "\n".join(filter(None, (before[name], f"{REPLAY_HEADER}: 1")))
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
