"""What the drift routes answer."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from modeltap.scores import Calibration
from modeltap_collector.drift.findings import Example, Finding, Unit
from modeltap_collector.prompts.diff import PromptDiff

State = Literal["open", "resolved", "accepted", "dismissed"]


class Alert(Finding, kw_only=True):
    """`since`, `until` and `opened_at` are by the calls' own times."""

    id: str
    app: str
    environment: str
    state: State = "open"
    incident: str  # the id of the first of the alerts that moved together
    link: str = ""
    calibration: Calibration | None = None  # of the judge, for a judge's score
    opened_at: datetime
    ended_at: datetime | None = None  # a dismissed alert has none until its signal recovers
    decided_at: datetime | None = None


class Alerts(Struct):
    alerts: list[Alert]  # open ones first, then newest first


class Chart(Struct, kw_only=True):
    """One value an hour from `start`; null where there were no calls, or no baseline yet."""

    signal: str
    variant: str  # empty for the main series; else "characters", "tail:TOKENS" or a score's series
    label: str
    unit: Unit
    filter: dict[str, str]  # parameters of /api/calls for the calls behind it, worst first
    start: datetime
    calls: list[int]
    value: list[float | None]
    baseline: list[float | None]
    low: list[float | None]  # to `high`: where an ordinary hour falls
    high: list[float | None]


class SignalStatus(Struct, kw_only=True):
    signal: str
    state: Literal["learning", "ok", "alert", "dismissed"]
    alert_id: str | None = None
    charts: list[Chart] = []  # the main one first; none for category_mix and new_topic


class ScopeStatus(Struct, kw_only=True):
    app: str
    environment: str
    state: Literal["learning", "ok", "alert"]
    signals: list[SignalStatus]


class Overview(Struct):
    apps: list[ScopeStatus]  # those in alert first
    checked_at: datetime | None


class AlertDetail(Struct, kw_only=True):
    alert: Alert
    chart: Chart | None
    prompt_diff: PromptDiff | None
    conversations: list[Example]  # the worst call of each of the worst conversations
    incident: list[Alert]  # the others that moved with it


class Backtest(Struct, kw_only=True):
    """What a setting would have raised. Nothing of it is stored."""

    since: datetime | None
    until: datetime | None
    incidents: int
    alerts: list[Alert]
