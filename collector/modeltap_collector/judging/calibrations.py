"""Keeps what calibration found, and says it beside each of the judge's scores."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from msgspec import Struct
from pydantic import Field

from modeltap.config import Config
from modeltap.config.judge import passes
from modeltap.scores import JUDGE_PREFIX, Calibration
from modeltap_collector.api import Arguments
from modeltap_collector.calls.view import CallView
from modeltap_collector.store import Store

# A check with too few labels to tell does not undo an earlier one.
_STANDING = """
SELECT app, one AS series, argMax(status, checked_at) AS status
FROM judge_calibrations ARRAY JOIN judge_calibrations.series AS one
WHERE app IN {apps:Array(String)} AND judge_calibrations.status != 'uncalibrated'
GROUP BY app, one
"""
_RECENT = """
SELECT checked_at, model, status, agreement, series, agreed FROM judge_calibrations
WHERE app = {app:String} ORDER BY checked_at DESC LIMIT 20
"""


class NewCalibration(Arguments):
    app: str
    model: str
    status: Calibration
    agreement: float | None = Field(ge=0, le=1)
    series: list[str]
    agreed: dict[str, bool]


class StoredCalibration(Struct):
    checked_at: datetime
    model: str
    status: Calibration
    agreement: float | None
    series: list[str]
    agreed: dict[str, bool]


def save_calibration(store: Store, given: NewCalibration) -> None:
    store.insert("judge_calibrations", [given.model_dump() | {"checked_at": datetime.now(UTC)}])


def recent_calibrations(store: Store, app: str) -> list[StoredCalibration]:
    return store.rows(_RECENT, {"app": app}, type=StoredCalibration)


def standings(store: Store, apps: Collection[str]) -> dict[tuple[str, str], Calibration]:
    """By app and series. One that is absent is uncalibrated."""
    rows = store.rows(_STANDING, {"apps": list(apps)}) if apps else []
    return {(row["app"], row["series"]): row["status"] for row in rows}


def standing(store: Store, app: str) -> dict[str, Calibration]:
    return {series: status for (_, series), status in standings(store, [app]).items()}


def attach_standing(store: Store, config: Config, calls: Sequence[CallView]) -> None:
    judged = [(c.app, score) for c in calls for score in c.scores if score.source == "judge"]
    found = standings(store, {app for app, _ in judged})
    for app, score in judged:
        score.calibration = found.get((app, score.series), "uncalibrated")
        if (judge := config.app(app).judge) and score.value is not None:
            name = score.name.removeprefix(JUDGE_PREFIX)
            score.passed = passes(name, score.value, judge.pass_mark, judge.rubric)
