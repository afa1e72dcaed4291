"""CPU that an enforced check adds to a 2 KB reply: decoding it, checking it and scoring it.

python -m benchmarks.checks
"""

import json
import sys
import time

from modeltap.config import AppConfig
from modeltap.gate import gate_for
from tests.support.collector import exchange
from tests.support.replies import chat_reply, question

TARGET_MICROSECONDS = 200
FACTS = "Order BLD-123 of 2027-03-04 came to 1234.5 dollars; refunds take 14 days. "
ANSWER = (
    "Your order BLD-123 from March 4, 2027 came to $1,234.50, and a refund takes fourteen days. "
)
FILLER = "We’re glad to help with anything else — just reply here, and one of our team will look. "
TEXT = (ANSWER + FILLER * 30)[:2048]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = [{"type": "function", "function": {"name": "send", "parameters": SCHEMA}}]
AS_JSON = json.dumps({"text": TEXT})
TOOL_CALL = {"id": "call_1", "type": "function", "function": {"name": "send", "arguments": AS_JSON}}

PROSE_CHECKS = [
    {"kind": "grounded_ids", "pattern": r"BLD-\d{3}"},
    {"kind": "grounded_numbers"},
    {"kind": "must_mention", "terms": ["refund", ["order", "purchase"]]},
    {"kind": "forbidden_terms", "terms": ["guarantee", "lawsuit", "free of charge", "competitor"]},
    {"kind": "personal_data"},
]
CASES = [
    *((check["kind"], [check], chat_reply(TEXT)) for check in PROSE_CHECKS),
    ("json_schema", [{"kind": "json_schema", "schema": SCHEMA}], chat_reply(AS_JSON)),
    ("tool_arguments", [{"kind": "tool_arguments"}], chat_reply(None, tool_calls=[TOOL_CALL])),
    ("the first five together", PROSE_CHECKS, chat_reply(TEXT)),
]


def microseconds(checks, reply, rounds=200):
    app = AppConfig.model_validate({"checks": [check | {"enforce": True} for check in checks]})
    call = exchange(question(FACTS + FILLER * 10, tools=TOOLS), reply)
    started = time.process_time()
    for _ in range(rounds):
        assert gate_for(call, app).finish()
    return (time.process_time() - started) / rounds * 1e6


def main():
    costs = {name: min(microseconds(*case) for _ in range(7)) for name, *case in CASES}
    for name, cost in costs.items():
        print(f"{name:26}{cost:6.0f} µs")
    sys.exit("A target was missed." if max(costs.values()) > TARGET_MICROSECONDS else 0)


if __name__ == "__main__":
    main()
