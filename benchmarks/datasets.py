"""Time making and reading datasets, in CPU seconds with the embedded store included.

Usage: python -m benchmarks.datasets [CONVERSATIONS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from modeltap.client import Client
from modeltap_evals.datasets import open_dataset
from modeltap_evals.datasets.draft import Draft
from modeltap_evals.datasets.traffic import Selection, Traffic
from tests.datasets.talks import Talk, record
from tests.support.collector import LocalCollector

# Ten times the conversations may cost a sample of 100 this many times as much.
SAMPLE_GROWTH = 3


def seconds(title: str, work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    spent = time.process_time() - started
    print(f"{title:<44} {spent:6.2f} s")
    return spent


def talk(number: int) -> Talk:
    made = Talk("support").say(f"Invoice {number} never reached ann{number}@example.org.")
    return made.say("Resend it.", "Done.", "resend", {"invoice": number}).say("Thanks!")


def measure(collector: LocalCollector, path: Path, most: int) -> bool:
    def create(sample: int | None) -> None:
        wanted = Selection(tools=["resend"], min_turns=3, tool_errors=False, sample=sample)
        Draft(path, "replace").write(Traffic(Client(collector.console_url)).selected(wanted))

    samples = []
    for start, stop in ((0, most // 10), (most // 10, most)):
        record(collector, *map(talk, range(start, stop)))
        create(100)
        samples.append(seconds(f"Sample 100 of {stop:,} conversations", lambda: create(100)))
    seconds(f"Take all {most:,}", lambda: create(None))
    seconds(f"Open and read {most:,}", lambda: sum(1 for _ in open_dataset(path).cases()))
    return samples[1] <= SAMPLE_GROWTH * samples[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        running = LocalCollector(Path(folder))
        count = int(sys.argv[1]) if sys.argv[1:] else 2000
        is_met = measure(running, Path(folder, "set.jsonl"), count)
        running.close()
    sys.exit(0 if is_met else "The sample's cost grows with the traffic.")
