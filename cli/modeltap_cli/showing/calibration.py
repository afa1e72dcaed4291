"""A calibration's report, for a person."""

from collections.abc import Iterator, Sequence

from modeltap import figures
from modeltap_cli.terminal import Column, Tone, one_line, paint, table
from modeltap_evals.judge.agreement import Share
from modeltap_evals.judge.calibration import Recheck, Report, Trial

TONES: dict[str, Tone] = {"calibrated": "good", "weak": "bad", "uncalibrated": "warn"}
_WORDS = {True: "pass", False: "fail", None: "unscored"}
_MOST_ROWS = 20


def report_lines(report: Report) -> Iterator[str]:
    status = paint(report.status, TONES[report.status])
    labels = figures.plural(report.labels, "label")
    yield f"The judge {one_line(report.model)} is {status}, on {labels}."
    yield from (f"Warning: {warning}" for warning in report.warnings)
    yield ""
    kappa = figures.UNKNOWN if report.kappa is None else f"{report.kappa:.2f}"
    yield from table(
        ["", Column("VALUE", right=True), "95% INTERVAL", Column("COUNT", right=True), "OF"],
        [
            ("Agreement", *_share(report.agreement), "replies with a verdict"),
            ("Kappa", kappa, "", "", ""),
            ("Precision", *_share(report.precision), "replies that the judge passed"),
            ("Recall", *_share(report.recall), "replies that people passed"),
            ("Specificity", *_share(report.specificity), "replies that people failed"),
        ],
    )
    if report.recheck:
        yield from ("", _recheck(report.recheck))
    yield from _trials("Known negatives, which must all fail", report.known_negatives)
    yield from _trials("Disagreements", report.disagreements)
    yield from _trials("Unscored", report.unscored)
    if report.skipped:
        yield from ("", paint(f"Skipped ({len(report.skipped)})", "bold"))
        yield from (one_line(cause) for cause in report.skipped[:_MOST_ROWS])


def _share(share: Share | None) -> tuple[str, str, str]:
    if share is None:
        return figures.UNKNOWN, "", "0/0"
    return f"{share.value:.1%}", f"{share.low:.0%} to {share.high:.0%}", f"{share.count}/{share.of}"


def _recheck(found: Recheck) -> str:
    finding = paint("The judge has drifted.", "bad") if found.drifted else "No sign of drift."
    return (
        f"{finding} Of {found.labels} labels that {one_line(found.model)} was tried on at "
        f"{figures.moment(found.checked_at)}, it got {found.agreement_then:.0%} right then and "
        f"{found.agreement_now:.0%} now: {found.now_wrong} turned wrong, {found.now_right} right."
    )


def _trials(title: str, trials: Sequence[Trial]) -> Iterator[str]:
    if not trials:
        return
    yield from ("", paint(f"{title} ({len(trials)})", "bold"))
    yield from table(
        [
            "CASE",
            "RULE",
            "LABEL",
            "JUDGE",
            Column("SCORE", right=True),
            Column("WHY", shrinks=True),
        ],
        [
            (
                trial.place,
                trial.rule,
                _WORDS[trial.label],
                (_WORDS[trial.verdict], None if trial.verdict == trial.label else "bad"),
                "" if trial.score is None else f"{trial.score:g}",
                trial.reason or "",
            )
            for trial in trials[:_MOST_ROWS]
        ],
    )
    if len(trials) > _MOST_ROWS:
        yield f"--json lists the other {len(trials) - _MOST_ROWS}."
