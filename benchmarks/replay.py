"""Replay's time and memory against an instant upstream, and how often its statistics err.

python -m benchmarks.replay [CASES]
python -m benchmarks.replay statistics
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

from aiohttp import web

from tests.replay.simulation import simulate
from tests.replay.stage import NEW, OLD, TOOLS, call, calling, case, write
from tests.support.product import MODELTAP, clean_environment
from tests.support.replies import chat_reply, question

TARGET_CASES, TARGET_SECONDS, TARGET_MB = 10_000, 30, 300
SYSTEM = {"role": "system", "content": "You help the customers of a shop with orders. " * 20}
TRIALS = 2000
WORLDS = {
    "half the variance shared by the variants": {},
    "little shared": {"conversation": 0.1, "turn": 0.05},
    "conversations suit one variant": {"conversation": 0.3, "interaction": 0.1},
    "uneven lengths": {"uneven": True},
}


def serve(listener):
    replies = {
        model: json.dumps(chat_reply("Your invoice is on its way. " * 8, model))
        for model in (OLD, NEW)
    }

    async def answer(request):
        if request.path == "/api/runs":
            return web.Response(status=404)
        return web.json_response(text=replies[(await request.json())["model"]])

    async def run():
        await asyncio.get_running_loop().create_server(web.Server(answer), sock=listener)
        await asyncio.Future()

    asyncio.run(run())


def cases(url, count):
    for n in range(count):
        asked = {"role": "user", "content": f"Where is the invoice of order {n}? " * 4}
        step = call(url, question(messages=[SYSTEM, asked], tools=TOOLS), calling("find_order"))
        yield case(n, [step], label="find_order", category=f"c{n % 7}", must_mention=["invoice"])


def speed(count):
    listener = socket.create_server(("127.0.0.1", 0))
    upstream = get_context("fork").Process(target=serve, args=(listener,), daemon=True)
    upstream.start()
    with tempfile.TemporaryDirectory() as folder:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        dataset = write(cases(url, count), Path(folder, "cases.jsonl"))
        command = [*MODELTAP, "replay", dataset, "--model", NEW, "--json", "--max-cost=1000"]
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=clean_environment(MODELTAP_URL=url), stdout=subprocess.PIPE
        )
        summary = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - started
    upstream.kill()
    assert (summary["cases"], summary["errors"]) == (count, 0)
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{count:,} cases, two variants: {seconds:.1f} s, {cpu:.1f} s of CPU, {megabytes:.0f} MB")
    return count > TARGET_CASES or (cpu < TARGET_SECONDS and megabytes < TARGET_MB)


def statistics():
    for name, world in WORLDS.items():
        same, coverage = simulate(TRIALS, **world)
        dropped, _ = simulate(TRIALS, drop=0.1, **world)
        print(
            f"{name}: false verdicts {1 - same['inconclusive']:.1%}, coverage {coverage:.1%}, "
            f"a 10-point drop found {dropped['worse']:.1%}"
        )


if __name__ == "__main__":
    if sys.argv[1:] == ["statistics"]:
        statistics()
    else:
        sys.exit(not speed(int(sys.argv[1]) if sys.argv[1:] else TARGET_CASES))
