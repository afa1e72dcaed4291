"""Made-up exchanges for what the recorded corpus lacks, after the providers' SDK types.

Beside the corpus's keys, `expect` has `outcome`. A stream that stops short has `error` true.
"""

import base64
import json

from modeltap.dialects.aws_events import encode_exception, encode_frame
from tests.support.corpus import Exchange

JSON = "application/json"
SSE = "text/event-stream"
AWS = "application/vnd.amazon.eventstream"
HELLO = [{"role": "user", "content": "Hello"}]
CLAUDE = "claude-sonnet-4-5-20250929"
BEDROCK_CLAUDE = f"us.anthropic.{CLAUDE}-v1:0"
GPT = "gpt-4o-2024-08-06"
GEMINI = "gemini-2.5-flash"


def encode(value):
    return value if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False).encode()


def sse(*events):
    """Events are named after their `type`, if they have one."""
    stream = b""
    for event in events:
        if isinstance(event, dict) and "type" in event:
            stream += f"event: {event['type']}\n".encode()
        stream += b"data: %b\n\n" % encode(event)
    return stream


def aws_events(*events):
    """Each event is `{event type: payload}`."""
    return b"".join(
        encode_frame({":message-type": "event", ":event-type": kind}, encode(payload))
        for event in events
        for kind, payload in event.items()
    )


def aws_chunks(*chunks):
    return aws_events(*({"chunk": {"bytes": base64.b64encode(encode(c)).decode()}} for c in chunks))


def message_start(model=CLAUDE, **usage):
    usage = {"input_tokens": 5, "output_tokens": 1} | usage
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
    return {"type": "message_start", "message": message | {"content": [], "usage": usage}}


def block_events(index, block, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index} | stop,
    ]


def text_events(index, *texts):
    deltas = ({"type": "text_delta", "text": text} for text in texts)
    return block_events(index, {"type": "text", "text": ""}, *deltas)


def message_end(reason="end_turn", **usage):
    usage = {"output_tokens": 15} | usage
    delta = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    return [delta, {"type": "message_stop"}]


def chat_chunk(delta, reason=None, index=0, **fields):
    choice = {"index": index, "delta": delta, "finish_reason": reason}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": GPT}
    return head | {"choices": [choice]} | fields


def gemini_chunk(*parts, reason=None, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}}
    if reason:
        candidate["finishReason"] = reason
    return {"candidates": [candidate], "modelVersion": GEMINI} | fields


def converse_delta(delta, index=0):
    return {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}


def response_event(kind, **response):
    head = {"id": "resp_1", "object": "response", "model": GPT, "status": "in_progress"}
    return {"type": f"response.{kind}", "response": head | {"output": []} | response}


def _invoke_metrics(input_tokens, output_tokens):
    counts = {"inputTokenCount": input_tokens, "outputTokenCount": output_tokens}
    return {"amazon-bedrock-invocationMetrics": counts}


def _case(name, request, content_type, reply, *, status=200, headers=None, **expect):
    api, path, body = request
    return Exchange(
        id=name,
        api=api,
        host="provider.example",
        method="POST",
        path=path,
        request_headers={"content-type": JSON},
        request_body=encode(body),
        status=status,
        response_headers={"content-type": content_type} | (headers or {}),
        response_body=encode(reply),
        expect={"error": False} | expect,
        notes=(),
    )


def _messages(**fields):
    body = {"model": CLAUDE, "max_tokens": 64, "messages": HELLO, "stream": True}
    return "anthropic.messages", "/v1/messages", body | fields


def _vertex_claude(method):
    path = "/v1/projects/p/locations/global/publishers/anthropic/models/claude-sonnet-4-5@20250929"
    body = {"anthropic_version": "vertex-2023-10-16", "max_tokens": 64, "messages": HELLO}
    return "anthropic.messages", f"{path}:{method}", body


def _chat(**fields):
    body = {"model": "gpt-4o", "messages": HELLO, "stream": True}
    return "openai.chat", "/v1/chat/completions", body | fields


def _responses(**fields):
    body = {"model": "gpt-4o", "input": "Hello", "stream": True}
    return "openai.responses", "/v1/responses", body | fields


def _gemini(method):
    body = {"contents": [{"parts": [{"text": "Hello"}]}], "system_instruction": {"parts": []}}
    return "gemini.generate", f"/v1beta/models/{GEMINI}:{method}", body


def _bedrock(model, action, **body):
    api = "bedrock.converse" if action.startswith("converse") else "bedrock.invoke"
    return api, f"/model/{model}/{action}", body or {"messages": _CONVERSE_HELLO}


_CONVERSE_HELLO = [{"role": "user", "content": [{"text": "Hello"}]}]
_STREAM = "invoke-with-response-stream"
_NOVA = "us.amazon.nova-pro-v1:0"
_ROUTER = "arn:aws:bedrock:us-east-1:111122223333:default-prompt-router/amazon.nova:1"
_ROUTED = "arn:aws:bedrock:us-east-1:111122223333:inference-profile/us.amazon.nova-lite-v1:0"
_GEMINI_USAGE = {"promptTokenCount": 4, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
_GEMINI_CHUNKS = [
    gemini_chunk({"text": "Hm", "thought": True}),
    gemini_chunk({"text": '北京 {"a\\'}),
    gemini_chunk({"text": "}]"}, reason="MAX_TOKENS", usageMetadata=_GEMINI_USAGE),
]
_GEMINI_ERROR = {"error": {"code": 503, "message": "Overloaded.", "status": "UNAVAILABLE"}}
_CONVERSE_START = [{"messageStart": {"role": "assistant"}}, converse_delta({"text": "Hi"})]
_TEXT_DELTA = {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"}
_CALL_ITEM = {"type": "function_call", "call_id": "c1", "name": "shell", "arguments": "{}"}
_FAILED = {"error": True, "outcome": "error"}

_ANTHROPIC = [
    _case(
        "vertex-claude",
        _vertex_claude("rawPredict"),
        JSON,
        message_start()["message"]
        | {"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"},
        requested_model="claude-sonnet-4-5@20250929",
        served_model=CLAUDE,
        stream=False,
        text="Hi",
        outcome="complete",
    ),
    _case(
        "vertex-claude-stream",
        _vertex_claude("streamRawPredict"),
        SSE,
        sse(message_start(), {"type": "ping"}, *text_events(0, "北", "京"), *message_end()),
        stream=True,
        text="北京",
        output_tokens=15,
        outcome="complete",
    ),
    _case(
        "anthropic-error-in-stream",
        _messages(),
        SSE,
        sse(
            message_start(),
            *text_events(0, "Hi"),
            {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
        ),
        text="Hi",
        **_FAILED,
    ),
    _case(
        "anthropic-stops-short",
        _messages(),
        SSE,
        sse(message_start(), *text_events(0, "Hi")),
        text="Hi",
        **_FAILED,
    ),
    _case(
        "anthropic-fallback-in-stream",
        _messages(model="claude-fable-5", fallbacks=[{"model": "claude-opus-4-8"}]),
        SSE,
        sse(
            message_start("claude-fable-5"),
            *text_events(0, "Well, "),
            *block_events(
                1,
                {"type": "tool_use", "id": "t1", "name": "withdrawn", "input": {}},
                {"type": "input_json_delta", "partial_json": '{"a'},
                incomplete=True,
            ),
            *block_events(1, {"type": "fallback", "to": {"model": "claude-opus-4-8"}}),
            *text_events(2, "yes."),
            *message_end(),
        ),
        served_model="claude-opus-4-8",
        text="Well, yes.",
        tool_calls=[],
        outcome="complete",
    ),
    _case(
        "anthropic-refusal",
        _messages(),
        SSE,
        sse(message_start(), *message_end("refusal")),
        finish_reason="refusal",
        outcome="refused",
    ),
    _case(
        "anthropic-overloaded",
        _messages(),
        JSON,
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
        status=529,
        error=True,
    ),
]

_OPENAI = [
    _case(
        "gateway-error-page",
        _chat(),
        "text/html",
        b"<html><head><title>502 Bad Gateway</title></head></html>",
        status=502,
        error=True,
    ),
    _case(
        "chat-without-done",
        _chat(),
        SSE,
        sse(chat_chunk({"content": "Hi"}), chat_chunk({}, "stop")),
        text="Hi",
        input_tokens=None,
        outcome="complete",
    ),
    _case("chat-stops-short", _chat(), SSE, sse(chat_chunk({"content": "Hi"})), **_FAILED),
    _case(
        "chat-refusal",
        _chat(),
        SSE,
        sse(chat_chunk({"refusal": "No"}), chat_chunk({"refusal": "."}, "stop"), b"[DONE]"),
        text="",
        outcome="refused",
    ),
    _case(
        "completions-stream",
        ("openai.completions", "/v1/completions", {"model": "m", "prompt": "A", "stream": True}),
        SSE,
        sse(
            {"model": "m", "choices": [{"index": 0, "text": "B"}]},
            {"model": "m", "choices": [{"index": 0, "text": "C", "finish_reason": "length"}]},
            b"[DONE]",
        ),
        text="BC",
        outcome="truncated",
    ),
    _case(
        "completions",
        ("openai.completions", "/v1/completions", {"model": "m", "prompt": [1, 2, 3]}),
        JSON,
        {
            "model": "m",
            "choices": [{"text": "B", "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 3, "completion_tokens": 1, "total_tokens": 4},
        },
        text="B",
        input_tokens=3,
        output_tokens=1,
        outcome="complete",
    ),
    _case(
        "responses-failed",
        _responses(),
        SSE,
        sse(
            response_event("created"),
            _TEXT_DELTA,
            response_event("failed", status="failed", error={"code": "x", "message": "Broke."}),
        ),
        text="Hi",
        **_FAILED,
    ),
    _case(
        "responses-flat-error",
        _responses(),
        SSE,
        sse(response_event("created"), {"type": "error", "code": "x", "message": "Broke."}),
        **_FAILED,
    ),
    _case(
        "responses-without-final-output",
        _responses(),
        SSE,
        sse(
            response_event("created", headers={"OpenAI-Model": "gpt-4o-2024-11-20"}),
            {"type": "response.output_item.done", "item": _CALL_ITEM},
            {"type": "response.output_item.done", "item": _CALL_ITEM | {"call_id": "c2"}},
            response_event("completed", status="completed"),
        ),
        served_model="gpt-4o-2024-11-20",
        tool_calls=["shell", "shell"],
        outcome="tool_call",
    ),
    _case(
        "azure-responses-served-model",
        _responses(model="mine", stream=False),
        JSON,
        response_event("completed", model="mine", status="completed")["response"],
        headers={"x-ms-served-model": GPT},
        served_model=GPT,
        outcome="complete",
    ),
]

_GOOGLE = [
    _case(
        "gemini-json-array",
        _gemini("streamGenerateContent"),
        JSON,
        json.dumps(_GEMINI_CHUNKS, indent=2, ensure_ascii=False).encode(),
        stream=True,
        served_model=GEMINI,
        text='北京 {"a\\}]',
        output_tokens=5,
        finish_reason="MAX_TOKENS",
        outcome="truncated",
    ),
    _case(
        "gemini-error-in-array",
        _gemini("streamGenerateContent"),
        JSON,
        [_GEMINI_CHUNKS[1], _GEMINI_ERROR],
        **_FAILED,
    ),
    _case(
        "gemini-plain-error-among-events",
        _gemini("streamGenerateContent?alt=sse"),
        SSE,
        sse(_GEMINI_CHUNKS[2]) + json.dumps(_GEMINI_ERROR, indent=2).encode(),
        **_FAILED,
    ),
    _case(
        "gemini-blocked-prompt-stream",
        _gemini("streamGenerateContent?alt=sse"),
        SSE,
        sse({"promptFeedback": {"blockReason": "SAFETY"}}),
        text="",
        outcome="refused",
    ),
    _case(
        "code-assist",
        (
            "gemini.generate",
            "/v1internal:streamGenerateContent?alt=sse",
            {"model": GEMINI, "request": _gemini("")[2] | {"session_id": "s1"}},
        ),
        SSE,
        sse(*({"response": chunk, "traceId": "t"} for chunk in _GEMINI_CHUNKS)),
        requested_model=GEMINI,
        served_model=GEMINI,
        input_tokens=4,
        outcome="truncated",
    ),
    _case(
        "gemini-embeddings",
        (
            "gemini.embeddings",
            "/v1beta/models/gemini-embedding-001:batchEmbedContents",
            {"requests": [{"content": {"parts": [{"text": "Hello"}]}}]},
        ),
        JSON,
        {"embeddings": [{"values": [0.5, 0.25]}]},
        requested_model="gemini-embedding-001",
        input_tokens=None,
        outcome="complete",
    ),
    _case(
        "vertex-embeddings",
        (
            "gemini.embeddings",
            "/v1/projects/p/locations/l/publishers/google/models/text-embedding-005:predict",
            {"instances": [{"content": "Hello"}, {"content": "Bye"}]},
        ),
        JSON,
        {"predictions": [{"embeddings": {"values": [0.5], "statistics": {"token_count": 2}}}] * 2},
        input_tokens=4,
        outcome="complete",
    ),
]

_BEDROCK = [
    _case(
        "converse-throttled-in-stream",
        _bedrock(_NOVA, "converse-stream"),
        AWS,
        aws_events(*_CONVERSE_START) + encode_exception("throttlingException", "Slow down."),
        text="Hi",
        **_FAILED,
    ),
    _case(
        "converse-guardrail",
        _bedrock(_NOVA, "converse-stream"),
        AWS,
        aws_events(*_CONVERSE_START, {"messageStop": {"stopReason": "guardrail_intervened"}}),
        served_model=None,
        outcome="refused",
    ),
    _case(
        "converse-prompt-router",
        _bedrock(_ROUTER.replace("/", "%2F"), "converse-stream"),
        AWS,
        aws_events(
            *_CONVERSE_START,
            {"messageStop": {"stopReason": "end_turn"}},
            {"metadata": {"trace": {"promptRouter": {"invokedModelId": _ROUTED}}}},
        ),
        requested_model=_ROUTER,
        served_model=_ROUTED,
        outcome="complete",
    ),
    _case(
        "invoke-claude-error-in-stream",
        _bedrock(BEDROCK_CLAUDE, _STREAM, messages=HELLO),
        AWS,
        aws_chunks(message_start(), *text_events(0, "Hi"))
        + encode_exception("modelStreamErrorException", "Broke."),
        served_model=CLAUDE,
        text="Hi",
        **_FAILED,
    ),
    _case(
        "invoke-nova",
        _bedrock(_NOVA, "invoke", messages=_CONVERSE_HELLO, toolConfig={"tools": []}),
        JSON,
        {
            "output": {"message": {"content": [{"toolUse": {"toolUseId": "t", "name": "find"}}]}},
            "stopReason": "tool_use",
            "usage": {"inputTokens": 3, "outputTokens": 2, "cacheReadInputTokenCount": 10},
        },
        tool_calls=["find"],
        input_tokens=13,
        outcome="tool_call",
    ),
    _case(
        "invoke-nova-stream",
        _bedrock(_NOVA, _STREAM),
        AWS,
        aws_chunks(
            *_CONVERSE_START,
            {"messageStop": {"stopReason": "max_tokens"}},
            {"metadata": {"usage": {"inputTokens": 3, "outputTokens": 2}}} | _invoke_metrics(3, 2),
        ),
        text="Hi",
        output_tokens=2,
        outcome="truncated",
    ),
    _case(
        "invoke-openai-stream",
        _bedrock("openai.gpt-oss-20b-1:0", _STREAM, messages=HELLO),
        AWS,
        aws_chunks(chat_chunk({"content": "Hi"}), chat_chunk({}, "stop") | _invoke_metrics(7, 1)),
        text="Hi",
        input_tokens=7,
        outcome="complete",
    ),
    _case(
        "invoke-mistral-stream",
        _bedrock("mistral.mistral-7b-instruct-v0:2", _STREAM, prompt="[INST] Hello [/INST]"),
        AWS,
        aws_chunks(
            {"outputs": [{"text": "H", "stop_reason": None}]},
            {"outputs": [{"text": "i", "stop_reason": "stop"}]} | _invoke_metrics(9, 2),
        ),
        text="Hi",
        input_tokens=9,
        outcome="complete",
    ),
    _case(
        "invoke-titan-guardrail",
        _bedrock("amazon.titan-text-express-v1", "invoke", inputText="Hello"),
        JSON,
        {"results": [{"outputText": "Blocked."}], "amazon-bedrock-guardrailAction": "INTERVENED"},
        text="Blocked.",
        input_tokens=None,
        outcome="refused",
    ),
]

EXTRA_EXCHANGES = (*_ANTHROPIC, *_OPENAI, *_GOOGLE, *_BEDROCK)
