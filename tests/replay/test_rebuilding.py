import json
import time

import pytest

from modeltap.config import Config
from modeltap.dialects import find_route
from modeltap.errors import ModeltapError
from modeltap.recording import Exchange, new_ids, target_of
from modeltap_evals import Settings, Variant
from modeltap_evals.case import decode_case, encode_case, recorded_requests
from modeltap_evals.case_from_calls import case_from_calls
from modeltap_evals.replay.answers import Failure
from modeltap_evals.replay.changes import changed, system_text
from modeltap_evals.replay.provider import ProviderCaller
from modeltap_evals.replay.scenes import scenes_of
from tests.replay.stage import NEW, OLD, call, case, questions, replay
from tests.support.corpus import corpus
from tests.support.replies import CLAUDE_MODEL, chat_reply, claude_events, claude_reply, question
from tests.support.upstream import Answer

LOCAL = "http://127.0.0.1:9"


@pytest.fixture(scope="module")
def recorded(make_collector):
    """Each successful exchange of the corpus, and its case after the store and a file."""
    collector, pairs = make_collector(), {}
    for each in corpus():
        if each.expect.get("error") or each.api in ("other", "openai.embeddings"):
            continue
        target = target_of("up", LOCAL, each.method, each.path)
        seen = Exchange(*new_ids(None), "corpus", target, each.request_headers, time.time(), 0)
        seen.request.add(each.request_body)
        seen.reply.add(each.response_body)
        seen.status, seen.response_headers, seen.ending = 200, each.response_headers, "whole"
        pairs[seen.span_id] = each, seen
    collector.add(*(seen for _, seen in pairs.values()))
    calls = collector.get("/api/calls", limit=1000)["calls"]
    assert len(calls) == len(pairs) > 350
    return [
        (pairs[each["span_id"]][0], decode_case(encode_case(case_from_calls("case", [each]))))
        for each in calls
        if each["operation"] != "embeddings"
    ]


def as_recorded(exchange):
    """The token of an MCP server is never stored."""
    request = json.loads(exchange.request_body)
    for tool in request.get("tools") or ():
        if "authorization" in tool:
            tool["authorization"] = "[masked]"
    return request


def test_every_exchange_of_the_corpus_rebuilds(recorded):
    caller = ProviderCaller(Variant(), Settings(allow_mcp=True), Config())
    for original, made in recorded:
        [(_, _, request)] = recorded_requests(made)
        sent = as_recorded(original)
        assert json.loads(request.body()) == sent, original.id
        if not sent.get("conversation"):
            [scene] = scenes_of(made, Settings())
            outgoing = caller.prepare(scene, scene.cues[0])
            assert json.loads(outgoing.body) == sent, original.id
            assert outgoing.where.partition("?")[0] == LOCAL + original.path.partition("?")[0]


def test_a_new_model_changes_nothing_else(recorded):
    for original, made in recorded:
        [(_, _, request)] = recorded_requests(made)
        new = changed(request, Variant(model="next-1"))
        route, body = (
            find_route("POST", new.endpoint.path.partition("?")[0]),
            json.loads(new.body()),
        )
        assert {route.model, route.deployment, body.get("model")} - {None} == {"next-1"}, (
            original.id
        )
        assert body | {"model": 0} == as_recorded(original) | {"model": 0}


def test_a_new_system_prompt_changes_nothing_else(recorded):
    def rest(request):
        read = request.dialect.read_message
        return (
            [m for m in request.history if read(m).role != "system"],
            request.tools,
            request.options,
        )

    for original, made in recorded:
        [(_, _, request)] = recorded_requests(made)
        try:
            new = changed(request, Variant(system="Be brief. {{recorded}}"))
        except Failure:
            assert original.api == "bedrock.invoke"  # a bare prompt
            continue
        assert system_text(new) == f"Be brief. {system_text(request)}", original.id
        assert rest(new) == rest(request)
        assert "Be brief." in new.body().decode()


def test_edited_and_trimmed_histories_rebuild_with_each_message_once():
    a, b, c, d = (
        {"role": role, "content": role + str(n)} for n, role in enumerate(["user", "assistant"] * 2)
    )
    requests = [
        question(messages=[a]),
        question(messages=[a, b, c], temperature=1),
        question(messages=[c, d | {"content": "edited"}, a], tools=[{"name": "t"}]),
        question(messages=[a, a]),
    ]
    made = decode_case(encode_case(case(1, [call(LOCAL, each, chat_reply()) for each in requests])))
    assert [json.loads(request.body()) for *_, request in recorded_requests(made)] == requests
    assert (len(made.messages), len(made.turns), made.input) == (4, 4, "user0")


def test_signatures_tool_ids_and_cache_marks_go_back_as_they_came(upstream):
    thinking = {"type": "thinking", "thinking": "", "signature": "EqQB+/=="}
    use = {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Found"}
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": [thinking, use]},
        {"role": "user", "content": [result]},
    ]
    block = {"type": "text", "text": "Old", "cache_control": {"type": "ephemeral"}}
    request = question(model=CLAUDE_MODEL, messages=messages, system=[block], stream=True, top_k=3)
    headers = {"anthropic-beta": "thinking-1", "user-agent": "app"}
    step = call(upstream.url, request, claude_reply(), "anthropic.messages", "/v1/messages")
    upstream.respond = lambda received: Answer(steps=claude_events())
    candidate = Variant(system="New", parameters={"top_k": None, "thinking.type": "adaptive"})

    summary = replay([case(1, [step | {"request_headers": headers}])], candidate)

    new, old = upstream.received
    assert old.json == request
    del request["top_k"]
    assert new.json == request | {
        "system": [block | {"text": "New"}],
        "thinking": {"type": "adaptive"},
    }
    assert (new.headers["anthropic-beta"], new.headers["x-modeltap-replay"]) == ("thinking-1", "1")
    assert (summary.errors, summary.metrics["word_overlap"].candidate.mean) == (0, 1)


def response(name, model=OLD):
    output = [{"type": "message", "role": "assistant", "content": name}]
    return {"id": name, "model": model, "status": "completed", "output": output}


def held_by_provider(url, first, second):
    requests = {"model": OLD, "input": "One"} | first, {"model": OLD, "input": "Two"} | second
    pairs = zip(requests, ("r1", "r2"), strict=True)
    return case(
        1, [call(url, r, response(n), "openai.responses", "/v1/responses") for r, n in pairs]
    )


WHOLE = [
    {"role": "user", "content": "One"},
    *response("r1")["output"],
    {"role": "user", "content": "Two"},
]


def test_a_history_that_the_provider_has_forgotten_is_spelt_out(upstream):
    gone = Answer({"error": {"message": "Previous response with id 'r1' not found."}}, status=400)
    upstream.respond = lambda got: (
        gone if "previous_response_id" in got.json else Answer(response("r", got.json["model"]))
    )
    made = held_by_provider(upstream.url, {}, {"previous_response_id": "r1"})
    assert replay([made], turn="last").errors == 0
    assert upstream.received[0].json == {"model": NEW, "input": "Two", "previous_response_id": "r1"}
    assert upstream.received[1].json == {"model": NEW, "input": WHOLE}


def test_a_stored_conversation_is_never_added_to(upstream):
    upstream.respond = lambda got: Answer(response("r", got.json["model"]))
    replay([held_by_provider(upstream.url, {"conversation": "c"}, {"conversation": "c"})], turn=2)
    assert [each.json for each in upstream.received] == [
        {"model": model, "input": WHOLE} for model in (NEW, OLD)
    ]


def test_tools_that_the_provider_would_run_over_mcp_need_consent(upstream):
    cases = questions(upstream.url, 1, tools=[{"type": "mcp", "server_label": "shop"}])
    with pytest.raises(ModeltapError, match="--allow-mcp"):
        replay(cases)
    assert not upstream.received


def test_a_written_case_reaches_anthropic_in_its_own_shape(upstream):
    use = {"id": "c1", "function": {"name": "find", "arguments": '{"n": 1}'}}
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "tool_calls": [use]},
        {"role": "tool", "tool_call_id": "c1", "content": "Found"},
        {"role": "assistant", "content": "Done"},
        {"role": "user", "content": "Thanks"},
    ]
    written = {"system": "Be kind", "messages": messages, "tools": [{"function": {"name": "find"}}]}
    upstream.respond = lambda received: Answer(claude_reply())
    config = {"upstreams": {"anthropic": {"url": upstream.url}}}
    replay([written], Variant(model=CLAUDE_MODEL), config=config, turn="last")
    [sent] = upstream.received
    assert (sent.path, sent.json["system"]) == ("/v1/messages", "Be kind")
    assert sent.json["tools"] == [{"name": "find", "input_schema": {"type": "object"}}]
    assert [each["content"][0] for each in sent.json["messages"][1:3]] == [
        {"type": "tool_use", "id": "c1", "name": "find", "input": {"n": 1}},
        {"type": "tool_result", "tool_use_id": "c1", "content": "Found"},
    ]
