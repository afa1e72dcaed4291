"""CPU per call with everything recorded, as a ratio to a bare aiohttp relay in the same run.

python -m benchmarks.overhead [--workload small] [--api anthropic] [--runs 3]
"""

import argparse
import asyncio
import statistics
import sys
import time

import aiohttp
import psutil
import uvloop

from benchmarks.processes import bench_server, modeltap, proxybench
from tests.support.replies import question
from tests.support.waiting import eventually

bench = proxybench()

# Calls, concurrency, and the most that the proxy's processes may cost against the bare relay.
WORKLOADS = {"small": (16_000, 8, 1.5), "agent": (3_200, 8, 2.0), "stream": (80, 20, 1.25)}
WORKER_MB = 100
LOOKUP_SECONDS = 2


async def measure(url, pids, workload, api, settle):
    """CPU µs per call of each process tree, and the number of calls made in all."""
    calls, concurrency, _ = WORKLOADS[workload]
    options = argparse.Namespace(
        url=url, api=api, model=None, workload=workload, concurrency=concurrency
    )
    headers = {"content-type": "application/json", "authorization": "Bearer sk-bench-0123456789"}
    trees = [bench.Tree(pid) for pid in pids]
    async with aiohttp.ClientSession(headers=headers) as client:
        driver, warm_up = bench.Driver(options, client), max(concurrency, calls // 10)
        await driver.drive(warm_up)
        await asyncio.to_thread(settle, warm_up)
        before = [tree.sample() for tree in trees]
        await driver.drive(calls)
        await asyncio.to_thread(settle, warm_up + calls)
        return [
            (tree.sample() - cpu) / calls * 1e6 for tree, cpu in zip(trees, before, strict=True)
        ]


def run_bare(upstream_url, workload, api):
    with bench_server("passthrough", f"--upstream={upstream_url}") as (url, pid):
        return uvloop.run(measure(url, [pid], workload, api, lambda calls: None))[0]


def run_modeltap(upstream_url, workload, api):
    with modeltap(upstream_url) as product:

        def every_call_is_counted(calls):
            # Scraping costs the collector CPU too, so do it seldom.
            eventually(lambda: time.sleep(2) or product.metric("calls_total") == calls, 120)

        pids = [product.processes[command].pid for command in ("proxy", "collector")]
        url = f"{product.url}/{api}"
        proxy, collector = uvloop.run(measure(url, pids, workload, api, every_call_is_counted))
        worker = product.children("proxy")["worker 1"]
        return proxy, collector, peak_mb(worker), lookup_seconds(product)


def peak_mb(process):
    if not psutil.LINUX:
        return process.memory_info().rss / 1e6
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024e-6


def lookup_seconds(product):
    """The longest wait from a reply to its lookup. Back-to-back calls just miss a shipment."""
    waits = []
    for _ in range(3):
        response = product.send("/openai/v1/chat/completions", question())
        replied_at = time.monotonic()
        product.call_of(response)
        waits.append(time.monotonic() - replied_at)
    return max(waits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, action="append")
    parser.add_argument("--api", choices=bench.PATHS, default="openai")
    parser.add_argument("--runs", type=int, default=3, help="fresh starts; the median is shown")
    options = parser.parse_args()
    print("workload  bare µs  proxy µs  ratio  target  collector µs  with it  worker MB  lookup s")
    missed = False
    with bench_server("upstream") as (upstream_url, _):
        for workload in options.workload or WORKLOADS:
            setting = (upstream_url, workload, options.api)
            runs = [(run_bare(*setting), *run_modeltap(*setting)) for _ in range(options.runs)]
            bare, proxy, collector, worker_mb, lookup = map(
                statistics.median, zip(*runs, strict=True)
            )
            target = WORKLOADS[workload][2]
            missed |= proxy / bare > target or worker_mb > WORKER_MB or lookup > LOOKUP_SECONDS
            print(
                f"{workload:8} {bare:8.0f} {proxy:9.0f} {proxy / bare:6.2f} {target:7.2f} "
                f"{collector:13.0f} {(proxy + collector) / bare:8.2f} "
                f"{worker_mb:10.0f} {lookup:9.2f}",
                flush=True,
            )
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()
