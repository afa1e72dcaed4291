import json
import time
import uuid

import pytest

from modeltap_cli import terminal
from modeltap_cli.commands import show
from tests.cli.test_terminal import HOSTILE, is_inert
from tests.support.collector import exchange
from tests.support.replies import chat_reply, claude_reply, question


def in_one_trace(collector, *pairs, **options):
    trace_id, start = uuid.uuid4().hex, time.time() - 60
    headers = {"traceparent": f"00-{trace_id}-{'1' * 16}-01"}
    collector.add(
        *(exchange(*pair, headers=headers, at=start + n, **options) for n, pair in enumerate(pairs))
    )
    return trace_id


def user(text):
    return {"role": "user", "content": text}


def weather(call_id, city):
    function = {"name": "weather", "arguments": json.dumps({"city": city})}
    return {"id": call_id, "type": "function", "function": function}


def assert_in_order(text, *pieces):
    for piece in pieces:
        assert piece in text
        text = text.partition(piece)[2]


def test_surprises_come_first_then_the_conversation_then_figures(shared, modeltap):
    reply = chat_reply("Once upon", finish="length")
    reply["usage"]["completion_tokens"] = 256
    [call] = shared.add(exchange(question("A story", model="gpt-4o"), reply))
    assert_in_order(
        modeltap("show", call.trace_id).stdout,
        "! Cut off at max_tokens = 256.",
        "! Asked for gpt-4o, served gpt-4o-mini.",
        "user\n  │ A story",
        "│ Once upon",
        "10 in, 256 out",
        "$0.00016",
        call.span_id,
    )


def test_history_is_folded_and_results_sit_beside_their_calls(shared, modeltap):
    asking = chat_reply(
        None, finish="tool_calls", tool_calls=[weather("a", "Oslo"), weather("b", "Rome")]
    )
    first = [user("yes")]
    second = [
        *first,
        asking["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "b", "content": "hot"},
        {"role": "tool", "tool_call_id": "a", "content": "snow"},
    ]
    third = [*second, {"role": "assistant", "content": "Mixed."}, user("yes")]
    trace_id = in_one_trace(
        shared,
        (question(messages=first), asking),
        (question(messages=second), chat_reply("Mixed.")),
        (question(messages=third), chat_reply("Bye.", model="no-such-model")),
    )
    text = modeltap("show", trace_id).stdout
    assert_in_order(
        text, "Oslo", "snow", "Rome", "│ hot", "Call 2", "Mixed.", "5 messages as", "yes"
    )
    assert [text.count(word) for word in ("Oslo", "snow", "Mixed.", "│ yes")] == [1, 1, 1, 2]
    assert "unknown for 1 call" in text


def test_a_call_that_was_turned_away_leaves_the_totals_exact(shared, modeltap):
    own = {"headers": {"x-modeltap-task": "waited"}}
    shared.add(exchange(reply={"error": {"message": "Wait"}}, status=429, **own), exchange(**own))
    shared.derive()
    text = modeltap("show", "waited").stdout
    assert_in_order(text, "2 calls", "Input", "10 tokens")
    assert "at least" not in text
    assert "unknown" not in text


def test_a_moved_cache_marker_repeats_nothing(shared, modeltap):
    marked = {"type": "text", "text": "First", "cache_control": {"type": "ephemeral"}}
    later = [user("First"), {"role": "assistant", "content": "One"}, user("Second")]
    trace_id = in_one_trace(
        shared,
        (question([marked]), claude_reply("One")),
        (question(messages=later), claude_reply("Two")),
        path="/v1/messages",
    )
    text = modeltap("show", trace_id).stdout
    assert [text.count(f"│ {word}") for word in ("First", "One", "Second", "Two")] == [1] * 4


def test_long_text_and_long_histories_are_bounded(shared, modeltap):
    messages = [user(f"turn {n};") for n in range(200)] + [user("word " * 50_000 + "END")]
    [call] = shared.add(exchange(question(messages=messages)))
    short = modeltap("show", call.span_id).stdout
    assert len(short) < 4000 and "181 messages left out" in short and "more characters" in short
    assert_in_order(modeltap("show", call.span_id, "--all").stdout, "turn 100;", "END")


@pytest.mark.parametrize("columns", [None, 80])
def test_recorded_text_is_inert_everywhere(shared, modeltap, monkeypatch, columns):
    monkeypatch.setattr(terminal, "width", lambda: columns)
    tool = {"id": HOSTILE, "function": {"name": HOSTILE, "arguments": HOSTILE}}
    reply = chat_reply(f"{HOSTILE}\nCost  $0", model=HOSTILE, finish=HOSTILE, tool_calls=[tool])
    failure = {"error": {"message": HOSTILE, "type": HOSTILE}}
    calls = shared.add(
        exchange(question(HOSTILE, model=HOSTILE), reply, app=HOSTILE),
        exchange(reply=failure, status=500),
    )
    commands = [
        ("calls",),
        ("sql", "SELECT app, preview FROM calls"),
        ("sql", f"SELECT `{HOSTILE}`"),
    ]
    for command in [*commands, *(("show", call.span_id) for call in calls)]:
        for options in ((), ("--json",)):
            output = modeltap(*command, *options, NO_COLOR="1").output_bytes.decode()
            assert is_inert(output) and "\nCost  $0" not in output and "52;c" in output
    if columns:
        text = modeltap("show", calls[0].span_id).stdout + modeltap("calls").stdout
        assert max(map(terminal.cells, text.splitlines())) <= columns


def test_masked_missing_and_unkept_content_say_so(make_collector, modeltap):
    collector = make_collector('[apps.private]\ncontent = "none"')
    masked, unkept, gone = collector.add(
        exchange(question("my key is sk-ant-api03-" + "aB3dE5gH7j" * 9)),
        exchange(app="private"),
        exchange(question("lost"), app="gone"),
    )
    collector.store.execute("DELETE FROM contents WHERE app = 'gone'")

    def shown(call):
        return modeltap("show", call.span_id, "--url", collector.console_url).stdout

    assert_in_order(shown(masked), "[masked]", "Secrets were masked")
    assert "No message text was kept" in shown(unkept)
    assert_in_order(shown(gone), "1 message missing", "The reply is missing")


def test_ids_as_they_are_pasted(shared, modeltap, monkeypatch):
    monkeypatch.setattr(show, "_ARRIVAL_SECONDS", 0)
    [call] = shared.add(exchange(at=time.time() + 5))
    for typed in ("last", f" {call.trace_id.upper()}\n", f"http://x/trace/{call.trace_id}?a=b"):
        [found] = json.loads(modeltap("show", typed, "--json").stdout)["calls"]
        assert found["span_id"] == call.span_id
    for typed in ("no/such?id", "", "..", "\udcff"):
        result = modeltap("show", typed)
        assert (result.exit_code, result.stdout) == (1, "") and " id" in result.stderr
