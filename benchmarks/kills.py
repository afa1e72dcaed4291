"""Kills modeltap's processes at random under load, then reconciles callers with the store.

python -m benchmarks.kills [--kills 50] [--seed 1]
"""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import aiohttp
import psutil

from benchmarks.processes import bench_server
from tests.support.product import Product
from tests.support.replies import question
from tests.support.waiting import eventually

CALLERS = 8
TURNS = 10
# A call that ended this shortly before its worker was killed may be lost.
JUST_ENDING_SECONDS = 0.25


async def converse(client, url, answered):
    """Conversations without end. Notes when each answered call's reply was whole."""
    while True:
        body = question(f"Question {random.random()}")
        for turn in range(TURNS):
            await asyncio.sleep(0.02)
            try:
                async with client.post(f"{url}/openai/v1/chat/completions", json=body) as response:
                    reply = await response.json()
            except aiohttp.ClientError:
                break
            answered[response.headers["x-modeltap-span-id"]] = time.monotonic()
            follow_up = {"role": "user", "content": f"And {turn}?"}
            body["messages"] += [reply["choices"][0]["message"], follow_up]


def kill_at_random(product, count, chance):
    """Gives the times at which workers were killed."""
    worker_deaths = []
    for _ in range(count):
        time.sleep(chance.uniform(0.5, 2.5))
        victim = chance.choice(["the supervisor", *sorted(product.children())])
        if victim == "the supervisor":
            supervisor = product.processes.pop("serve")
            supervisor.kill()
            supervisor.wait()
            product.start()
            continue
        with suppress(psutil.NoSuchProcess, KeyError):
            product.children()[victim].kill()
        if victim.startswith("worker"):
            worker_deaths.append(time.monotonic())
    return worker_deaths


async def run(product, options):
    answered = {}
    async with aiohttp.ClientSession() as client:
        callers = [
            asyncio.create_task(converse(client, product.url, answered)) for _ in range(CALLERS)
        ]
        chance = random.Random(options.seed)
        deaths = await asyncio.to_thread(kill_at_random, product, options.kills, chance)
        for caller in callers:
            caller.cancel()
    return answered, deaths


def reconcile(product, answered, deaths):
    def column(query):
        return [row[0] for row in product.post("/api/sql", {"query": query})["rows"]]

    product.stop()
    product.start()
    eventually(lambda: not list((product.data_dir / "spool").glob("*.spool")), 120)
    [stored] = column("SELECT groupArray(span_id) FROM calls")
    with suppress(AssertionError):
        eventually(lambda: product.metric("calls_total") == len(stored))
    lost = [answered[span_id] for span_id in answered.keys() - set(stored)]
    waits = [min((d - at for d in deaths if d > at - 0.05), default=float("inf")) for at in lost]
    [dangling] = column(
        "SELECT count() FROM calls ARRAY JOIN message_hashes AS hash "
        "WHERE hash NOT IN (SELECT hash FROM contents)"
    )
    [in_tasks] = column("SELECT count() FROM call_links")
    print(f"{len(answered)} calls answered, {len(stored)} stored, {len(deaths)} workers killed")
    print(f"{len(lost)} lost, the earliest {max(waits, default=0) * 1000:.0f} ms before a kill")
    return {
        "lost other than just ending": sum(wait > JUST_ENDING_SECONDS for wait in waits),
        "stored twice": len(stored) - len(set(stored)),
        "counted wrongly": int(product.metric("calls_total") or 0) - len(stored),
        "linked wrongly": in_tasks - len(stored),
        "messages missing": dangling,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with bench_server("upstream") as (upstream_url, _), tempfile.TemporaryDirectory() as folder:
        product = Product(Path(folder), upstream_url, arguments=["--workers=2"])
        try:
            faults = reconcile(product, *asyncio.run(run(product.start(), options)))
        finally:
            product.kill()
    for fault, count in faults.items():
        print(f"{fault}: {count}")
    sys.exit("The store does not agree with the callers." if any(faults.values()) else 0)


if __name__ == "__main__":
    main()
