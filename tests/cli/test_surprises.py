from datetime import UTC, datetime

import pytest

from modeltap.call import CallFields
from modeltap.messages import Message, Reasoning, Text, ToolCall
from modeltap.scores import Score
from modeltap.surprises import surprises

ORDINARY = {
    "trace_id": "t",
    "span_id": "s",
    "started_at": datetime(2026, 1, 1, tzinfo=UTC),
    "duration_seconds": 1.5,
    "app": "a",
    "upstream": "openai",
    "api": "openai.chat",
    "operation": "chat",
    "outcome": "complete",
    "status": 200,
    "requested_model": "A",
    "input_tokens": 10,
    "output_tokens": 256,
}
CUT = {"outcome": "truncated", "finish_reason": "length"}
NO_USAGE = {"input_tokens": None, "output_tokens": None}


def said(fields, *arguments):
    return [found.text for found in surprises(CallFields(**ORDINARY | fields), *arguments)]


def test_ordinary_calls_have_none():
    assert said({}, Message("assistant", [Text("Hi")])) == []
    assert said({"operation": "side", "outcome": "unknown"} | NO_USAGE) == []
    assert said({"operation": "embeddings"}, Message("assistant", [])) == []


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        (CUT | {"parameters": {"max_tokens": "256"}}, "Cut off at max_tokens = 256."),
        (CUT | {"parameters": {"max_tokens": "4000"}}, "Cut off after 256 tokens, short of max_"),
        (CUT, "Cut off after 256 tokens by the provider's own limit (length)."),
        (CUT | {"finish_reason": "model_context_window_exceeded"}, "Cut off by the model's cont"),
        ({"model_check": "mismatch", "served_model": "B"}, "Asked for A, served B."),
        (
            {"model_check": "mismatch", "served_model": "B", "fallback": True},
            "Asked for A, served B,",
        ),
        (
            {"outcome": "error", "status": 429, "error_message": "Wait"},
            "Failed with HTTP 429: Wait.",
        ),
        ({"outcome": "error", "error_type": "overloaded"}, "Failed after the reply had begun"),
        ({"outcome": "cancelled"} | NO_USAGE, "The caller hung up after 1.5 s."),
        ({"parameters": {"max_tokens": "256"}}, "The reply used all of max_tokens = 256"),
        ({"refusal": "text"}, "The reply's words decline"),
        (
            {"stream": True} | NO_USAGE,
            "The provider reported no usage, so the cost is unknown; set",
        ),
        ({"gaps": ("reply_undecoded",), "outcome": "unknown"}, "The reply could not be read"),
    ],
)
def test_each_has_one_sentence(fields, start):
    [sentence] = said(fields)
    assert sentence.startswith(start)


@pytest.mark.parametrize("parts", [[], [Text("")], [Text(" \n")], [Reasoning("hm"), Text("")]])
def test_an_empty_reply(parts):
    assert said({}, Message("assistant", parts)) == ["The reply is empty."]


def test_malformed_arguments_and_failed_checks():
    scores = [
        Score(name="ids", value=0, source="check", reason="BLD-9 is not allowed"),
        Score(name="tone", value=None, status="unscored", source="check"),
    ]
    assert said({}, Message("assistant", [ToolCall("1", "f", "{", malformed=True)]), scores) == [
        "The arguments for the tool f are not valid JSON.",
        "Failed the check ids: BLD-9 is not allowed.",
    ]


def test_a_bad_mark_is_a_fault_but_other_low_feedback_is_not():
    scores = [Score(name=name, value=0, source="feedback") for name in ("mark", "retries")]
    assert said({}, None, scores) == ["A reader marked it as bad."]
