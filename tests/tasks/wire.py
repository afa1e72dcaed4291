"""Writes a conversation in each provider's own JSON, as its SDK would."""

import json
from dataclasses import dataclass

from tests.support.replies import named_event


@dataclass(frozen=True)
class User:
    text: str


@dataclass(frozen=True)
class Use:
    id: str
    name: str
    arguments: dict | str  # a string is malformed JSON


@dataclass(frozen=True)
class Reply:
    text: str = ""
    uses: tuple[Use, ...] = ()
    id: str = "resp_0"


@dataclass(frozen=True)
class Result:
    use: Use
    text: str
    error: bool = False


@dataclass(frozen=True)
class Results:
    results: tuple[Result, ...]


INPUT_TOKENS, OUTPUT_TOKENS = 100, 20


def _arguments(use):
    return use.arguments if isinstance(use.arguments, str) else json.dumps(use.arguments)


class Anthropic:
    upstream, path, model = "anthropic", "/v1/messages", "claude-sonnet-4-5-20250929"

    def request(self, system, history):
        messages = [self._message(item) for item in history]
        # The cache marker moves to the newest block on every call.
        messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        return {"model": self.model, "max_tokens": 512, "system": system, "messages": messages}

    def reply(self, reply):
        return {
            "id": reply.id,
            "type": "message",
            "model": self.model,
            **self._message(reply),
            "stop_reason": "tool_use" if reply.uses else "end_turn",
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }

    def events(self, reply):
        whole = self.reply(reply)
        yield named_event("message_start", message=whole | {"content": [], "stop_reason": None})
        for index, block in enumerate(whole["content"]):
            if block["type"] == "text":
                empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                arguments = json.dumps(block["input"])
                empty, delta = (
                    {"input": {}},
                    {"type": "input_json_delta", "partial_json": arguments},
                )
            yield named_event("content_block_start", index=index, content_block=block | empty)
            yield named_event("content_block_delta", index=index, delta=delta)
            yield named_event("content_block_stop", index=index)
        stop = {"stop_reason": whole["stop_reason"]}
        yield named_event("message_delta", delta=stop, usage=whole["usage"])
        yield named_event("message_stop")

    def _message(self, item):
        if isinstance(item, Results):
            blocks = [
                {"type": "tool_result", "tool_use_id": r.use.id, "content": r.text}
                | ({"is_error": True} if r.error else {})
                for r in item.results
            ]
            return {"role": "user", "content": blocks}
        blocks = [{"type": "text", "text": item.text}] if item.text else []
        if isinstance(item, User):
            return {"role": "user", "content": blocks}
        blocks += [
            {"type": "tool_use", "id": use.id, "name": use.name, "input": use.arguments}
            for use in item.uses
        ]
        return {"role": "assistant", "content": blocks}


class Chat:
    upstream, path, model = "openai", "/v1/chat/completions", "gpt-4.1-2025-04-14"

    def request(self, system, history):
        messages = [message for item in history for message in self._messages(item)]
        return {"model": self.model, "messages": [{"role": "system", "content": system}, *messages]}

    def reply(self, reply):
        choice = {
            "index": 0,
            "message": self._messages(reply)[0],
            "finish_reason": "tool_calls" if reply.uses else "stop",
        }
        return {
            "id": reply.id,
            "object": "chat.completion",
            "created": 1,
            "model": self.model,
            "choices": [choice],
            "usage": {
                "prompt_tokens": INPUT_TOKENS,
                "completion_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def _messages(self, item):
        if isinstance(item, User):
            return [{"role": "user", "content": item.text}]
        if isinstance(item, Results):
            return [
                {"role": "tool", "tool_call_id": r.use.id, "content": r.text} for r in item.results
            ]
        message = {"role": "assistant", "content": item.text or None}
        if item.uses:
            message["tool_calls"] = [
                {
                    "id": use.id,
                    "type": "function",
                    "function": {"name": use.name, "arguments": _arguments(use)},
                }
                for use in item.uses
            ]
        return [message]


class Responses:
    upstream, path, model = "openai", "/v1/responses", "gpt-4.1-2025-04-14"

    def request(self, system, history):
        items = [each for item in history for each in self._items(item)]
        return {"model": self.model, "instructions": system, "input": items}

    def reply(self, reply):
        thought = {"type": "reasoning", "id": f"rs_{reply.id}", "summary": []}
        return {
            "id": reply.id,
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": self.model,
            "output": [thought, *self._items(reply)],
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }

    def _items(self, item):
        if isinstance(item, User):
            return [{"role": "user", "content": item.text}]
        if isinstance(item, Results):
            return [
                {"type": "function_call_output", "call_id": r.use.id, "output": r.text}
                for r in item.results
            ]
        content = [{"type": "output_text", "text": item.text, "annotations": []}]
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
        return ([message] if item.text else []) + [
            {"type": "function_call", "call_id": u.id, "name": u.name, "arguments": _arguments(u)}
            for u in item.uses
        ]


class StoredResponses(Responses):
    """The provider keeps the history, and each request names the reply that it follows."""

    def request(self, system, history):
        replies = [place for place, item in enumerate(history) if isinstance(item, Reply)]
        if not replies:
            return super().request(system, history)
        body = super().request(system, history[replies[-1] + 1 :])
        return body | {"previous_response_id": history[replies[-1]].id}


class Gemini:
    """Its tool calls have no ids."""

    upstream, model = "gemini", "gemini-2.5-flash"
    path = f"/v1beta/models/{model}:generateContent"

    def request(self, system, history):
        contents = [self._content(item) for item in history]
        return {"systemInstruction": {"parts": [{"text": system}]}, "contents": contents}

    def reply(self, reply):
        return {
            "responseId": reply.id,
            "modelVersion": self.model,
            "candidates": [{"content": self._content(reply), "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": INPUT_TOKENS,
                "candidatesTokenCount": OUTPUT_TOKENS,
            },
        }

    def _content(self, item):
        if isinstance(item, Results):
            parts = [
                {
                    "functionResponse": {
                        "name": r.use.name,
                        "response": {"error" if r.error else "result": r.text},
                    }
                }
                for r in item.results
            ]
            return {"role": "user", "parts": parts}
        parts = [{"text": item.text}] if item.text else []
        if isinstance(item, User):
            return {"role": "user", "parts": parts}
        parts += [{"functionCall": {"name": u.name, "args": u.arguments}} for u in item.uses]
        return {"role": "model", "parts": parts}


class Converse:
    upstream, model = "bedrock", "anthropic.claude-sonnet-4-5-20250929-v1:0"
    path = f"/model/{model}/converse"

    def request(self, system, history):
        messages = [self._message(item) for item in history]
        messages[-1]["content"].append({"cachePoint": {"type": "default"}})
        return {"system": [{"text": system}], "messages": messages}

    def reply(self, reply):
        return {
            "output": {"message": self._message(reply)},
            "stopReason": "tool_use" if reply.uses else "end_turn",
            "usage": {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS},
        }

    def _message(self, item):
        if isinstance(item, Results):
            blocks = [
                {
                    "toolResult": {"toolUseId": r.use.id, "content": [{"text": r.text}]}
                    | ({"status": "error"} if r.error else {})
                }
                for r in item.results
            ]
            return {"role": "user", "content": blocks}
        blocks = [{"text": item.text}] if item.text else []
        if isinstance(item, User):
            return {"role": "user", "content": blocks}
        blocks += [
            {"toolUse": {"toolUseId": use.id, "name": use.name, "input": use.arguments}}
            for use in item.uses
        ]
        return {"role": "assistant", "content": blocks}


class InvokeAnthropic(Anthropic):
    upstream = "bedrock"
    path = f"/model/{Converse.model}/invoke"

    def request(self, system, history):
        body = super().request(system, history) | {"anthropic_version": "bedrock-2023-05-31"}
        del body["model"]
        return body


class Embeddings:
    upstream, path, model = "openai", "/v1/embeddings", "text-embedding-3-small"

    def request(self, system, history):
        return {"model": self.model, "input": history[-1].text}

    def reply(self, reply):
        data = [{"object": "embedding", "index": 0, "embedding": [0.1, 0.2]}]
        return {"model": self.model, "data": data, "usage": {"prompt_tokens": INPUT_TOKENS}}


ANTHROPIC, CHAT, RESPONSES, STORED = Anthropic(), Chat(), Responses(), StoredResponses()
GEMINI, CONVERSE, INVOKE, EMBEDDINGS = Gemini(), Converse(), InvokeAnthropic(), Embeddings()
WITH_TOOLS = (ANTHROPIC, CHAT, RESPONSES, STORED, GEMINI, CONVERSE, INVOKE)
