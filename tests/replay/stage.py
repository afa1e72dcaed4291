"""Recorded cases, and a scripted provider to replay them on."""

import json
from pathlib import Path

from modeltap.config import Config
from modeltap.dialects import dialect_named, split_request
from modeltap_evals import Settings, Variant, run_replay
from modeltap_evals.case import encode_case
from modeltap_evals.case_from_calls import case_from_calls
from tests.support.replies import CHAT_MODEL, chat_reply, question
from tests.support.upstream import Answer

OLD, NEW = CHAT_MODEL, "gpt-4.1-mini"
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("find_order", "resend_invoice", "refund")
]


def call(url, request, reply, dialect="openai.chat", path="/v1/chat/completions", **fields):
    """As the JSON API gives one."""
    speaks = dialect_named(dialect)
    parts = split_request(speaks, json.dumps(request).encode())
    return {
        "started_at": "2027-01-01T00:00:00Z",
        "upstream": "openai",
        "upstream_url": url,
        "dialect": dialect,
        "path": path,
        "messages": [json.loads(bytes(item)) for item in parts.history],
        "history_is_list": parts.history_is_list,
        "system": parts.system and json.loads(parts.system),
        "tools": parts.tools and json.loads(parts.tools),
        "options": json.loads(parts.options),
        "reply": reply,
        "outcome": speaks.read_reply(reply, {}).outcome,
        "requested_model": request.get("model"),
        "input_tokens": 10,
        "output_tokens": 5,
    } | fields


def case(name, calls, **fields):
    made = case_from_calls(str(name), calls)
    for key, value in fields.items():
        setattr(made, key, value)
    return made


def questions(url, count=20, reply=None, tools=None, **fields):
    """Cases of one turn each."""
    extra = {"tools": tools} if tools else {}
    return [
        case(n, [call(url, question(f"Question {n}", **extra), reply or chat_reply())], **fields)
        for n in range(count)
    ]


def calling(name, arguments=None, model=OLD, call_id="call_1"):
    function = {"name": name, "arguments": json.dumps(arguments or {})}
    calls = [{"id": call_id, "type": "function", "function": function}]
    return chat_reply(None, model, "tool_calls", tool_calls=calls)


def answering(upstream, old="Hi there.", new="Hi there."):
    """Each is text, a reply, an `Answer`, or a function from the last message to one of these."""

    def respond(received):
        model = received.json["model"]
        given = new if model == NEW else old
        given = given(received.json["messages"][-1]["content"]) if callable(given) else given
        if isinstance(given, Answer):
            return given
        return Answer(
            chat_reply(given, model) if isinstance(given, str) else given | {"model": model}
        )

    upstream.respond = respond


def number(text):
    return int(text.split()[-1])


def write(cases, path="cases.jsonl"):
    with Path(path).open("wb") as file:
        for each in cases:
            file.write(json.dumps(each).encode() if isinstance(each, dict) else encode_case(each))
            file.write(b"\n")
    return path


def replay(
    cases, candidate=None, baseline=None, config=None, judge_with=None, client=None, **settings
):
    return run_replay(
        write(cases),
        candidate or Variant(model=NEW),
        baseline,
        Settings(**{"retries": 0} | settings),
        config=Config.model_validate(config or {}),
        judge=judge_with,
        client=client,
    )


def lines(summary, name):
    with Path(summary.directory, f"{name}.jsonl").open("rb") as file:
        return [json.loads(line) for line in file]


def means(summary, metric):
    result = summary.metrics[metric]
    return result.baseline.mean, result.candidate.mean


def warns(summary, words):
    return any(words in warning for warning in summary.warnings)
