"""Times the rules that run on every call, and masking on hostile text at two sizes.

python -m benchmarks.rules
"""

import argparse
import base64
import json
import pydoc_data.topics
import random
import time
import timeit
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from modeltap.call import Call
from modeltap.models.check import check_model
from modeltap.models.prices import Prices
from modeltap.privacy.masking import mask_fields, mask_json
from modeltap.turns.refusal import declines

PROSE = pydoc_data.topics.topics["types"]
CODE = Path(argparse.__file__).read_text(encoding="utf-8")
KEY = "sk-ant-api03-" + "Ab3" * 30
HOSTILE = [
    "sk-",
    "-eyJ",
    " sk-aaaaaaaaaaaaaaa",
    "://a:b",
    "api_key=",
    "Bearer ",
    "\\",
    "-----BEGIN PRIVATE KEY-----",
    f"{KEY} ",
    "-----BEGIN PRIVATE KEY-----" + "\\" * 10_000,
]


def microseconds(function: Callable[[], object], number: int = 200) -> float:
    return min(timeit.repeat(function, timer=time.process_time, number=number)) / number * 1e6


def message(text: str) -> bytes:
    return json.dumps({"role": "user", "content": text}).encode()


def main() -> None:
    mask = partial(mask_json, credentials=[f"Bearer {KEY}".encode()])
    schema = {"properties": {"url": {"type": "string"}, "id": {"description": PROSE[:600]}}}
    tools = json.dumps([{"name": "fetch", "input_schema": schema}] * 14).encode()
    image = base64.b64encode(random.Random(1).randbytes(750_000)).decode()
    call = Call(
        trace_id="",
        span_id="",
        started_at=datetime.now(UTC),
        duration_seconds=1,
        app="",
        upstream="",
        api="",
        operation="chat",
        outcome="complete",
        served_model="gpt-4o-2024-08-06",
        input_tokens=1000,
        output_tokens=100,
        price_context={"service_tier": "default"},
    )
    cases: dict[str, Callable[[], object]] = {
        "check_model": partial(check_model, "gpt-4o", "gpt-4o-2024-08-06"),
        "cost": partial(Prices({}).cost, call),
        "declines, 2 KB of prose": partial(declines, PROSE[:2000]),
        "declines, a refusal": partial(declines, "I'm sorry, but I can't help with that."),
        "mask_json, 1 KB of prose": partial(mask, message(PROSE[:1000])),
        "mask_json, 50 KB of code": partial(mask, message(CODE[:50_000])),
        "mask_json, 50 KB of code and a key": partial(mask, message(CODE[:50_000] + KEY)),
        "mask_json, a 1 MB image": partial(mask, message(image)),
        "mask_fields, 10 KB of tools": partial(mask_fields, tools),
    }
    for name, function in cases.items():
        print(f"{name:40}{microseconds(function):10.2f} µs")
    print("\nmask_json on one piece repeated: ns a byte at 50 KB and 500 KB")
    for piece in HOSTILE:
        bodies = [message(piece * (size // len(piece))) for size in (50_000, 500_000)]
        rates = [microseconds(partial(mask, body), 1) * 1000 / len(body) for body in bodies]
        print(f"{piece[:30]!r:40}{rates[0]:10.0f}{rates[1]:10.0f}")


if __name__ == "__main__":
    main()
