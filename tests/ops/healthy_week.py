"""Nine healthy days of several kinds of app, as input series for promtool."""

from collections import defaultdict

import numpy as np

STEP_MINUTES = 5
DAYS = 9  # the rule on stopped traffic looks back a week
HOURS = np.arange(0, DAYS * 24, STEP_MINUTES / 60)  # since a Monday's midnight
TASK_BUCKETS = (1, 2.5, 5, 10, 25, 60, 120, 300, 600, 1200, 3600, np.inf)


class Week:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.steps = defaultdict(lambda: np.zeros(len(HOURS)))

    def add(self, metric, counts, **labels):
        pairs = ",".join(f'{name}="{value}"' for name, value in labels.items())
        self.steps[f"modeltap_{metric}{{{pairs}}}"] += counts

    def hourly(self, draw, *parameters):
        """A value that changes by the hour, so that events come in bursts."""
        return draw(*parameters, DAYS * 24)[HOURS.astype(int)]

    def office_hours(self, day, night):
        """Tasks in each step, given the rates for an hour. People start and stop when they like."""
        start, end = (
            self.random.normal(at, 0.3, DAYS)[(HOURS // 24).astype(int)] for at in (9, 18)
        )
        working = (start < HOURS % 24) & (end > HOURS % 24) & (HOURS // 24 % 7 < 5)
        rate = np.where(working, day, night) * self.hourly(self.random.lognormal, 0, 0.4)
        return self.random.poisson(rate * STEP_MINUTES / 60)

    def app(self, app, tasks, *, seconds, tools=(), reports_usage=True):
        """`tools` holds each tool's name, its runs for each task, and its share of failures."""
        some = self.random.binomial
        answered = tasks.copy()
        for tool, per_task, failing in tools:
            runs = self.random.poisson(tasks * per_task)
            errors = some(runs, failing)
            self.add("tool_results_total", errors, app=app, tool=tool, result="error")
            self.add("tool_results_total", runs - errors, app=app, tool=tool, result="ok")
            answered += runs

        truncated = some(answered, 0.01)
        self.calls(app, "truncated", truncated)
        self.calls(app, "complete", answered - truncated)
        self.add("refusals_total", some(tasks, 0.03), app=app, source="text")
        self.add("model_checks_total", answered, app=app, result="match")
        self.add("served_models_total", answered, app=app, requested="m", served="m-1")
        for kind, share in {"server": 0.005, "rate_limit": 0.03, "request": 0.02}.items():
            self.failures(app, kind, some(answered, share))
        # Each night, one request fails on all of its eleven attempts.
        self.failures(app, "server", 11 * np.isclose(HOURS % 24, 3))

        if reports_usage:
            self.add("tokens_total", answered * 900, app=app, model="m", type="input")
            cost = [self.random.lognormal(-4, 1.2, count).sum() for count in tasks]
            self.add("task_cost_usd_total", np.array(cost), app=app, state="completed")
        else:
            self.add("usage_missing_total", answered, app=app, model="m", stream="true")

        self.add("tasks_total", tasks, app=app, state="completed")
        durations = [self.random.lognormal(np.log(seconds), 1, count) for count in tasks]
        for bound in TASK_BUCKETS:
            within = np.array([(step <= bound).sum() for step in durations])
            self.add("task_duration_seconds_bucket", within, app=app, le=bound)

    def calls(self, app, outcome, counts):
        self.add("calls_total", counts, app=app, upstream="u", model="m", outcome=outcome)

    def failures(self, app, kind, counts):
        self.calls(app, "error", counts)
        self.add("provider_errors_total", counts, app=app, upstream="u", kind=kind)
        if kind != "request":
            self.add("retries_total", counts, app=app)

    def input_series(self):
        counters = [
            {"series": name, "values": " ".join(f"{value:.4f}" for value in steps.cumsum())}
            for name, steps in self.steps.items()
        ]
        return [*counters, {"series": 'up{job="modeltap-collector"}', "values": f"1x{len(HOURS)}"}]


def healthy_week(seed):
    week = Week(seed)
    week.app("support", week.office_hours(400, 0.5), seconds=4, tools=[("search", 1, 0.02)])
    # Its nightly indexing makes calls with no task and no tool.
    indexing = 100 * (HOURS % 24 // 1 == 5)
    week.calls("support", "complete", indexing)
    week.app("streams", week.office_hours(200, 40), seconds=6, reports_usage=False)
    # Test runs fail four times in ten, and seven or more in a bad hour.
    tests_failing = week.hourly(week.random.beta, 4, 6)
    coding_tools = [("Bash", 6, tests_failing), ("Edit", 4, 0.06)]
    week.app("coder", week.office_hours(25, 0), seconds=90, tools=coding_tools)
    week.app("nightly-batch", 200 * ((HOURS % 24 >= 1) & (HOURS % 24 < 2.5)), seconds=2)
    return week
