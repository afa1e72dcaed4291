"""How well calls are linked into tasks, and what that costs as the store grows.

python -m benchmarks.tasks accuracy [--seeds 1000 1010] [--crowd]
python -m benchmarks.tasks cost [--stored 100000 1000000]
"""

import argparse
import gc
import statistics
import tempfile
import time
import timeit
from collections import Counter
from functools import partial
from pathlib import Path

from modeltap.messages import Message, Text, ToolCall, ToolResult
from modeltap.turns import describe_message, describe_turn
from modeltap_collector.tasks.stage import TaskStage
from tests.support.collector import LocalCollector
from tests.tasks.pipeline import Pipeline
from tests.tasks.scoring import arrivals, score
from tests.tasks.simulator import simulate

TABLES = ("calls", "derived_calls", "call_links", "tasks", "tool_spans", "link_keys")
SEED_CALLS, NEW_CALLS, CALLS_A_PASS = 20_000, 40_000, 4000
MOST_GROWTH = 1.5


def _id(column):
    return f"leftPad(lower(hex(cityHash64({column}, copy))), 16, '0')"


def _earlier(*columns):
    return [f"{column} - toIntervalMinute(30 * copy) AS {column}" for column in columns]


_IDS = [
    f"'task_' || {_id('first_span_id')} AS task_id",
    f"'conv_' || {_id('substring(conversation_id, 6)')} AS conversation_id",
    f"{_id('first_span_id')} AS first_span_id",
]
_SPAN = f"{_id('span_id')} AS span_id"
# What differs in each copy of the first calls, and of all that was derived from them.
COPIED = {
    "calls": [*_earlier("started_at", "received_at"), _SPAN, "'' AS words"],
    "derived_calls": [*_earlier("started_at"), _SPAN],
    "call_links": [*_earlier("started_at", "task_started_at"), _SPAN, *_IDS],
    "tasks": [
        *_earlier("started_at", "ended_at"),
        *_IDS,
        "arrayMap(t -> t - toInt64(1800000000 * copy), call_times) AS call_times",
    ],
    "tool_spans": [*_earlier("reported_at"), _SPAN, f"{_id('reported_by')} AS reported_by"],
    "link_keys": [*_earlier("started_at"), "cityHash64(key, copy) AS key"],
}


def accuracy(local, seeds, crowd):
    totals, wrong = Counter(), Counter()
    for seed in range(*seeds):
        for table in (*TABLES, "link_ids", "checkpoints"):
            local.store.execute(f"TRUNCATE TABLE {table}")
        options = {"seconds": 30, "stock_share": 1} if crowd else {}
        simulation = simulate(seed, 1200, **options)
        pipeline = Pipeline(local, "shop", most_calls=1000)
        for number, batch in enumerate(arrivals(simulation, seed, batches=12)):
            if number == 6:
                pipeline.restart()
            pipeline.derive(*batch)
        pipeline.finish()
        result = score(simulation, pipeline)
        totals.update({k: v for k, v in vars(result).items() if isinstance(v, int)})
        totals.update(result.true_counts)
        for kind, counts in (
            ("stored", result.stored_counts),
            ("exported", result.exported_counts),
        ):
            for name, count in counts.items():
                wrong[f"{kind} {name}"] += abs(count - result.true_counts[name])
        print(f"seed {seed}: {result.exact_tasks} of {result.tasks} tasks exact", flush=True)
    print(dict(totals), f"miscounted: {dict(+wrong) or 'none'}", sep="\n")


def cost(local, sizes):
    time_turns()
    store = local.store
    first = Pipeline(local, "shop", age=6 * 3600)
    first.derive(*traffic(0, SEED_CALLS))
    first.finish()
    for table in TABLES:
        store.execute(f"CREATE TABLE seed_{table} ENGINE = Memory AS SELECT * FROM {table}")

    copies, costs = 0, []
    for number, size in enumerate(sizes, 1):
        while (missing := (size - store.value("SELECT count() FROM calls")) // SEED_CALLS) > 0:
            add_copies(store, copies + 1, min(missing, 10))
            copies += min(missing, 10)
        stage, whole = time_passes(local, traffic(number, NEW_CALLS), age=(5 - number) * 3600)
        costs.append(stage)
        print(f"{size:,} stored: {stage:.0f} µs a call in the stage, {whole:.0f} µs in the pass")
    growth = costs[-1] / costs[0]
    print(f"growth {growth:.2f}x (target: under {MOST_GROWTH}x)")
    time_routes(local)


def traffic(seed, calls):
    """About 30 calls a second, in order of arrival."""
    simulation = simulate(seed, calls // 2, seconds=calls / 20)
    return sorted(simulation.calls, key=lambda sent: sent.start + sent.duration)[:calls]


def add_copies(store, first, count):
    for table, changes in COPIED.items():
        store.execute(f"""
            INSERT INTO {table} SELECT * EXCEPT copy REPLACE ({", ".join(changes)})
            FROM seed_{table} ARRAY JOIN range({first}, {first + count}) AS copy
            SETTINGS prefer_column_name_to_alias = 1, max_block_size = 5000,
                min_insert_block_size_rows = 100000""")


def time_passes(local, calls, age):
    """Median CPU per call, the embedded engine's included; its background merges are paused."""
    pipeline, in_stage, in_pass = Pipeline(local, "shop", age=age), [], []

    class TimedStage(TaskStage):
        def derive(self, batch):
            started = time.process_time()
            super().derive(batch)
            in_stage.append((time.process_time() - started) / len(batch.calls) * 1e6)

    pipeline.deriver.stages[:] = [lambda: TimedStage(local.store, local.config)]
    wait_for_merges(local.store)
    gc.freeze()  # the simulated traffic is not the collector's to scan
    local.store.execute("SYSTEM STOP MERGES")
    for start in range(0, len(calls), CALLS_A_PASS):
        pipeline.add(*calls[start : start + CALLS_A_PASS])
        started = time.process_time()
        pipeline.pass_time(0)
        in_pass.append((time.process_time() - started) / CALLS_A_PASS * 1e6)
    local.store.execute("SYSTEM START MERGES")
    # The later half, by when the linker's memory is full.
    return (statistics.median(costs[len(costs) // 2 :]) for costs in (in_stage, in_pass))


def wait_for_merges(store):
    time.sleep(2)
    while store.value("SELECT count() FROM system.merges"):
        time.sleep(0.5)


def time_routes(local):
    wait_for_merges(local.store)
    task = local.get("/api/tasks", until="9h", tool_error=1, limit=1)["tasks"][0]
    for path in (
        f"/api/lookup/{task['task_id']}?content=none",
        f"/api/lookup/{task['conversation_id']}?content=none",
        "/api/tasks",
        "/api/tasks?sort=cost",
        "/api/conversations",
        "/api/conversations?sort=cost",
        "/api/tasks/summary",
        "/api/tools",
        "/api/calls?tool_error=1&content=none",
    ):
        wall, cpu = (
            min(timeit.repeat(partial(local.get, path), timer=timer, number=1, repeat=3)) * 1000
            for timer in (time.perf_counter, time.process_time)
        )
        print(f"{wall:6.0f} ms, {cpu:4.0f} ms of CPU  {path}")


def time_turns():
    question = Message("user", [Text("hello world " * 85)])
    result = Message("tool", [ToolResult("call_1", "some output: x\n" * 550)])
    request = Message("assistant", [ToolCall("call_1", "search", {"query": "locks"})])
    asked, answered, requested = (describe_message(m, {}) for m in (question, result, request))
    history, headers = [asked, *[requested, answered] * 40], {"x-stainless-retry-count": "0"}
    for name, function in {
        "describe a 1 kB message": partial(describe_message, question, {}),
        "describe an 8 kB tool result": partial(describe_message, result, {}),
        "describe a turn of 1 message": partial(describe_turn, None, [asked], requested, headers),
        "describe a turn of 81 messages": partial(describe_turn, None, history, requested, headers),
    }.items():
        seconds = min(timeit.repeat(function, timer=time.process_time, number=2000)) / 2000
        print(f"{seconds * 1e6:6.1f} µs  {name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("accuracy", "cost"))
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1010), help="from, up to")
    parser.add_argument("--crowd", action="store_true", help="all open alike, within 30 s")
    parser.add_argument("--stored", type=int, nargs="+", default=(100_000, 1_000_000))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        local = LocalCollector(Path(folder))
        try:
            if arguments.measure == "accuracy":
                accuracy(local, arguments.seeds, arguments.crowd)
            else:
                cost(local, arguments.stored)
        finally:
            local.close()


if __name__ == "__main__":
    main()
