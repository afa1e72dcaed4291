"""The delay that the proxy adds at a steady rate, and how long a huge request stalls streams.

python -m benchmarks.latency [--rate 500] [--seconds 10] [--runs 3]
"""

import argparse
import asyncio
import itertools
import json
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

import uvloop

from benchmarks.overhead import bench, session
from benchmarks.processes import bench_server, modeltap
from tests.support.console import http

ADDED_P99_MS, STALL_MS = 1, 20
HUGE_BYTES = 30 << 20
_PATH, _STREAMS, _EVENT_MS = bench.PATHS["openai"], 4, 5


def request(size=900, **fields):
    messages = [{"role": "user", "content": bench.prose(size)}]
    return json.dumps({"model": "gpt-4o-mini", "messages": messages, **fields}).encode()


async def steady(url, rate, seconds):
    """Latencies in ms. Calls start on time, whether or not earlier ones have ended."""
    bodies, latencies = [request() for _ in range(int(rate * seconds))], []
    async with session() as client, asyncio.TaskGroup() as calls:

        async def call(body):
            started = time.perf_counter()
            async with client.post(url + _PATH, data=body, raise_for_status=True) as response:
                await response.read()
            latencies.append((time.perf_counter() - started) * 1e3)

        start = time.perf_counter()
        for number, body in enumerate(bodies):
            await asyncio.sleep(start + number / rate - time.perf_counter())
            calls.create_task(call(body))
    return latencies


def percentiles(url, rate, seconds):
    cuts = statistics.quantiles(uvloop.run(steady(url, rate, seconds)), n=100)
    return cuts[49], cuts[98]


def send_huge(url, at):
    body = request(HUGE_BYTES)[: HUGE_BYTES - 4].rpartition(b" ")[0] + b'"}]}'
    time.sleep(max(at - time.time(), 0))
    response = http("POST", url + _PATH, body=body, headers={"content-type": "application/json"})
    assert response.status == 200
    return response.headers.get("x-modeltap-span-id")


async def longest_stall(url, at, seconds):
    """In ms: the longest gap between two events of a stream, less the mock's own pause."""
    gaps = []

    async def listen(client):
        while time.time() < at + seconds:
            async with client.post(url + _PATH, data=request(stream=True)) as response:
                times = [time.perf_counter() async for _ in response.content.iter_any()]
            gaps.extend(b - a for a, b in itertools.pairwise(times))

    await asyncio.sleep(at - time.time() - 0.5)
    async with session() as client:
        await asyncio.gather(*(listen(client) for _ in range(_STREAMS)))
    return max(gaps) * 1e3 - _EVENT_MS


def stall(stream_url, huge_url):
    """The huge request has a process and a mock of its own, which it would otherwise stall."""
    at = time.time() + 6
    with ProcessPoolExecutor(1) as sender:
        sent = sender.submit(send_huge, huge_url, at)
        return uvloop.run(longest_stall(stream_url, at, 4)), sent.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--runs", type=int, default=3)
    options, runs = parser.parse_args(), defaultdict(list)
    with (
        bench_server("upstream") as (mock, _),
        bench_server("upstream") as (other, _),
        bench_server("passthrough", f"--upstream={mock}") as (bare, _),
        modeltap(mock, f'[upstreams.other]\nurl = "{other}"') as product,
    ):
        urls = {"Direct": mock, "Bare relay": bare, "modeltap": f"{product.url}/openai"}
        huge_urls = {"Direct": other, "modeltap": f"{product.url}/other"}
        for url in urls.values():
            percentiles(url, options.rate, 1)
        for _, (name, url) in itertools.product(range(options.runs), urls.items()):
            figures, stalled = percentiles(url, options.rate, options.seconds), float("nan")
            if name in huge_urls:
                stalled, span_id = stall(url, huge_urls[name])
                if span_id:
                    product.lookup(span_id)
            runs[name].append((*figures, stalled))
            print(name, *(f"{each:.2f}" for each in runs[name][-1]), file=sys.stderr)
        # Stands for a collector that has a core of its own. Records go to the spool as before.
        product.stop("collector")
        for _ in range(options.runs):
            figures = percentiles(urls["modeltap"], options.rate, options.seconds)
            runs["modeltap, collector stopped"].append((*figures, float("nan")))

    rows = {name: [*map(statistics.median, zip(*r, strict=True))] for name, r in runs.items()}
    print("| ms | Median | p99 | Longest stall |\n|---|--:|--:|--:|")
    for name, (median, p99, stalled) in rows.items():
        print(f"| {name} | {median:.2f} | {p99:.2f} | {stalled:.0f} |")
    added = rows["modeltap"][1] - rows["Direct"][1]
    print(f"Added p99: {added:.2f} ms")
    sys.exit(
        "A target was missed." if added > ADDED_P99_MS or rows["modeltap"][2] > STALL_MS else 0
    )


if __name__ == "__main__":
    main()
