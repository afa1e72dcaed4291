"""Writes the demo's requests and replies as Anthropic Messages and OpenAI Chat do."""

import json
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import msgspec

from modeltap_cli.demo.apps import App, Tool

Json = dict[str, Any]
Ending = Literal["complete", "tool_call", "truncated"]
_PIECE_CHARS = 48

encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Answer:
    id: str
    model: str
    text: str
    input_tokens: int
    output_tokens: int
    ending: Ending = "complete"
    tool: str = ""
    arguments: Json | None = None


@dataclass(frozen=True)
class Reply:
    status: int
    content_type: str
    chunks: list[bytes]


class Api(Protocol):
    path: str
    overloaded: Reply

    def request(self, app: App, system: str, messages: list[Json]) -> Json: ...
    def message(self, answer: Answer) -> Json: ...
    def tool_result(self, answer: Answer, content: str, *, is_error: bool) -> Json: ...
    def whole(self, answer: Answer) -> Json: ...
    def events(self, answer: Answer) -> list[bytes]: ...


def reply_of(api: Api, answer: Answer, *, stream: bool) -> Reply:
    if stream:
        return Reply(200, "text/event-stream", api.events(answer))
    return Reply(200, "application/json", [encode(api.whole(answer))])


def error_reply(status: int, kind: str, message: str) -> Reply:
    """In a shape that both providers' SDKs read."""
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return Reply(status, "application/json", [encode(body)])


class _Anthropic:
    path = "/v1/messages"
    overloaded = error_reply(529, "overloaded_error", "Overloaded")
    _STOPS = {"complete": "end_turn", "tool_call": "tool_use", "truncated": "max_tokens"}

    def request(self, app: App, system: str, messages: list[Json]) -> Json:
        tools = [_described(tool, "input_schema") for tool in app.tools]
        return _request(app, messages, tools) | {"system": system}

    def message(self, answer: Answer) -> Json:
        use = {"id": f"toolu_{answer.id}", "name": answer.tool, "input": answer.arguments}
        block = (
            {"type": "tool_use", **use} if answer.tool else {"type": "text", "text": answer.text}
        )
        return {"role": "assistant", "content": [block]}

    def tool_result(self, answer: Answer, content: str, *, is_error: bool) -> Json:
        result = {"type": "tool_result", "tool_use_id": f"toolu_{answer.id}", "content": content}
        return {"role": "user", "content": [result | {"is_error": is_error}]}

    def whole(self, answer: Answer) -> Json:
        return self.message(answer) | {
            "id": f"msg_{answer.id}",
            "type": "message",
            "model": answer.model,
            "stop_reason": self._STOPS[answer.ending],
            "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
        }

    def events(self, answer: Answer) -> list[bytes]:
        whole = self.whole(answer)
        if answer.tool:
            block = whole["content"][0] | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}]
        else:
            block = {"type": "text", "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(answer.text)]
        ending = {"stop_reason": whole["stop_reason"]}
        events: list[Json] = [
            {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": whole["usage"]},
            {"type": "message_stop"},
        ]
        return [b"event: %b\n%b" % (event["type"].encode(), _data(event)) for event in events]


class _OpenAI:
    path = "/v1/chat/completions"
    overloaded = error_reply(503, "server_error", "The server is overloaded.")
    _STOPS = {"complete": "stop", "tool_call": "tool_calls", "truncated": "length"}

    def request(self, app: App, system: str, messages: list[Json]) -> Json:
        tools = [{"type": "function", "function": _described(t, "parameters")} for t in app.tools]
        request = _request(app, [{"role": "system", "content": system}, *messages], tools)
        return request | ({"stream_options": {"include_usage": True}} if app.streams else {})

    def message(self, answer: Answer) -> Json:
        if not answer.tool:
            return {"role": "assistant", "content": answer.text}
        function = {"name": answer.tool, "arguments": json.dumps(answer.arguments)}
        call = {"id": f"call_{answer.id}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    def tool_result(self, answer: Answer, content: str, *, is_error: bool) -> Json:
        return {"role": "tool", "tool_call_id": f"call_{answer.id}", "content": content}

    def whole(self, answer: Answer) -> Json:
        choice = {"message": self.message(answer), "finish_reason": self._STOPS[answer.ending]}
        return {
            "id": f"chatcmpl-{answer.id}",
            "object": "chat.completion",
            "created": 0,
            "model": answer.model,
            "choices": [{"index": 0, **choice}],
            "usage": {
                "prompt_tokens": answer.input_tokens,
                "completion_tokens": answer.output_tokens,
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        }

    def events(self, answer: Answer) -> list[bytes]:
        whole = self.whole(answer) | {"object": "chat.completion.chunk"}
        deltas: list[Json] = [{"role": "assistant"}]
        deltas += [{"content": piece} for piece in _pieces(answer.text)]
        if answer.tool:
            deltas.append({"tool_calls": [self.message(answer)["tool_calls"][0] | {"index": 0}]})
        choices: list[Json] = [
            {"index": 0, "delta": delta, "finish_reason": None} for delta in deltas
        ]
        choices.append({"index": 0, "delta": {}, "finish_reason": self._STOPS[answer.ending]})
        chunks = [whole | {"choices": [choice], "usage": None} for choice in choices]
        return [*map(_data, chunks), _data(whole | {"choices": []}), b"data: [DONE]\n\n"]


APIS: dict[str, Api] = {"anthropic": _Anthropic(), "openai": _OpenAI()}


def _request(app: App, messages: list[Json], tools: list[Json]) -> Json:
    request = {"model": app.model, "max_tokens": app.max_tokens, "messages": messages}
    return request | {"stream": app.streams} | ({"tools": tools} if tools else {})


def _described(tool: Tool, schema_key: str) -> Json:
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in tool.arguments}}
    return {"name": tool.name, "description": tool.description, schema_key: schema}


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE_CHARS] for start in range(0, len(text), _PIECE_CHARS)]


def _data(event: Json) -> bytes:
    return b"data: %b\n\n" % encode(event)
