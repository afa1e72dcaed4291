"""Keeps what calibration found, and says it beside each of the judge's scores."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct
from pydantic import Field

from modeltap.scores import Calibration
from modeltap_collector.api import Arguments
from modeltap_collector.calls.view import CallView
from modeltap_collector.store import Store

# A check with too few labels to tell does not undo an earlier one.
_STANDING = """
SELECT one AS series, argMax(status, checked_at) AS status
FROM judge_calibrations ARRAY JOIN judge_calibrations.series AS one
WHERE app = {app:String} AND judge_calibrations.status != 'uncalibrated' GROUP BY one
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


def standing(store: Store, app: str) -> dict[str, Calibration]:
    """By series. One that is absent is uncalibrated."""
    return {row["series"]: row["status"] for row in store.rows(_STANDING, {"app": app})}


def attach_standing(store: Store, calls: Sequence[CallView]) -> None:
    by_app: dict[str, dict[str, Calibration]] = {}
    for call in calls:
        for score in call.scores:
            if score.source == "judge":
                if call.app not in by_app:
                    by_app[call.app] = standing(store, call.app)
                score.calibration = by_app[call.app].get(score.series, "uncalibrated")
