"""A verdict on one call, from a check, a judge or a person."""

from typing import Literal

from msgspec import Struct

ScoreSource = Literal["check", "heuristic", "judge", "feedback"]
Calibration = Literal["calibrated", "weak", "uncalibrated"]


class Score(Struct, kw_only=True):
    name: str
    value: float | None  # None where unscored; such a score moves no average
    status: Literal["scored", "unscored"] = "scored"
    reason: str | None = None  # the evidence, a note, or why it is unscored
    source: ScoreSource
    series: str = ""  # what did the scoring; values of different series are not comparable
    calibration: Calibration | None = None  # of a judge's series, as of when the score is shown
