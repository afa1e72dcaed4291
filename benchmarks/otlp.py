"""Spans a second that one core of the collector takes: python -m benchmarks.otlp [KIND]...

One sender, and then eight at once, post distinct spans over HTTP in batches of 512, as SDKs do. The
spans are divided by the process's CPU time, which includes the senders and embedded ClickHouse.
"Received" is until the last batch is acknowledged. "Derived" adds linking and counting the calls.
"""

import itertools
import json
import random
import secrets
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tests.otlp.spans import JSON, PROTOBUF, chat, encode, post, request, said, span
from tests.support.collector import LocalCollector

BATCH, BATCHES = 512, 30
SENDERS = (1, 8)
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


def measure(make, encoding, senders):
    warm_up, *bodies = batches(make, encoding, 1 + BATCHES)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(LocalCollector(Path(folder))) as collector,
        ThreadPoolExecutor(senders) as threads,
    ):
        post(collector, warm_up, encoding)
        collector.derive()
        start = time.process_time()
        statuses = set(threads.map(lambda body: post(collector, body, encoding).status, bodies))
        assert statuses == {200}
        received = time.process_time() - start
        collector.derive()
        derived = time.process_time() - start
        stored = collector.store.value(
            f"SELECT count() FROM {'spans' if make is plain else 'calls'}"
        )
        assert stored == BATCH * (1 + BATCHES)
    return BATCH * BATCHES / received, BATCH * BATCHES / derived


if __name__ == "__main__":
    print(f"{'spans':16}{'senders':>8}{'received/s':>12}{'derived/s':>12}  target {TARGET:,}")
    for name, senders in itertools.product(sys.argv[1:] or KINDS, SENDERS):
        # A process can embed one data directory.
        with ProcessPoolExecutor(1) as pool:
            received, derived = pool.submit(measure, *KINDS[name], senders).result()
        verdict = "met" if received >= TARGET else "missed"
        print(f"{name:16}{senders:8}{received:12,.0f}{derived:12,.0f}  {verdict}", flush=True)
