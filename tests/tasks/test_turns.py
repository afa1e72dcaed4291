import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from modeltap.config.tools import ToolConfig
from modeltap.messages import Message, Reasoning, Text, ToolCall, ToolResult
from modeltap.turns import describe_message, describe_turn

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 1'


def facts(role, *parts, rules=None):
    parts = [Text(part) if isinstance(part, str) else part for part in parts]
    return describe_message(Message(role, parts), rules or {})


def is_error(response, *, marker=None, tool="run", **rule):
    rules = {"run": ToolConfig(**rule)} if rule else {}
    history = [
        facts("assistant", ToolCall("call_1", tool, {})),
        facts("tool", ToolResult("call_1", response, is_error=marker), rules=rules),
    ]
    (result,) = describe_turn(None, history, None, {}).tool_results
    assert result.name == tool
    return result.error


@pytest.mark.parametrize(
    "response",
    [
        '{"error": "not found"}',
        ' {"error": {"code": 500, "message": "down"}, "request_id": "r1"}',
        '{"errors": [{"message": "no such field"}], "data": null}',
        '{"success": false, "message": "no stock"}',
        '{"isError": true, "content": [{"type": "text", "text": "down"}]}',
        '{"error": "' + "long " * 2000 + '"}',
        "{'error': 'timeout'}",
        {"status": "error", "error_message": "no such city"},
        {"result": TRACEBACK},
        TRACEBACK,
        "Error: connection refused",
        "requests.exceptions.ConnectionError: no route to host\n",
        "ValueError('no such order')",
        "TypeError: x is not a function\n    at run (/app/tools.js:3:9)",
        "An error occurred while running the tool. Please try again. Error: boom",
        "Error executing tool 'search' with kwargs {} with error:\n boom",
        "Error: boom\n Please fix your mistakes.",
        "No such order.\n\nFix the errors and try again.",
    ],
)
def test_a_result_that_is_an_error_as_a_whole_counts(response):
    assert is_error(response)


@pytest.mark.parametrize(
    "response",
    [
        "",
        '{"error": null, "total": 3}',
        '{"error": "", "errors": []}',
        '{"error": false}',
        '{"estimate": 4.1, "error": 0.03}',
        '{"status": "failed", "payment": "p_1"}',
        '{"error": "disk full", "host": {"name": "db1"}, "lines": ["a", "b"]}',
        '{"results": [{"error": "E21"}]}',
        '[{"error": "a log line"}]',
        '{"exit_code": 1, "error": "2 tests failed"}',
        "Error handling in Python: a guide",
        "Found 3 pages about Error: E21",
        "TypeError: x is not a function - Stack Overflow\nAsked 9 years ago. I get this when...",
        f"=== FAILURES ===\n{TRACEBACK}\n=== 1 failed, 40 passed ===",
        f"Exit code: 1\nWall time: 2 seconds\nOutput:\n{TRACEBACK}",
        "{" * 3000,
        '{"a":' * 800,
        None,
        17,
    ],
)
def test_a_result_that_only_mentions_an_error_does_not(response):
    assert not is_error(response)


def test_the_providers_marker_outranks_the_text():
    assert is_error("all is well", marker=True)
    assert not is_error(TRACEBACK, marker=False)


def test_a_users_rule_applies_to_its_tool_alone():
    assert is_error("status: DOWN", error_pattern="DOWN")
    assert is_error({"state": "DOWN"}, marker=False, error_pattern='"state":"DOWN"')
    assert not is_error("status: DOWN", tool="other", error_pattern="DOWN")
    assert not is_error("Exit code 1\n2 failed", marker=True, ok_pattern="^Exit code 1\n")
    assert is_error("Exit code 127", marker=True, ok_pattern="^Exit code 1\n")
    assert not is_error(TRACEBACK, read_text=False)
    assert is_error(TRACEBACK, tool="other", read_text=False)
    assert is_error("x", marker=True, read_text=False)


def test_a_pattern_that_backtracks_elsewhere_finishes():
    assert not is_error("a" * 200_000 + "b", error_pattern="^(a+)+$")


def test_a_bad_pattern_is_refused_with_its_reason():
    with pytest.raises(ValidationError, match=r"not an RE2 pattern: missing \)"):
        ToolConfig(error_pattern="(")


def test_the_next_call_seeks_what_this_one_offers_however_the_reply_is_split():
    question, use = facts("user", "Weather?"), ToolCall("call_1", "weather", {"a": 1, "b": 2})
    first = describe_turn(
        None, [question], facts("assistant", Reasoning("Hm"), "On ", "it.", use), {}
    )
    echoed = ToolCall("call_1", "weather", {"b": 2, "a": 1})
    history = [question, facts("assistant", "On it.\n"), facts("assistant", echoed)]
    second = describe_turn(None, [*history, facts("tool", ToolResult("call_1", "sun"))], None, {})
    assert second.seeks[:2] == (first.offers_history, first.offers_reply)
    assert (first.opens_conversation, first.opens_task, second.opens_task) == (True, True, False)


@pytest.mark.parametrize("fields", ["cc_version=2.1.37; cch={};", "cc_version=2.1.37.{};"])
def test_the_nonce_in_claude_codes_system_prompt_changes_no_key(fields):
    def request(nonce, prompt):
        line = f"x-anthropic-billing-header: {fields.format(nonce)} cc_entrypoint=cli;"
        return describe_turn(facts("system", line, prompt), [facts("user", "Hi")], None, {}).request

    assert (
        request("36ee5", "Be kind.") == request("0aaa9", "Be kind.") != request("36ee5", "Be firm.")
    )


def test_lengths_tell_the_prompt_from_what_the_user_added():
    history = [facts("user", "12345"), facts("assistant", "123"), facts("user", "12")]
    turn = describe_turn(facts("system", "1"), history, facts("assistant", "1234"), {})
    assert (turn.input_chars, turn.user_chars, turn.output_chars) == (11, 2, 4)
    assert turn.opens_task and not turn.opens_conversation


@pytest.mark.parametrize(
    ("headers", "attempt"),
    [
        ({"x-stainless-retry-count": "2"}, 2),
        ({"x-stainless-retry-count": "-1"}, 0),
        ({"x-stainless-retry-count": "9" * 5000}, 0),
        ({"amz-sdk-request": "ttl=20270102T080000Z; attempt=3; max=3"}, 2),
        ({"amz-sdk-request": "attempt=1"}, 0),
    ],
)
def test_attempts_count_from_zero(headers, attempt):
    assert describe_turn(None, [], None, headers).attempt == attempt


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=6), inner),
    max_leaves=5,
)
_SECRET = "a-secret-that-is-long-enough-to-be-a-brief"
_PARTS = st.one_of(
    st.builds(Text, st.text(st.characters()).map(lambda text: text + _SECRET)),
    st.builds(ToolCall, st.none() | st.text(), st.text(), _JSON | st.just({"q": _SECRET})),
    st.builds(ToolResult, st.none() | st.text(), _JSON | st.just(_SECRET)),
)
_ROLES = st.sampled_from(["system", "user", "assistant", "tool"])


@given(st.lists(st.builds(Message, _ROLES, st.lists(_PARTS, max_size=3)), min_size=1, max_size=6))
def test_any_history_gives_a_turn_that_can_be_stored_and_holds_no_text(messages):
    *history, reply = [describe_message(message, {}) for message in messages]
    turn = describe_turn(None, history, reply, {})
    assert _SECRET.encode() not in msgspec.json.encode(turn)
    keys = (*turn.seeks, turn.request, turn.offers_history, turn.offers_reply)
    assert all(0 <= key < 2**63 for key in keys)
