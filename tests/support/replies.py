"""Ordinary requests and replies of OpenAI Chat and Anthropic Messages."""

import json
import uuid

CHAT_MODEL = "gpt-4o-mini"
CLAUDE_MODEL = "claude-sonnet-4-5"


def question(text="Hello", model=CHAT_MODEL, **fields):
    """A request body that both APIs take."""
    return {
        "model": model,
        "max_tokens": 256,
        "messages": [{"role": "user", "content": text}],
    } | fields


def chat_reply(text="Hi there.", model=CHAT_MODEL, finish="stop", **message):
    message = {"role": "assistant", "content": text} | message
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def chat_events(words=("Hi", " there."), model=CHAT_MODEL, finish="stop"):
    whole = chat_reply(model=model)
    head = whole | {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in words), {}]
    chunks = [
        head
        | {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else finish}]}
        for delta in deltas
    ]
    chunks.append(head | {"choices": [], "usage": whole["usage"]})
    return [*(event(chunk) for chunk in chunks), b"data: [DONE]\n\n"]


def claude_reply(text="Hi there.", model=CLAUDE_MODEL, stop="end_turn"):
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": text}],
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }


def claude_events(words=("Hi", " there."), model=CLAUDE_MODEL, stop="end_turn"):
    opening = claude_reply(model=model, stop=None) | {"content": []}
    return [
        named_event("message_start", message=opening),
        named_event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        *(
            named_event("content_block_delta", index=0, delta={"type": "text_delta", "text": word})
            for word in words
        ),
        named_event("content_block_stop", index=0),
        named_event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 5}),
        named_event("message_stop"),
    ]


def event(data):
    return b"data: %b\n\n" % json.dumps(data, ensure_ascii=False).encode()


def named_event(kind, **fields):
    return b"event: %b\n%b" % (kind.encode(), event({"type": kind, **fields}))
