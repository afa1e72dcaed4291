"""Score the drift detector against the two-sigma rule on simulated hourly traffic.

Usage: python -m benchmarks.drift_detector [--runs 1000] [--seed 2027] [--history young]
"""

import argparse
import sys
from functools import partial

import numpy as np

from modeltap_collector.drift.series import DAY, WEEK
from tests.drift import hourly
from tests.drift.hourly import LENGTH, RATE, SCORE, Shift

LEAST_REDUCTION, MOST_DELAY_RATIO = 10, 1.2
SERIES_IN_AN_APP = 12
VOLUMES = (500, 5_000, 100_000)
AGES = {"settled": (21, 51), "young": (2, 7)}  # days of history at which a detector is scored
# label, level factor, traffic factor
STEPS = {
    RATE: (("2% → 4%", 2.0, 1.0), ("2% → 10%", 5.0, 1.0), ("2% → 10%, traffic doubles", 5.0, 2.0)),
    SCORE: (("0.80 → 0.75", 0.9375, 1.0),),
    LENGTH: (("+30%", 1.3, 1.0),),
}
RAMPS = {RATE: ("2% → 6%", 3.0), SCORE: ("0.80 → 0.70", 0.875), LENGTH: ("+60%", 1.6)}
RAMP_DAYS = (7, 21)
DETECTORS = {
    "two sigma": hourly.two_sigma,
    "default, one series": hourly.shipped,
    "default, whole app": partial(hourly.shipped, false_alarms_per_month=1 / SERIES_IN_AN_APP),
}


class Scoring:
    def __init__(self, arguments):
        self.rng = np.random.default_rng(arguments.seed)
        self.runs, self.noise = arguments.runs, arguments.noise
        self.first_day, self.last_day = AGES[arguments.history]

    def alerts(self, metric, per_day, start, hours, shift=None):
        traffic = hourly.simulate(self.rng, metric, per_day, start, hours, shift, self.noise)
        return [detect(*traffic, metric.kind) for detect in DETECTORS.values()]

    def false_alarms(self, metric, per_day):
        start = self.rng.integers(0, WEEK, self.runs)
        alerts = self.alerts(metric, per_day, start, WEEK + self.last_day * DAY)
        return [hourly.false_alarms(a, start, self.first_day, self.last_day) for a in alerts]

    def delays(self, metric, per_day, level, traffic=1.0, ramp_hours=1):
        """Each detector's median delay, and the share of series in alert a week after the move."""
        latest, patience = min(self.last_day, self.first_day + 7) * DAY, WEEK + ramp_hours - 1
        start = self.rng.integers(0, WEEK, self.runs)
        onset = start + self.rng.integers(self.first_day * DAY, latest, self.runs)
        shift = Shift(onset, level, traffic, ramp_hours)
        alerts = self.alerts(metric, per_day, start, WEEK + latest + patience, shift)
        return (
            [np.median(hourly.delays(alert, onset, patience)) for alert in alerts],
            [alert[np.arange(self.runs), onset + patience - 1].mean() for alert in alerts],
        )


def show(label, values, digits):
    print(f"| {label} | {' | '.join(f'{value:.{digits}f}' for value in values)} |", flush=True)
    return values


def show_delays(label, hours, still_open):
    cells = [f"{h:g} h ({share:.0%})" for h, share in zip(hours, still_open, strict=True)]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)
    return hours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="series for each row of the table")
    parser.add_argument("--ramp-runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--history", choices=AGES, default="settled")
    parser.add_argument("--noise", type=float, default=1.0, help="scales rhythm, noise and bursts")
    arguments = parser.parse_args()
    scoring = Scoring(arguments)

    print(f"| Series | Calls a day | Measure | {' | '.join(DETECTORS)} |")
    print("|---" * (3 + len(DETECTORS)) + "|")
    alarms, delays = [], []
    for metric, steps in STEPS.items():
        for per_day in VOLUMES:
            head = f"{metric.name} | {per_day:,}"
            alarms.append(show(f"{head} | false alarms", scoring.false_alarms(metric, per_day), 2))
            for label, level, traffic in steps:
                found = scoring.delays(metric, per_day, level, traffic)
                delays.append(show_delays(f"{head} | {label}", *found))
    scoring.runs = arguments.ramp_runs
    for metric, (label, level) in RAMPS.items():
        for per_day in VOLUMES:
            for days in RAMP_DAYS:
                found = scoring.delays(metric, per_day, level, ramp_hours=days * DAY)
                show_delays(f"{metric.name} | {per_day:,} | {label} over {days} days", *found)

    mean_alarms, mean_delays = np.mean(alarms, axis=0), np.exp(np.log(delays).mean(axis=0))
    show("all | | mean false alarms", mean_alarms, 2)
    reduction = show("all | | times fewer", mean_alarms[0] / mean_alarms, 1)[1]
    slowdown = show("all | | delay of steps, relative", mean_delays / mean_delays[0], 2)[1]
    if reduction < LEAST_REDUCTION or slowdown > MOST_DELAY_RATIO:
        sys.exit(f"Missed: {LEAST_REDUCTION} times fewer at {MOST_DELAY_RATIO} times the delay.")


if __name__ == "__main__":
    main()
