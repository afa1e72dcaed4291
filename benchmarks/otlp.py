"""Spans a second that one core of the collector takes: python -m benchmarks.otlp [KIND]...

It posts distinct spans to `modeltap collector` in batches of 512, as an SDK does, and divides by
the CPU time of the whole process, embedded ClickHouse included. "Received" is until the last batch
is acknowledged, with the deriver running beside it; "derived" is until every call is counted too.
"""

import json
import random
import secrets
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.otlp.spans import JSON, PROTOBUF, chat, encode, post, request, said, span
from tests.support.product import Product
from tests.support.waiting import eventually

BATCH, BATCHES = 512, 40
TARGET = 10_000
WORDS = [secrets.token_hex(3) for _ in range(5000)]


def text(words):
    return " ".join(random.choices(WORDS, k=words))


def plain():
    attributes = {
        "http.request.method": "GET",
        "http.route": "/orders/{id}",
        "url.path": f"/orders/{random.randrange(10**6)}",
        "url.scheme": "https",
        "http.response.status_code": 200,
        "server.address": "shop.example.com",
        "server.port": 443,
        "user_agent.original": "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0",
    }
    return span(attributes, name="GET /orders/{id}", kind=2)


def genai(content=None):
    usage = {f"gen_ai.usage.{kind}_tokens": random.randrange(999) for kind in ("input", "output")}
    return chat(usage | {"gen_ai.request.max_tokens": 1024} | (content or {}))


def with_messages():
    asked = [said("system", " ".join(WORDS[:100])), said("user", text(20))]
    return genai(
        {
            "gen_ai.input.messages": json.dumps(asked),
            "gen_ai.output.messages": json.dumps([said("assistant", text(60))]),
        }
    )


KINDS = {
    "plain": (plain, PROTOBUF),
    "plain-json": (plain, JSON),
    "genai": (genai, PROTOBUF),
    "genai-json": (genai, JSON),
    "genai-messages": (with_messages, PROTOBUF),
}


def batches(make, encoding, count):
    return [encode(request(*(make() for _ in range(BATCH))), encoding) for _ in range(count)]


def measure(make, encoding):
    warm_up, *bodies = batches(make, encoding, 1 + BATCHES)
    with tempfile.TemporaryDirectory() as folder:
        product = Product(Path(folder), "http://127.0.0.1:9")
        try:
            product.start("collector")
            main = psutil.Process(product.processes["collector"].pid)

            def cpu_seconds():
                return sum(sum(p.cpu_times()[:2]) for p in (main, *main.children(recursive=True)))

            def wait_until_counted(calls):
                if make is not plain:
                    eventually(lambda: time.sleep(1) or product.metric("calls_total") == calls, 300)

            post(product, warm_up, encoding)
            wait_until_counted(BATCH)
            start = cpu_seconds()
            for body in bodies:
                assert post(product, body, encoding).status == 200
            received = cpu_seconds() - start
            wait_until_counted(BATCH * (1 + BATCHES))
            derived = cpu_seconds() - start
            assert product.metric("otlp_spans_total", result="accepted") == BATCH * (1 + BATCHES)
        finally:
            product.kill()
    return BATCH * BATCHES / received, BATCH * BATCHES / derived


if __name__ == "__main__":
    print(f"{'spans':16}{'received/s':>12}{'derived/s':>12}  target {TARGET:,} received")
    for name in sys.argv[1:] or KINDS:
        received, derived = measure(*KINDS[name])
        verdict = "met" if received >= TARGET else "missed"
        print(f"{name:16}{received:12,.0f}{derived:12,.0f}  {verdict}", flush=True)
