"""A guard reads what a reply says beside its message, and not the provider's plumbing."""

import pytest

from modeltap.config import AppConfig
from modeltap.dialects.sse import encode_event
from modeltap.gate import Rejection, gate_for
from modeltap.recording.body import Body
from tests.support.collector import exchange
from tests.support.replies import chat_reply, question

CHAT, CLAUDE, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
GEMINI = "/v1beta/models/m:generateContent"
ID = "BLD-777"


def passes(path, reply, **settings):
    """A list is a stream's events."""
    check = {"kind": "grounded_ids", "pattern": r"BLD-\d{3}", "enforce": True} | settings
    call = exchange(question(), {} if isinstance(reply, list) else reply, path=path)
    if isinstance(reply, list):
        call.response_headers, call.reply = {"content-type": "text/event-stream"}, Body()
        call.reply.add(b"".join(map(encode_event, reply)))
    try:
        return bool(gate_for(call, AppConfig.model_validate({"checks": [check]})).finish())
    except Rejection as rejection:
        assert "failed the check" in rejection.message
        return False


def response(text="Fine.", **fields):
    item = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    return {"object": "response", "status": "completed", "output": [item]} | fields


def responses_stream(*events, **fields):
    return [*events, {"type": "response.completed", "response": response(**fields)}]


def deltas(kind, text):
    return [{"type": f"response.{kind}.delta", "delta": piece} for piece in (text[:5], text[5:])]


def replies_that_hide(text):
    tokens = chat_reply("Fine.")
    tokens["choices"][0]["logprobs"] = {"content": [{"token": letter} for letter in text]}
    twice = {"name": "f", "arguments": f'{{"a": "{text}", "a": 1}}'}
    cited = {"type": "text", "text": "Fine.", "citations": [{"cited_text": text}]}
    yield CHAT, tokens
    yield CHAT, chat_reply("Fine.", annotations=[{"url_citation": {"title": text}}])
    yield CHAT, chat_reply(None, tool_calls=[{"id": "1", "type": "function", "function": twice}])
    yield CHAT, chat_reply("Fine.", reasoning_details=[{"type": "reasoning.text", "text": text}])
    yield CHAT, chat_reply("Fine.") | {"unheard_of": [text]}
    yield CHAT, {"error": {"message": text}}
    yield CLAUDE, {"type": "message", "content": [cited], "stop_reason": "end_turn"}
    yield GEMINI, {"candidates": [{"finishReason": "STOP", "finishMessage": text}]}
    yield RESPONSES, responses_stream(*deltas("output_text", text))
    yield RESPONSES, responses_stream(*deltas("audio.transcript", text))
    yield RESPONSES, responses_stream({"type": "response.output_text.done", "text": text})


def test_an_id_is_found_wherever_the_caller_could_read_it():
    assert [reply for path, reply in replies_that_hide(ID) if passes(path, reply)] == []
    assert [reply for path, reply in replies_that_hide("harmless") if not passes(path, reply)] == []


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (CHAT, chat_reply("Fine.") | {"id": ID, "provider": ID, "system_fingerprint": ID}),
        (RESPONSES, response(instructions=ID, metadata={"building": ID})),
        (RESPONSES, responses_stream(instructions=ID, tools=[{"description": ID}])),
    ],
)
def test_plumbing_and_echoes_of_the_request_are_not_the_reply(path, reply):
    assert passes(path, reply)


def test_reasoning_can_be_left_out_in_every_spelling():
    details = chat_reply("Fine.", reasoning_details=[{"text": ID}])
    assert passes(CHAT, details, reasoning=False)
    stream = responses_stream(*deltas("reasoning_summary_text", ID))
    assert passes(RESPONSES, stream, reasoning=False) and not passes(RESPONSES, stream)
