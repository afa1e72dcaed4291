"""A verdict on one call, from a check, a judge or a person."""

from typing import Literal

from msgspec import Struct

ScoreSource = Literal["check", "heuristic", "judge", "feedback"]
Calibration = Literal["calibrated", "weak", "uncalibrated"]
JUDGE_PREFIX = "judge."  # of each name of the judge's, so that none replaces another's score
MARK = "mark"  # the name of the feedback that the pages send


class Score(Struct, kw_only=True):
    name: str
    value: float | None  # None where unscored; such a score moves no average
    status: Literal["scored", "unscored"] = "scored"
    reason: str | None = None  # the evidence, a note, or why it is unscored
    source: ScoreSource
    series: str = ""  # what did the scoring; values of different series are not comparable
    # These two are of a judge's score, as of when it is shown.
    calibration: Calibration | None = None  # of its series
    passed: bool | None = None  # by the app's pass mark
