"""CPU that each instrumentor adds to an SDK call, with content captured and exported.

python -m benchmarks.middleware PYTHON [--api anthropic] [--workload agent] [--rounds 11]

PYTHON is that of a virtual environment as docs/middleware.md makes it.
"""

import argparse
import statistics
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from benchmarks.processes import PROXYBENCH, bench_server, proxybench
from tests.support.product import clean_environment
from tests.support.upstream import Answer, Upstream

bench = proxybench()

PEERS = ("openllmetry", "openinference")
OURS = ("modeltap", "modeltap-joined")
TOOLS = ("nothing", *OURS, *PEERS)
# Calls a round, and the most that modeltap may add against the better peer.
WORKLOADS = {"small": (80, 1.0), "agent": (bench.TURNS, 0.5), "stream": (6, 1.0)}


@contextmanager
def application(python, tool, api, provider_url, sink_url):
    """Gives a function that runs one round, and returns its CPU µs per call."""
    environment = clean_environment(
        MODELTAP_URL=f"{sink_url}/{tool}",
        OTEL_EXPORTER_OTLP_ENDPOINT=f"{sink_url}/{tool}",
        OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT="10000",  # or most of a long history is left out
        ANTHROPIC_OPEN_TELEMETRY="false",  # or the SDK's own span is charged to the peers
        PYTHONDONTWRITEBYTECODE="1",
        PYTHONPATH=str(PROXYBENCH.parent),
    )
    command = [python, "-m", "benchmarks.middleware_app", tool, api, provider_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:

        def run(workload, calls, seed):
            print(workload, calls, seed, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield run


def measure(applications, sink, workload, rounds):
    """The bare SDK's CPU, and what each tool adds. Tools take turns, so that load hits all."""
    calls = WORKLOADS[workload][0]
    costs = {tool: [] for tool in TOOLS}
    for seed in range(rounds + 1):
        for tool, run in applications.items():
            sink.received.clear()
            costs[tool].append(run(workload, calls, seed))
            replies = sum(each.body.count(bench.END_MARK.encode()) for each in sink.received)
            if tool != "nothing" and replies < calls:
                sys.exit(f"{tool} exported {replies} of {calls} replies on {workload}.")
    bare = costs.pop("nothing")[1:]  # the first round warms up
    return statistics.median(bare), {
        tool: statistics.median(cost - base for cost, base in zip(found[1:], bare, strict=True))
        for tool, found in costs.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--api", choices=bench.PATHS, action="append")
    parser.add_argument("--workload", choices=WORKLOADS, action="append")
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    sink = Upstream()
    sink.respond = lambda received: Answer()
    print("api       workload  SDK µs", *(f"{tool:>15}" for tool in TOOLS[1:]), " ratio target")
    missed = False
    for api in options.api or bench.PATHS:
        with ExitStack() as stack:
            url, _ = stack.enter_context(bench_server("upstream", "--pause-ms=0"))
            applications = {
                tool: stack.enter_context(application(options.python, tool, api, url, sink.url))
                for tool in TOOLS
            }
            for workload in options.workload or WORKLOADS:
                bare, added = measure(applications, sink, workload, options.rounds)
                ratio = max(added[tool] for tool in OURS) / min(added[peer] for peer in PEERS)
                target = WORKLOADS[workload][1]
                missed |= ratio > target
                cells = (f"{cost:+15.0f}" for cost in added.values())
                print(f"{api:9} {workload:8} {bare:7.0f}", *cells, f"{ratio:6.2f} {target:6.2f}")
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()
