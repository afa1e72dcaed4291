"""Models behind Anthropic's API, or any server that speaks OpenAI's chat completions.

Requests go straight to the upstream, never through the proxy, so they enter no signal.
"""

import re
from abc import ABC, abstractmethod
from typing import Any

from modeltap.config.judge import JudgeConfig
from modeltap.config.settings import merged
from modeltap.dialects import DECODE_ERRORS, decode_json, dialect_named
from modeltap.messages import text_or_json
from modeltap.privacy.masking import mask_text
from modeltap.recording.exchange import REPLAY_HEADER
from modeltap_evals.judge.destination import Destination
from modeltap_evals.judge.model import Answer, FailureKind, JudgeError, Question, Usage

_TOOL = "give_verdict"
_TOOL_PURPOSE = "Record your answer."
# Ways to hold an answer to its schema, best first, with the words by which a server declines each.
_CONSTRAINTS = {
    "schema": re.compile(r"response.format|output.(config|format)|json.schema|structured", re.I),
    "tool": re.compile(r"tool|function", re.I),
}
_NEXT_CONSTRAINT = {"schema": "tool", "tool": "prompt"}
_NO_KEY = "none"  # without some key, an SDK would look for one in the environment
_LONGEST_COMPLAINT = 300


class _Backend(ABC):
    _dialect: str

    def __init__(self, sdk: Any, settings: JudgeConfig, destination: Destination) -> None:
        self._sdk = sdk
        self._settings = settings
        self._destination = destination
        self._key = destination.key() or _NO_KEY
        self._constraint = "schema"

    @abstractmethod
    def _send(self, question: Question, constraint: str) -> bytes: ...

    def ask(self, question: Question) -> Answer:
        constraint = self._constraint
        while True:
            try:
                body = self._send(question, constraint)
            except self._sdk.APIError as error:
                failure = self._failure(error)
                declined = _CONSTRAINTS.get(constraint)
                if not (failure.kind == "request" and declined and declined.search(str(error))):
                    raise failure from None
                constraint = _NEXT_CONSTRAINT[constraint]
            else:
                self._constraint = constraint
                return self._read(body)

    def _client_options(self, retries: int) -> dict[str, Any]:
        options: dict[str, Any] = {
            "api_key": self._key,
            "base_url": self._destination.base_url,
            "timeout": self._settings.timeout_seconds,
            "max_retries": retries,
            # In case the upstream is itself a modeltap proxy.
            "default_headers": {REPLAY_HEADER: "1"},
        }
        trust = self._destination.trust()
        # A redirect would take the content somewhere that start-up did not name.
        http_client = self._sdk.DefaultHttpxClient(verify=trust, follow_redirects=False)
        return options | {"http_client": http_client}

    def _read(self, body: bytes) -> Answer:
        try:
            value = decode_json(body)
        except DECODE_ERRORS:
            value = None
        if not isinstance(value, dict):
            raise JudgeError("broken", f"{self._destination.base_url} did not answer in JSON.")
        reply = dialect_named(self._dialect).read_reply(value, {})
        if reply.outcome == "error":
            cause = self._safe(reply.error_message or reply.finish_reason or "no cause given")
            raise JudgeError("broken", f"The judge's model failed: {cause}")
        usage = Usage(
            model=reply.served_model or self._settings.model,
            upstream_url=self._destination.upstream.url,
            api=self._destination.api,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cache_read_tokens=reply.cache_read_tokens,
            cache_write_tokens=reply.cache_write_tokens,
            cache_write_1h_tokens=reply.cache_write_1h_tokens,
            price_context=reply.price_context,
        )
        text = reply.message.text
        if calls := reply.message.tool_calls:
            text = text_or_json(calls[0].arguments)
        if reply.outcome == "truncated" or reply.outcome == "refused":
            return Answer(text, usage, reply.outcome)
        return Answer(text, usage)

    def _failure(self, error: Exception) -> JudgeError:
        url = self._destination.base_url
        # Each SDK brings its own HTTP library.
        if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError"):
            return JudgeError("unreachable", f"The judge's server at {url} cannot be reached.")
        if isinstance(error, self._sdk.APITimeoutError):
            seconds = self._settings.timeout_seconds
            return JudgeError("timeout", f"The judge did not answer within {seconds:g} s.")
        status: int | None = getattr(error, "status_code", None)
        if status is None:
            return JudgeError("broken", f"The judge's server at {url} hung up before it answered.")
        kinds: dict[int, FailureKind] = {401: "auth", 402: "auth", 403: "auth", 429: "rate_limit"}
        kind = kinds.get(status, "server" if status >= 500 else "request")
        body = getattr(error, "body", None)
        while isinstance(body, dict):
            body = body.get("error") or body.get("message")
        cause = self._safe(str(body or "no cause given"))
        return JudgeError(kind, f"The judge's server at {url} answered HTTP {status}: {cause}")

    def _safe(self, complaint: str) -> str:
        masked = mask_text(complaint, [self._key.encode()])
        return " ".join(masked.split())[:_LONGEST_COMPLAINT].rstrip(".") + "."


class AnthropicModel(_Backend):
    """Sends no temperature, which newer versions of the API reject."""

    _dialect = "anthropic.messages"

    def __init__(self, settings: JudgeConfig, destination: Destination, retries: int = 2) -> None:
        import anthropic

        super().__init__(anthropic, settings, destination)
        self._client = anthropic.Anthropic(**self._client_options(retries))

    def _send(self, question: Question, constraint: str) -> bytes:
        options: dict[str, Any] = {}
        if constraint == "schema":
            # The API takes no numeric bounds, so the SDK moves them into descriptions.
            schema = self._sdk.transform_schema(question.schema)
            options["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        elif constraint == "tool":
            tool = {"name": _TOOL, "description": _TOOL_PURPOSE, "input_schema": question.schema}
            options = {"tools": [tool], "tool_choice": {"type": "tool", "name": _TOOL}}
        reply = self._client.messages.with_raw_response.create(
            model=self._settings.model,
            max_tokens=self._settings.max_output_tokens,
            system=question.instructions,
            messages=[{"role": "user", "content": question.material}],
            extra_body=merged(options, self._settings.parameters),
        )
        return reply.http_response.read()


class OpenAIModel(_Backend):
    _dialect = "openai.chat"

    def __init__(self, settings: JudgeConfig, destination: Destination, retries: int = 2) -> None:
        import openai

        super().__init__(openai, settings, destination)
        self._client = openai.OpenAI(**self._client_options(retries))
        # OpenAI's reasoning models reject the older name, and many other servers ignore the newer.
        is_openai = destination.provider in ("openai", "azure.ai.openai")
        self._limit = "max_completion_tokens" if is_openai else "max_tokens"

    def _send(self, question: Question, constraint: str) -> bytes:
        limit = self._limit
        try:
            return self._complete(question, constraint, limit)
        except self._sdk.BadRequestError as error:
            if limit != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
        self._limit = "max_completion_tokens"
        return self._complete(question, constraint, self._limit)

    def _complete(self, question: Question, constraint: str, limit: str) -> bytes:
        options: dict[str, Any] = {limit: self._settings.max_output_tokens}
        if constraint == "schema":
            schema = {"name": "verdict", "strict": True, "schema": question.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif constraint == "tool":
            function = {"name": _TOOL, "description": _TOOL_PURPOSE, "parameters": question.schema}
            options["tools"] = [{"type": "function", "function": function}]
            options["tool_choice"] = {"type": "function", "function": {"name": _TOOL}}
        reply = self._client.chat.completions.with_raw_response.create(
            model=self._settings.model,
            messages=[
                {"role": "system", "content": question.instructions},
                {"role": "user", "content": question.material},
            ],
            extra_body=merged(options, self._settings.parameters),
        )
        return reply.http_response.read()
