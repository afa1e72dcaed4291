import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltap.dialects import find_route, split_request
from modeltap.privacy import personal_data
from modeltap_evals.case import Case, Step, Turn, encode_case
from modeltap_evals.datasets.masking import mask_case
from tests.support.corpus import corpus

VALUES = (
    *("ann@example.org", "+44 20 7946 0958", "(415) 555-2671", "4242 4242 4242 4242"),
    *("GB82 WEST 1234 5698 7654 32", "078-05-1120", "93.184.216.34"),
)


def masked(*messages, users=(), **fields):
    case = Case(messages=list(messages), **fields)
    mask_case(case, users)
    return case


def user(text):
    return {"role": "user", "content": text}


def test_one_value_has_one_stand_in_however_and_wherever_it_is_spelt():
    arguments = '{"to": "ANN@example.org",\n "body": "Hi\\nbo@example.org", "tel": 4155552671}'
    case = masked(
        {"role": "assistant", "tool_calls": [{"function": {"arguments": arguments}}]},
        user("I am ann@example.org, on (415) 555-2671 or +14155552671."),
        user("See /find?mail=ann%40example.org and {'body': 'Hi\\nbo@example.org'}"),
        must_mention=["ann@example.org"],
        state={"id": "ann@example.org", "bo@example.org": 1},
    )
    assert case.messages[0]["tool_calls"][0]["function"]["arguments"] == (
        '{"to": "person1@masked.example",\n "body": "Hi\\nperson2@masked.example", '
        '"tel": 2025550101}'
    )
    assert case.messages[1:] == [
        user("I am person1@masked.example, on 202-555-0101 or +12025550101."),
        user("See /find?mail=person1%40masked.example and {'body': 'Hi\\nperson2@masked.example'}"),
    ]
    assert case.must_mention == ["person1@masked.example"]
    assert case.state == {"id": "person1@masked.example", "person2@masked.example": 1}
    assert case.masked == {"email": 2, "phone": 1}


@pytest.mark.parametrize("value", VALUES[:5])
def test_a_stand_in_has_the_form_of_what_it_replaces(value):
    [before], [after] = (personal_data.find(t) for t in (value, masked(input=value).input))
    assert before.kind == after.kind
    assert before.identity != after.identity


def test_user_ids_go_from_options_replies_and_text():
    options = {"user": "u_48213", "metadata": {"user_id": "ann", "plan": "pro"}, "seed": 7}
    step = Step(options=options, reply={"user": "u_48213"}, allowed_ids="u_48213,INV-1")
    case = masked(
        user("ann is u_48213 or cust-77, not u_482134"),
        users=["cust-77"],
        turns=[Turn(steps=[step])],
    )
    assert step.options == {
        "user": "user-2",
        "metadata": {"user_id": "user-3", "plan": "pro"},
        "seed": 7,
    }
    assert (step.reply, step.allowed_ids) == ({"user": "user-2"}, "user-2,INV-1")
    assert case.messages == [user("ann is user-2 or user-1, not u_482134")]


def test_a_user_who_is_only_a_label_is_not_counted_as_masked():
    assert masked(user("Hello"), users=["cust-77"]).masked == {}
    assert masked(user("I am ann@example.org"), users=["cust-77"]).masked == {"email": 1}
    assert masked(user("I am cust-77"), users=["cust-77"]).masked == {"user_id": 1}


def test_a_reply_does_not_keep_the_address_in_its_tokens():
    tokens = {"content": [{"token": piece} for piece in ("ann", "@example", ".org")]}
    reply = {"message": {"content": "ann@example.org, about plan-2024"}, "logprobs": tokens}
    step = Step(options={"logprobs": True, "prompt_cache_key": "plan-2024"}, reply=reply)
    masked(turns=[Turn(steps=[step])])
    assert step.options == {"logprobs": True, "prompt_cache_key": "user-1"}
    said = {"content": "person1@masked.example, about plan-2024"}
    assert step.reply == {"message": said, "logprobs": {}}


def test_ids_signatures_and_media_stay_and_signed_reasoning_is_never_edited():
    blob = "AAAA/+14155552671/BBBB/4242424242424242/CC=="
    kept = [
        {"type": "thinking", "thinking": "A plain thought.", "signature": blob},
        {"type": "redacted_thinking", "data": blob},
        {"type": "reasoning", "encrypted_content": blob},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{blob}"}},
        {"type": "tool_use", "id": "call-415-555-2671", "input": {}, "thoughtSignature": blob},
    ]
    telling = {"type": "thinking", "thinking": "She is ann@example.org.", "signature": blob}
    case = masked(user("+14155552671"), {"role": "assistant", "content": [telling, *kept]})
    assert case.messages[1]["content"] == kept
    assert case.masked == {"email": 1, "phone": 1, "signed_reasoning": 1}


texts = st.lists(st.sampled_from([*VALUES, "plain", '"', "\\", "é"]), max_size=4).map(", \n".join)
values = st.recursive(
    texts | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@given(values, st.booleans())
def test_json_in_a_string_is_masked_as_the_value_itself_would_be(value, is_escaped):
    text = json.dumps([value], ensure_ascii=is_escaped)
    as_text = masked({"arguments": text}).messages[0]["arguments"]
    assert json.loads(as_text) == masked({"arguments": [value]}).messages[0]["arguments"]
    assert not any(each in as_text for each in VALUES)


def test_real_requests_change_only_where_something_is_counted():
    changed = 0
    for each in corpus():
        if route := find_route(each.method, each.path.partition("?")[0]):
            history = split_request(route.dialect, each.request_body).history
            case = Case(messages=[msgspec.json.decode(item) for item in history])
            before = encode_case(case)
            mask_case(case)
            assert (encode_case(case) != before) == bool(case.masked), each.id
            changed += bool(case.masked)
    assert changed < len(corpus()) / 20


def test_a_contact_that_answers_are_searched_for_stays_unless_the_conversation_has_it():
    case = Case(
        input="I am ann@example.org. Who can help?",
        must_mention=[["help@example.org", "(415) 555-2671"], "ann@example.org"],
        forbidden_references=["boss@example.org", "4242 4242 4242 4242"],
        expected="You can write to help@example.org, as bo@example.org did last week.",
        turns=[Turn(expected="desk@example.org")],
    )
    assert mask_case(case) == 4
    assert case.must_mention == [["help@example.org", "(415) 555-2671"], "person1@masked.example"]
    assert case.forbidden_references == ["boss@example.org", "4000 0000 0000 0010"]
    assert "help@example.org, as person2@masked.example did" in case.expected
    assert case.turns[0].expected == "desk@example.org"
