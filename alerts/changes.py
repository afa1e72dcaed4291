"""Alerts on something that appears or stops, which no rate would show."""

from alerts.model import APP, Alert, Link, Signal, fixed, increase, label, over_limit, past_week
from alerts.rates import ANSWERED

HOURLY_CALLS = "modeltap:calls:1h"
PER_CALL = "modeltap:readings_per_call:1h"
# What goes on being counted for as long as an app works and modeltap understands it.
READINGS = {
    "model_checks": 'model_checks_total{result!="unverified"}',
    "tokens": "tokens_total",
    "tasks": 'tasks_total{state="completed"}',
    "tool_results": "tool_results_total",
}


def readings_per_call(kind: str, selector: str) -> str:
    answered = "modeltap:answered:1h"
    share = f"({increase(selector, '1h')} or 0 * {answered}) / ({answered} >= 20)"
    return f'label_replace({share}, "kind", "{kind}", "", "")'


RECORDS = {
    HOURLY_CALLS: increase("calls_total", "1h"),
    "modeltap:answered:1h": increase(ANSWERED, "1h"),
    PER_CALL: "\nor ".join(readings_per_call(*reading) for reading in READINGS.items()),
}


def calls_at_this_hour(days_ago: int) -> str:
    """The least of the hours around it, which allows for a late start and for clock changes."""
    return f"min_over_time({HOURLY_CALLS}[2h] offset {days_ago * 24 - 1}h)"


def expected_calls() -> str:
    """Calls that the last hour should have had. Nights and weekends expect none."""
    yesterday, last_week, fortnight = map(calls_at_this_hour, (1, 7, 14))
    round_the_clock = (
        f"min_over_time({HOURLY_CALLS}[1d] offset 6h) and {HOURLY_CALLS} offset 30h"
        f" unless {last_week}"
    )
    # Yesterday confirms last week's habit, except on a Monday; the week before does then.
    return f"({last_week} and ({yesterday} >= 1 or {fortnight} >= 1))\n  or ({round_the_clock})"


MISMATCH = Signal(
    name="mismatch",
    level=increase('model_checks_total{result="mismatch"}', "1h"),
    default_limit=fixed("mismatch", 0),
    alert=Alert(
        name="ModeltapModelMismatch",
        expr=over_limit("mismatch"),
        summary='Another model than the requested one served {{ $value | printf "%.0f" }} call(s)',
        link=Link(60, {"model_check": "mismatch"}),
        wait="1m",
    ),
)

TRAFFIC_STOPPED = Signal(
    name="traffic_stopped",
    level=f"({expected_calls()})\nand {HOURLY_CALLS} == 0",
    default_limit=fixed("traffic_stopped", 30),
    alert=Alert(
        name="ModeltapTrafficStopped",
        expr=over_limit("traffic_stopped"),
        summary='No call for an hour, where {{ $value | printf "%.0f" }} or more are usual',
        link=Link(24 * 60),
        wait="10m",
    ),
)

FLAT = Signal(
    name="flat",
    # Any earlier hour at zero, such as a nightly batch's, shows that zero is normal here.
    level=(
        f"({PER_CALL} == 0) + ignoring (kind) group_left () modeltap:answered:1h\n"
        f"and ({past_week('min_over_time', PER_CALL, skip='20h')}) > 0"
    ),
    default_limit=fixed("flat", 50),
    alert=Alert(
        name="ModeltapSignalFlat",
        expr=over_limit("flat"),
        summary='{{ $labels.kind }} stayed at zero through {{ $value | printf "%.0f" }} calls',
        link=Link(60),
        wait="15m",
    ),
)

SIGNALS = [MISMATCH, TRAFFIC_STOPPED, FLAT]

NAMED_PAIRS = 'served_models_total{requested!="other", served!="other"}'
SERVED_BEFORE = f"modeltap_{NAMED_PAIRS} offset 1h > 0"

SNAPSHOT_CHANGED = Alert(
    name="ModeltapSnapshotChanged",
    expr=(
        f"{increase(NAMED_PAIRS, '1h', (*APP, 'requested', 'served'))} > 0\n"
        f"and on (app, environment, requested) {SERVED_BEFORE}\n"
        f"unless on (app, environment, requested, served) {SERVED_BEFORE}"
    ),
    summary="{{ $labels.requested }} is now served by {{ $labels.served }}",
    link=Link(60, {"model": label("served")}),
    wait="1m",
)

DRIFT_INFO = (
    'printf "modeltap_drift_alert_info{app=%q,environment=%q,signal=%q}"'
    " $labels.app $labels.environment $labels.signal"
)

DRIFT = Alert(
    name="ModeltapDrift",
    expr="max by (app, environment, signal) (modeltap_drift_alert) == 1",
    summary="{{ $labels.signal }} has drifted from its baseline",
    link=(
        f"{{{{ with query ({DRIFT_INFO}) }}}}"
        '/alert/{{ first . | label "id" | urlquery }}{{ else }}/{{ end }}'
    ),
    # The collector has already weighed the evidence. `keep` spans its restarts.
    wait="0s",
    keep="5m",
)

ALERTS = [SNAPSHOT_CHANGED, DRIFT]
