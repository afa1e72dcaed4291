"""Gives input shift's findings the same lifecycle as the hourly signals."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from modeltap_collector.drift import lifecycle
from modeltap_collector.drift.findings import Finding
from modeltap_collector.drift.ledger import Case
from modeltap_collector.drift.observations import Scope
from modeltap_collector.shift.samples import Traffic
from modeltap_collector.shift.signals import find_shifts
from modeltap_collector.shift.windows import start_at
from modeltap_collector.store import Store

SHIFT_SIGNALS = ("category_mix", "new_topic")
WINDOW = timedelta(days=1)
# Hourly looks at a day's window overlap so much that about four a day are fresh tries.
_FRESH_LOOKS_PER_MONTH = 120
_RECOVERED_AFTER = timedelta(hours=6)
_USUAL_INTERVAL = timedelta(hours=1)
_MOST_LOOKS_PER_CHECK = 90  # a large backfill is looked at only near its end
_WORSE = 2.0  # times the move that was dismissed


class Look(Struct):
    """A look at a scope's inputs."""

    scope: Scope
    at: datetime
    calls: int  # in the week before, to notice late arrivals
    judged: list[str] = []  # the signals that had enough traffic


def is_due(look: Look, last: Look | None, *, eagerly: bool) -> bool:
    if last is None or look.at - last.at >= _USUAL_INTERVAL:
        return True
    return (look.at, look.calls) != (last.at, last.calls) and (eagerly or look.at == last.at)


def moments(since: datetime, until: datetime, scopes: int) -> list[datetime]:
    """When to look, so that daily windows cover the time after `since`. The last is `until`."""
    days = max(min(-((since - until) // WINDOW), _MOST_LOOKS_PER_CHECK // scopes), 1)
    return [until - day * WINDOW for day in reversed(range(days))]


def look(
    store: Store,
    scope: Scope,
    at: datetime,
    cases: list[Case],
    signals: Sequence[str],
    false_alarms_per_month: float,
) -> list[str]:
    """Open, extend or end the scope's alerts among `cases`. Gives the signals that were judged."""
    own = {name: [case for case in cases if case.alert.signal == name] for name in signals}
    alerts = [case.alert for earlier in own.values() for case in earlier]
    shifts = find_shifts(
        store,
        *scope,
        at,
        learn_from={alert.signal: alert.since for alert in alerts if alert.state == "accepted"},
        skip={
            name: [
                (alert.since, alert.ended_at or at)
                for alert in alerts
                if alert.signal == name and alert.state != "accepted"
            ]
            for name in signals
        },
        false_alarm_rate=false_alarms_per_month / _FRESH_LOOKS_PER_MONTH,
    )
    findings = {finding.signal: finding for finding in shifts.findings}
    for name, earlier in own.items():
        last = max(earlier, key=lambda case: case.alert.opened_at, default=None)
        if finding := findings.get(name):
            if new := _follow(Traffic(store, *scope, at), scope, last, finding):
                lifecycle.join_incident(new.alert, (case.alert for case in cases))
                cases.append(new)
        elif last and name in shifts.judged and _has_recovered(last, at):
            lifecycle.end(last, at)
    return sorted(shifts.judged)


def _follow(traffic: Traffic, scope: Scope, last: Case | None, finding: Finding) -> Case | None:
    """Carry the finding into the signal's last alert, or give back a new one."""
    at = traffic.end
    for example in finding.examples:
        example.text = ""  # read from the call when it is shown
    if last is None:
        return lifecycle.open_case(scope, finding, at)
    if last.alert.ended_at is None and _has_worsened(last, finding):
        lifecycle.end(last, finding.since)
    elif last.alert.ended_at is None:
        start_at(finding, min(finding.since, last.alert.since), traffic)
        lifecycle.restate(last, finding)
        return None
    elif at <= last.alert.ended_at:
        return None
    start_at(finding, max(finding.since, last.alert.ended_at or finding.since), traffic)
    return lifecycle.open_case(scope, finding, at)


def _has_recovered(case: Case, at: datetime) -> bool:
    return case.alert.ended_at is None and at - case.alert.until >= _RECOVERED_AFTER


def _has_worsened(case: Case, finding: Finding) -> bool:
    move = abs(finding.after - finding.before)
    return case.alert.state == "dismissed" and move > _WORSE * case.memory.dismissed_move
