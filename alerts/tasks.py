"""Alerts on how long completed tasks take and what they cost."""

from collections.abc import Callable

from alerts.model import (
    APP,
    Alert,
    Link,
    Signal,
    increase,
    limit_template,
    still_over_limit,
    usual,
)

COMPLETED = 'tasks_total{state="completed"}'


def p95_seconds(window: str) -> str:
    buckets = increase("task_duration_seconds_bucket", window, (*APP, "le"))
    return f"histogram_quantile(0.95, {buckets})"


def cost_per_task(window: str) -> str:
    return f"{increase('task_cost_usd_total', window)}\n/ ({increase(COMPLETED, window)} > 0)"


def task_signal(
    signal: str, level: Callable[[str], str], *, alert: str, summary: str, filter_name: str
) -> Signal:
    """A chat takes seconds and an agent an hour, so the default limit follows the app's past.

    Both figures have long tails, hence the wide windows and the large factor.
    """
    return Signal(
        name=signal,
        level=f"{level('3h')}\nand {increase(COMPLETED, '3h')} >= 50",
        default_limit=f"3 * ({usual(signal)} > 0)",
        alert=Alert(
            name=alert,
            expr=still_over_limit(signal, level("30m")),
            summary=summary,
            link=Link(180, {filter_name: limit_template(signal)}),
            wait="15m",
        ),
    )


SIGNALS = [
    task_signal(
        "task_duration",
        p95_seconds,
        alert="ModeltapTasksSlow",
        summary="One task in twenty takes over {{ $value | humanizeDuration }}",
        filter_name="min_task_seconds",
    ),
    task_signal(
        "task_cost",
        cost_per_task,
        alert="ModeltapTasksCostly",
        summary='A completed task costs ${{ $value | printf "%.3g" }}',
        filter_name="min_task_cost_usd",
    ),
]
