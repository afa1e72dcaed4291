"""Failures reported against other tracers (F5 and so on), and each provider's oddities."""

import pytest

from modeltap.call import Charge
from modeltap.dialects import dialect_named
from modeltap.messages import Other, Reasoning, ToolCall
from tests.dialects.reading import cut, decode_stream
from tests.support.extra_exchanges import (
    AWS,
    GPT,
    SSE,
    aws_events,
    block_events,
    chat_chunk,
    converse_delta,
    gemini_chunk,
    message_end,
    message_start,
    response_event,
    sse,
    text_events,
)

ANTHROPIC, CHAT, RESPONSES = "anthropic.messages", "openai.chat", "openai.responses"
GEMINI, CONVERSE = "gemini.generate", "bedrock.converse"


def read(name, body):
    return dialect_named(name).read_reply(body, {})


def streamed(name, *events):
    content_type, data = (AWS, aws_events(*events)) if name == CONVERSE else (SSE, sse(*events))
    return decode_stream(dialect_named(name), content_type, [data]).body()


def call_chunk(index, call_id=None, name=None, arguments=""):
    call = {"id": call_id, "function": {"name": name, "arguments": arguments}}
    return chat_chunk({"tool_calls": [call if index is None else call | {"index": index}]})


def test_f5_the_last_model_that_is_not_empty_counts():
    first = {"id": "", "model": "", "choices": []}
    last = {"id": "", "model": "", "choices": [{"index": 0, "content_filter_results": {}}]}
    reply = read(CHAT, streamed(CHAT, first, chat_chunk({"content": "Hi"}, "stop"), last))
    assert (reply.served_model, reply.response_id, reply.outcome) == (GPT, "chatcmpl-1", "complete")
    assert read(CHAT, streamed(CHAT, first, last)).served_model is None


def test_a_change_of_model_among_text_chunks_is_seen():
    chunks = [chat_chunk({"content": "a"})] * 3 + [chat_chunk({"content": "b"}, model="other")]
    reply = read(CHAT, streamed(CHAT, *chunks))
    assert (reply.served_model, reply.message.text) == ("other", "aaab")


def test_f7_an_incomplete_response_without_text_is_truncated():
    details, usage = {"reason": "max_output_tokens"}, {"input_tokens": 3, "output_tokens": 16}
    end = response_event("incomplete", status="incomplete", incomplete_details=details, usage=usage)
    reply = read(RESPONSES, streamed(RESPONSES, end))
    assert (reply.outcome, reply.finish_reason) == ("truncated", "max_output_tokens")
    assert reply.output_tokens == 16


@pytest.mark.parametrize(
    ("name", "body"),
    [
        (ANTHROPIC, {"stop_reason": "novel"}),
        (CHAT, {"choices": [{"finish_reason": "novel"}]}),
        (RESPONSES, {"status": "incomplete", "incomplete_details": {"reason": "novel"}}),
        (GEMINI, {"candidates": [{"finishReason": "novel"}]}),
        (CONVERSE, {"stopReason": "novel"}),
        ("bedrock.invoke", {"generation": "", "stop_reason": "novel"}),
    ],
)
def test_f7_an_unknown_reason_is_kept_and_never_complete(name, body):
    reply = read(name, body)
    assert (reply.outcome, reply.finish_reason) == ("unknown", "novel")
    assert (reply.input_tokens, reply.output_tokens) == (None, None)


def test_f8_refusal_and_a_full_context_window():
    assert read(ANTHROPIC, {"stop_reason": "refusal"}).outcome == "refused"
    assert read(ANTHROPIC, {"stop_reason": "model_context_window_exceeded"}).outcome == "truncated"


def test_f9_an_error_among_chunks_keeps_its_type_and_message():
    error = {"choices": [], "error": {"type": "server_error", "message": "Broke."}}
    reply = read(CHAT, streamed(CHAT, chat_chunk({"content": "Hi"}), error, b"[DONE]"))
    assert (reply.outcome, reply.error_type) == ("error", "server_error")
    assert (reply.error_message, reply.message.text) == ("Broke.", "Hi")


@pytest.mark.parametrize("name", [ANTHROPIC, CHAT, RESPONSES, GEMINI])
def test_f9_an_error_event_need_not_be_json(name):
    decoder = decode_stream(dialect_named(name), SSE, [b"event: error\ndata: upstream reset\n\n"])
    assert read(name, decoder.body()).error_message == "upstream reset"


def test_f10_a_stream_is_unfinished_until_every_choice_has_stopped():
    data = sse(chat_chunk({"content": "b"}, index=1), chat_chunk({"content": "a"}, "stop"))
    decoder = decode_stream(dialect_named(CHAT), SSE, [data])
    assert not decoder.finished
    assert [choice["message"]["content"] for choice in decoder.body()["choices"]] == ["a", "b"]


def test_f11_a_blocked_prompt_is_a_refusal():
    reply = read(GEMINI, {"promptFeedback": {"blockReason": "OTHER"}})
    assert (reply.outcome, reply.finish_reason) == ("refused", "OTHER")


@pytest.mark.parametrize(
    "calls",
    [
        [(0, "a", "f"), (1, "b", "g", '{"y"'), (0, None, None, '{"x":1}'), (1, None, None, ":2}")],
        [(0, "a", "f", '{"x":1}'), (0, "b", "g", '{"y"'), (0, None, None, ":2}")],
        [(0, "a", "f", '{"x"'), (0, "b", "g", '{"y":2}'), (0, "a", "f", ":1}")],
        [(None, "a", "f", '{"x":1}'), (None, "b", "g", '{"y":2}')],
    ],
    ids=["interleaved", "same index", "same index, interleaved", "no index"],
)
def test_f12_parallel_tool_calls_stay_apart(calls):
    reply = read(CHAT, streamed(CHAT, *(call_chunk(*call) for call in calls)))
    assert reply.message.tool_calls == [ToolCall("a", "f", {"x": 1}), ToolCall("b", "g", {"y": 2})]


def test_a_forced_call_is_a_tool_call_but_a_cut_one_is_truncated():
    start = call_chunk(0, "a", "f", '{"x"')
    rest = call_chunk(0, arguments=":1}")
    assert read(CHAT, streamed(CHAT, start, rest, chat_chunk({}, "stop"))).outcome == "tool_call"
    reply = read(CHAT, streamed(CHAT, start, chat_chunk({}, "length")))
    assert reply.outcome == "truncated"
    assert reply.message.tool_calls == [ToolCall("a", "f", '{"x"', malformed=True)]


def test_f13_the_latest_count_of_each_kind_wins():
    end = message_end(input_tokens=None, cache_read_input_tokens=7)
    reply = read(ANTHROPIC, streamed(ANTHROPIC, message_start(), *end))
    assert (reply.input_tokens, reply.output_tokens) == (12, 15)


def test_f14_cached_tokens_count_once():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200}
    assert read(ANTHROPIC, {"usage": usage}).input_tokens == 1205
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}}
    assert read(CHAT, {"usage": usage}).input_tokens == 1000


def test_input_includes_cached_tokens_that_a_server_counts_apart():
    usage = {"prompt_tokens": 7, "prompt_tokens_details": {"cached_tokens": 161}}
    assert read(CHAT, {"usage": usage}).input_tokens == 168


def test_f15_one_hour_writes_survive_the_final_usage():
    lifetimes = {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 100_000}
    start = message_start(cache_creation_input_tokens=100_020, cache_creation=lifetimes)
    reply = read(ANTHROPIC, streamed(ANTHROPIC, start, *message_end(cache_creation=None)))
    assert (reply.cache_write_tokens, reply.cache_write_1h_tokens) == (100_020, 100_000)
    details = [{"ttl": "1h", "inputTokens": 9}, {"ttl": "5m", "inputTokens": 1}]
    assert read(CONVERSE, {"usage": {"cacheDetails": details}}).cache_write_1h_tokens == 9


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_f17_every_split_point_and_line_ending(newline):
    data = b"\xef\xbb\xbf" + sse(chat_chunk({"content": "北"})) + b": ping\n\n"
    data += sse(chat_chunk({"content": "京"})).replace(b'"choices"', b'\ndata: "choices"')
    data = (data + b"data: [DONE]").replace(b"data: ", b"data:").replace(b"\n", newline)
    for at in range(len(data)):
        decoder = decode_stream(dialect_named(CHAT), SSE, [data[:at], data[at:]])
        assert (read(CHAT, decoder.body()).message.text, decoder.finished) == ("北京", True)


@pytest.mark.parametrize("content_type", [SSE, "application/json"])
def test_f20_a_huge_line_in_small_pieces(content_type):
    image = {"inlineData": {"mimeType": "image/png", "data": "AAAA" * 2**20}}
    end = gemini_chunk(reason="STOP", usageMetadata={"candidatesTokenCount": 9})
    dialect = dialect_named("gemini.generate.stream")
    decoder = decode_stream(dialect, content_type, cut(sse(gemini_chunk(image), end), 64))
    reply = dialect.read_reply(decoder.body(), {})
    assert (reply.message.parts[0].size, reply.output_tokens) == (3 * 2**20, 9)


def test_f23_an_empty_thinking_block_keeps_its_signature():
    block = {"type": "thinking", "thinking": "", "signature": ""}
    events = block_events(0, block, {"type": "signature_delta", "signature": "c2ln+/=="})
    body = streamed(ANTHROPIC, message_start(), *events, *text_events(1, "Hi"), *message_end())
    assert body["content"] == [block | {"signature": "c2ln+/=="}, {"type": "text", "text": "Hi"}]
    assert read(ANTHROPIC, body).message.parts[0] == Reasoning("")


def test_f23_signatures_of_the_other_apis():
    signed = {"text": "", "thoughtSignature": "c2ln"}
    body = streamed(GEMINI, *(gemini_chunk(p) for p in ({"text": "H"}, {"text": "i"}, signed)))
    assert body["candidates"][0]["content"]["parts"] == [{"text": "Hi"}, signed]

    thoughts = [{"text": "H"}, {"text": "m"}, {"signature": "c2ln"}]
    whole = {"text": "Hm", "signature": "c2ln"}
    body = streamed(CONVERSE, *(converse_delta({"reasoningContent": t}) for t in thoughts))
    assert body["output"]["message"]["content"] == [{"reasoningContent": {"reasoningText": whole}}]

    kind = {"type": "reasoning.text", "index": 0}
    body = streamed(CHAT, *(chat_chunk({"reasoning_details": [kind | t]}) for t in thoughts))
    assert body["choices"][0]["message"]["reasoning_details"] == [kind | whole]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_joined_and_is_not_text(field):
    chunks = [chat_chunk({field: letter, "content": None}) for letter in "abc"]
    message = read(CHAT, streamed(CHAT, *chunks, chat_chunk({"content": "Hi"}))).message
    assert (message.parts[0], message.text) == (Reasoning("abc"), "Hi")


def test_citations_are_kept():
    citation = {"type": "char_location", "cited_text": "x"}
    events = block_events(
        0, {"type": "text", "text": "Hi"}, {"type": "citations_delta", "citation": citation}
    )
    assert streamed(ANTHROPIC, *events)["content"][0]["citations"] == [citation]


def test_a_withdrawn_tool_call_is_shown_but_is_no_call():
    block = {"type": "tool_use", "id": "t", "name": "f", "input": {}}
    fragment = {"type": "input_json_delta", "partial_json": '{"a'}
    events = block_events(0, block, fragment, incomplete=True)
    body = streamed(ANTHROPIC, message_start(), *events, *message_end("max_tokens"))
    shown = {"type": "incomplete_tool_use", "id": "t", "name": "f", "partial_json": '{"a'}
    assert body["content"] == []
    assert read(ANTHROPIC, body).message.parts == [Other("incomplete_tool_use", shown)]


def test_vertex_streams_arguments_by_path():
    def partial(path, **value):
        return {"partialArgs": [{"jsonPath": path} | value], "willContinue": True}

    calls = [
        {"name": "f", "willContinue": True},
        partial("$.stops[0].city", stringValue="Os"),
        partial("$.stops[0].city", stringValue="lo"),
        partial("$.days", numberValue=2),
        partial("$.stops[999999999]", nullValue=None),
        {},
        {"name": "g", "args": {}},
    ]
    body = streamed(GEMINI, *(gemini_chunk({"functionCall": call}) for call in calls))
    first = ToolCall(None, "f", {"stops": [{"city": "Oslo"}], "days": 2})
    assert read(GEMINI, body).message.tool_calls == [first, ToolCall(None, "g", {})]


@pytest.mark.parametrize(
    ("name", "opening", "output"),
    [
        (ANTHROPIC, [message_start(), {"type": "ping"}, text_events(0)[0]], text_events(0, "a")[1]),
        (CHAT, [chat_chunk({"role": "assistant", "content": ""})], call_chunk(0, "a", "f")),
        (GEMINI, [gemini_chunk({"text": ""})], gemini_chunk({"text": "a"})),
        (
            RESPONSES,
            [{"type": "response.output_item.added", "item": {"type": "reasoning"}}],
            {"type": "response.output_text.delta", "output_index": 1, "delta": "a"},
        ),
    ],
)
def test_opening_events_are_not_output(name, opening, output):
    decoder = dialect_named(name).stream_decoder(SSE)
    decoder.feed(sse(*opening))
    assert not decoder.has_output
    decoder.feed(sse(output))
    assert decoder.has_output


def iteration(kind, model, output_tokens):
    return {"type": kind, "model": model, "input_tokens": 10, "output_tokens": output_tokens}


def test_iterations_are_charged_where_the_totals_leave_some_out():
    turns = [iteration("message", None, 1), iteration("message", None, 2)]
    assert read(ANTHROPIC, {"usage": {"iterations": turns}}).charges == ()
    turns.append(iteration("advisor_message", "big", 3))
    charges = read(ANTHROPIC, {"usage": {"iterations": turns}}).charges
    assert charges == (Charge(None, 10, 1), Charge(None, 10, 2), Charge("big", 10, 3))


@pytest.mark.parametrize(
    ("category", "output_tokens", "billed_input"),
    [("cyber", 0, 0), (None, 0, 0), ("bio", 0, 10), ("cyber", 4, 10)],
)
def test_a_refusal_before_any_output_is_billed_by_category(category, output_tokens, billed_input):
    declined = iteration("message", "first", output_tokens)
    handover = {"type": "fallback", "to": {"model": "second"}, "trigger": {"category": category}}
    usage = {"iterations": [declined, iteration("fallback_message", "second", 5)]}
    reply = read(ANTHROPIC, {"content": [handover], "usage": usage})
    assert reply.charges == (Charge("first", billed_input, output_tokens), Charge("second", 10, 5))

    refusal = {"stop_reason": "refusal", "stop_details": {"category": category}}
    reply = read(
        ANTHROPIC, refusal | {"usage": {"input_tokens": 10, "output_tokens": output_tokens}}
    )
    assert reply.charges == (() if billed_input else (Charge(),))


def test_a_fallback_without_a_block_shows_in_the_usage():
    end = message_end(iterations=[iteration("fallback_message", "second", 5)])
    reply = read(ANTHROPIC, streamed(ANTHROPIC, message_start(), *end))
    assert (reply.served_model, reply.fallback) == ("second", True)


@pytest.mark.parametrize(
    ("name", "body", "context"),
    [
        (ANTHROPIC, {"usage": {"speed": "fast"}}, {"speed": "fast"}),
        (
            ANTHROPIC,
            {"usage": {"service_tier": "batch"}},
            {"service_tier": "batch", "processing": "batch"},
        ),
        (CHAT, {"service_tier": "flex"}, {"service_tier": "flex"}),
        (GEMINI, {"usageMetadata": {"trafficType": "ON_DEMAND_FLEX"}}, {"service_tier": "flex"}),
        (CONVERSE, {"serviceTier": {"type": "priority"}}, {"service_tier": "priority"}),
        (RESPONSES, {}, {}),
    ],
)
def test_price_context(name, body, context):
    assert read(name, body).price_context == context


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("openai.embeddings", {"data": [{"embedding": ["BULK"]}], "usage": {"prompt_tokens": 1}}),
        ("gemini.embeddings", {"embedding": {"values": ["BULK"]}}),
        ("bedrock.invoke.embeddings", {"embeddings": {"float": [["BULK"]]}}),
        (CHAT, {"choices": [{"message": {"content": "Hi"}, "logprobs": {"content": ["BULK"]}}]}),
        (RESPONSES, {"instructions": "BULK", "tools": ["BULK"], "status": "completed"}),
        (
            RESPONSES,
            {"output": [{"content": [{"type": "text", "text": "Hi", "logprobs": "BULK"}]}]},
        ),
        (GEMINI, {"candidates": [{"finishReason": "STOP", "logprobsResult": "BULK"}]}),
    ],
)
def test_a_stored_reply_drops_only_bulk(name, body):
    stored = dialect_named(name).stored_reply(body)
    assert "BULK" in repr(body)
    assert "BULK" not in repr(stored)
    assert read(name, stored) == read(name, body)


def test_a_cut_messages_stream_does_not_take_its_placeholder_for_the_output():
    reply = read(ANTHROPIC, streamed(ANTHROPIC, message_start(), *text_events(0, "many words")))
    assert (reply.input_tokens, reply.output_tokens) == (5, None)
