"""Plant changes in months of calls, and see which alerts open and what they blame.

Usage: python -m benchmarks.drift_incidents [--trials 20] [--seed 9000] [--per-day 500]

Every call is recorded, stored and derived as in production, and settings are the defaults.
"""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from tests.drift.traffic import (
    DAY,
    HOUR,
    NEW_RULE,
    NEW_WORDS,
    OTHER_MODEL,
    Plant,
    Traffic,
    hours_ago,
    store,
)
from tests.support.collector import LocalCollector

LEAST_BLAMED, MOST_FALSE_INCIDENTS = 0.9, 2
DAYS, PLANT_DAYS = 30, 2
# The plant, the signal that must alert, and the cause that must come first.
EXPECTED = {
    "model_swap": ("truncation", "served_model", OTHER_MODEL),
    "prompt_edit": ("refusal", "prompt_version", None),
    "broken_tool": ("tool_error", "tool", "order_status"),
    "longer_inputs": ("input_length", "category", "billing"),
    "new_topic": ("new_topic", "topic", None),
}


@contextmanager
def month(folder, seed, per_day, plants):
    """A collector that holds one app's month, and the alerts of one check."""
    data_dir = Path(tempfile.mkdtemp(dir=folder))
    collector = LocalCollector(data_dir)
    try:
        traffic = Traffic("shop", seed, per_day, plants, own_days=False)
        store(collector, traffic.between(hours_ago(DAYS * 24), time.time() - 120))
        yield collector, collector.post("/api/drift/check")["alerts"]
    finally:
        collector.close()
        shutil.rmtree(data_dir)


def five_plants(draw):
    """One of each, in any order, four days apart. A model or prompt may be a canary."""
    plants = []
    for position, kind in enumerate(draw.sample(list(EXPECTED), len(EXPECTED))):
        start = hours_ago(DAYS * 24) + (10 + 4 * position + draw.random()) * DAY
        share = {"model_swap": draw.choice((0.5, 1)), "prompt_edit": draw.choice((0.5, 1))}
        share = (share | {"new_topic": 0.15}).get(kind, 1)
        plants.append(Plant(kind, start, start + PLANT_DAYS * DAY, share, rate=0.12 / share))
    return plants


def outcome(collector, plant, alerts):
    """The hours until the right alert opened, or None; and whether it blames the plant."""
    signal, dimension, value = EXPECTED[plant.kind]
    for alert in sorted(alerts, key=lambda alert: alert["opened_at"]):
        opened = datetime.fromisoformat(alert["opened_at"]).timestamp()
        if alert["signal"] == signal and plant.start < opened < plant.end + DAY:
            cause = next(iter(alert["causes"]), {})
            blamed = cause.get("dimension") == dimension and _is_planted(
                collector, alert, cause["value"], value
            )
            if not blamed:
                print(f"  {plant.kind} was not blamed: {alert['summary']}", file=sys.stderr)
            return round((opened - plant.start) / HOUR, 1), blamed
    print(f"  {plant.kind} raised no {signal} alert", file=sys.stderr)
    return None, False


def _is_planted(collector, alert, found, expected):
    """Prompt versions and topics get their names only when they are found."""
    if expected:
        return found == expected
    if alert["signal"] == "new_topic":
        return any(word in found for word in NEW_WORDS.split())
    diff = collector.get(f"/api/alerts/{alert['id']}")["prompt_diff"]
    return bool(diff) and f"+{NEW_RULE}" in diff["unified"]


def planted_trial(folder, seed, per_day):
    plants = five_plants(random.Random(seed))
    with month(folder, seed, per_day, plants) as (collector, alerts):
        return {plant.kind: outcome(collector, plant, alerts) for plant in plants}


def false_incidents(folder, seed, per_day, *, has_noisy_user):
    draw = random.Random(seed)
    start = hours_ago(24 * draw.randint(5, 25) + draw.randrange(24))
    noisy = Plant("noisy_user", start, start + draw.choice((3, 24, 120)) * HOUR)
    with month(folder, seed, per_day, [noisy] * has_noisy_user) as (_, alerts):
        for alert in alerts:
            print(f"  false alert: {alert['summary']}", file=sys.stderr)
        return len({alert["incident"] for alert in alerts})


def report(outcomes, incidents):
    """Print the tables, and say whether the targets are met."""
    print("| Planted | Right alert | Its cause first | Median delay |\n|---|---|---|---|")
    blamed_shares = []
    for kind in EXPECTED:
        delays = [delay for delay, _ in outcomes[kind] if delay is not None]
        blamed, trials = sum(blamed for _, blamed in outcomes[kind]), len(outcomes[kind])
        delay = f"{statistics.median(delays):.0f} h" if delays else "none"
        print(f"| {kind} | {len(delays)} of {trials} | {blamed} of {trials} | {delay} |")
        blamed_shares.append(blamed / trials)
    print("\n| Planted | False incidents per app and month |\n|---|---|")
    means = {name: statistics.mean(counts) for name, counts in incidents.items()}
    for name, mean in means.items():
        print(f"| {name} | {mean:.2f} over {len(incidents[name])} months |")
    return min(blamed_shares) >= LEAST_BLAMED and max(means.values()) < MOST_FALSE_INCIDENTS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--seed", type=int, default=9000)
    parser.add_argument("--per-day", type=int, default=500, help="sets the number of calls")
    arguments = parser.parse_args()
    outcomes, incidents = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for trial in range(arguments.trials):
            seed, has_noisy_user = arguments.seed + 2 * trial, trial % 2 == 1
            planted = planted_trial(folder, seed, arguments.per_day)
            for kind, result in planted.items():
                outcomes[kind].append(result)
            count = false_incidents(
                folder, seed + 1, arguments.per_day, has_noisy_user=has_noisy_user
            )
            incidents["one noisy user" if has_noisy_user else "nothing"].append(count)
            print(f"Trial {trial + 1}: {planted}; false incidents: {count}", file=sys.stderr)
    if not report(outcomes, incidents):
        sys.exit("A target is missed.")


if __name__ == "__main__":
    main()
