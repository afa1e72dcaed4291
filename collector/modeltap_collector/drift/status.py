"""The overview of every app's signals, and one alert in full. Both read what checks stored."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from modeltap.config import Config
from modeltap_collector.drift import breakdown, charts, explain
from modeltap_collector.drift.clock import hour_of
from modeltap_collector.drift.findings import Example
from modeltap_collector.drift.ledger import Case
from modeltap_collector.drift.monitor import Monitor
from modeltap_collector.drift.observations import Scope
from modeltap_collector.drift.series import DAY, WEEK
from modeltap_collector.drift.shifts import SHIFT_SIGNALS
from modeltap_collector.drift.signals import measure_of
from modeltap_collector.drift.views import (
    Alert,
    AlertDetail,
    Chart,
    Overview,
    ScopeStatus,
    SignalStatus,
)
from modeltap_collector.prompts.diff import PromptDiff, prompt_diff
from modeltap_collector.store import Store, Where

_LONGEST_CHART = 6 * WEEK
_URGENCY = ("alert", "dismissed", "ok", "learning")


def matching(**values: str | None) -> Where:
    """The rows whose columns have these values. None stands for any."""
    where = Where()
    for column, value in values.items():
        if value is not None:
            where.add(f"{column} = {where.bind(value)}")
    return where


class Status:
    def __init__(self, store: Store, config: Config, monitor: Monitor) -> None:
        self._store, self._config, self._monitor = store, config, monitor

    def overview(
        self, app: str | None, environment: str | None, hours: int, with_charts: bool
    ) -> Overview:
        end = hour_of(datetime.now(UTC)) + 1
        wanted = {"app": app, "environment": environment}
        if with_charts:
            drawn = charts.load(self._store, matching(**wanted), end - hours, end)
            outlines = {scope: list(map(charts.outline_of, own)) for scope, own in drawn.items()}
        else:
            drawn, outlines = {}, charts.outlines(self._store, matching(**wanted), end - hours, end)
        alerts: dict[Scope, list[Alert]] = {}
        for alert in self._monitor.ledger.alerts(matching(**wanted).add("ended_at IS NULL")):
            alerts.setdefault(Scope(alert.app, alert.environment), []).append(alert)
        progress, statuses = self._monitor.progress(), []
        judged = {look.scope: look.judged for look in progress.looks}
        for scope in sorted(outlines.keys() | alerts.keys()):
            settings = self._config.app(scope.app).drift
            signals = [
                signal
                for signal in _signals(
                    outlines.get(scope, []),
                    drawn.get(scope, []),
                    alerts.get(scope, []),
                    judged.get(scope, []),
                )
                if settings.watches(signal.signal)
            ]
            if signals:
                statuses.append(_scope_status(scope, signals))
        statuses.sort(key=lambda status: status.state != "alert")
        return Overview(statuses, progress.checked_at)

    def detail(self, alert_id: str) -> AlertDetail:
        case = self._monitor.case(alert_id)
        alert = case.alert
        incident = self._monitor.ledger.alerts(matching(incident=alert.incident))
        return AlertDetail(
            alert=alert,
            chart=self._chart(case),
            prompt_diff=self._prompt_diff(alert),
            conversations=breakdown.with_previews(self._store, self._worst(case)),
            incident=[other for other in incident if other.id != alert.id],
        )

    def _chart(self, case: Case) -> Chart | None:
        alert = case.alert
        start = hour_of(alert.since) - WEEK
        end = hour_of(alert.ended_at or alert.until) + DAY
        end = min(end, hour_of(datetime.now(UTC)) + 1, start + _LONGEST_CHART)
        line = charts.line_of(alert.signal, case.memory.variant)
        where = matching(**case.scope._asdict(), signal=alert.signal, line=line)
        return next(iter(charts.load(self._store, where, start, end).get(case.scope, [])), None)

    def _worst(self, case: Case) -> list[Example]:
        alert = case.alert
        if not case.memory.stretches:
            return alert.examples
        measure = measure_of(alert.signal, case.memory.variant)
        window, direction = explain.first_days(alert), 1 if alert.after > alert.before else -1
        return breakdown.worst_conversations(self._store, case.scope, measure, window, direction)

    def _prompt_diff(self, alert: Alert) -> PromptDiff | None:
        for cause in alert.causes:
            if cause.dimension == "prompt_version":
                return prompt_diff(self._store, alert.app, cause.replaces, cause.value)
        return None


def _signals(
    outlines: Sequence[charts.Outline],
    drawn: Sequence[Chart],
    alerts: Sequence[Alert],
    judged: Sequence[str],
) -> Iterator[SignalStatus]:
    """`alerts` have not ended, and the open ones come first."""
    by_line = {(chart.signal, chart.variant): chart for chart in drawn}
    for signal in sorted(
        {*(each.signal for each in outlines), *(each.signal for each in alerts), *SHIFT_SIGNALS}
    ):
        own = sorted((each for each in outlines if each.signal == signal), key=_prominence)
        shown = [chart for each in own if (chart := by_line.get((signal, each.variant)))]
        status = SignalStatus(signal=signal, state="learning", charts=shown)
        if alert := next((alert for alert in alerts if alert.signal == signal), None):
            status.state = "alert" if alert.state == "open" else "dismissed"
            status.alert_id = alert.id
        elif signal in judged or (own and own[0].has_baseline):
            status.state = "ok"
        yield status


def _prominence(outline: charts.Outline) -> tuple[int, int]:
    """Of a score's series the newest leads, and otherwise the one with the most calls."""
    is_score = measure_of(outline.signal, outline.variant).unit == "score"
    return -outline.last_column if is_score else 0, -outline.calls


def _scope_status(scope: Scope, signals: list[SignalStatus]) -> ScopeStatus:
    worst = min((signal.state for signal in signals), key=_URGENCY.index)
    state = "ok" if worst == "dismissed" else worst
    return ScopeStatus(app=scope.app, environment=scope.environment, state=state, signals=signals)
