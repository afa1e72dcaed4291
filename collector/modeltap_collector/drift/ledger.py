"""The stored alerts, each with what the detector must remember to go on with it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from modeltap_collector.drift.baseline import Baseline
from modeltap_collector.drift.episodes import Episode
from modeltap_collector.drift.observations import Scope
from modeltap_collector.drift.series import Kind
from modeltap_collector.drift.views import Alert
from modeltap_collector.store import Store, Where


class Stretch(Struct, kw_only=True):
    """An episode of one of the signal's variants."""

    variant: str
    kind: Kind
    since: int
    opened: int
    direction: int
    baseline: list[list[float]]
    closed: int | None = None
    decided: int = 0  # stays 0 if it was over before anybody decided on its alert

    @classmethod
    def of(cls, episode: Episode, variant: str, kind: Kind) -> "Stretch":
        return cls(
            variant=variant,
            kind=kind,
            since=episode.since,
            opened=episode.opened,
            direction=episode.direction,
            baseline=[part[0].tolist() for part in episode.baseline],
            closed=episode.closed,
        )

    def episode(self, row: int, alert: Alert) -> Episode:
        baseline = Baseline(*(np.array([part]) for part in self.baseline))
        episode = Episode(row, self.since, self.opened, self.direction, baseline, self.closed)
        if self.decided and (alert.state == "accepted" or alert.state == "dismissed"):
            episode.decision, episode.decided = alert.state, self.decided
        return episode


class Memory(Struct, kw_only=True):
    stretches: list[Stretch] = []  # none for input shift
    extended_at: datetime  # by the wall clock: when new calls last made the alert longer
    variant: str = ""  # the one that the alert's figures are of
    explained_calls: int = 0  # the size of the window when its causes were last ranked
    dismissed_move: float = 0  # input shift only: its size when it was dismissed


class Case(Struct):
    alert: Alert
    memory: Memory

    @property
    def scope(self) -> Scope:
        return Scope(self.alert.app, self.alert.environment)


class Ledger:
    def __init__(self, store: Store, public_url: str) -> None:
        self._store = store
        self._public_url = public_url

    def alerts(self, where: Where, limit: int = 10_000) -> list[Alert]:
        query = f"""
            SELECT alert FROM drift_alerts WHERE {where}
            ORDER BY state = 'open' DESC, since DESC, id LIMIT {limit}"""
        return [self._alert(row) for row in self._store.rows(query, where.parameters)]

    def cases(self, where: Where) -> list[Case]:
        """Oldest first."""
        query = f"SELECT alert, memory FROM drift_alerts WHERE {where} ORDER BY since, id"
        return [
            Case(self._alert(row), msgspec.json.decode(row["memory"], type=Memory))
            for row in self._store.rows(query, where.parameters)
        ]

    def save(self, cases: Sequence[Case]) -> None:
        columns = ("id", "app", "environment", "signal", "state", "incident", "since", "ended_at")
        rows = [
            {name: getattr(case.alert, name) for name in columns}
            | {"alert": _as_text(case.alert), "memory": _as_text(case.memory)}
            for case in cases
        ]
        self._store.insert("drift_alerts", rows)

    def _alert(self, row: dict[str, Any]) -> Alert:
        alert = msgspec.json.decode(row["alert"], type=Alert)
        alert.link = f"{self._public_url}/alert/{alert.id}"
        return alert


def _as_text(value: Struct) -> str:
    return msgspec.json.encode(value).decode()
