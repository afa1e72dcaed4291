"""A replay in the terminal: its plan, its progress and what it found."""

import sys
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from modeltap import figures
from modeltap_cli import terminal
from modeltap_cli.terminal import Cell, Column, Tone
from modeltap_evals.replay import wording
from modeltap_evals.replay.comparison import Group, MetricResult
from modeltap_evals.replay.directory import REPORT
from modeltap_evals.replay.plan import Plan
from modeltap_evals.replay.run import Watcher
from modeltap_evals.replay.settings import CONTROL
from modeltap_evals.replay.summary import Summary

_TONES: dict[str | None, Tone] = {
    "better": "good",
    "worse": "bad",
    "void": "bad",
    "mixed": "warn",
    "changed": "warn",
}
_MOST_GROUPS = 12


class ProgressBar(Watcher):
    def __init__(self) -> None:
        self._progress = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
            redirect_stdout=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._progress.stop()

    def start(self, plan: Plan, directory: Path) -> None:
        for line in plan_lines(plan):
            terminal.note(line)
        self._task = self._progress.add_task("", total=plan.scenes)
        self._progress.start()

    def advance(self, errors: int, spent_usd: float) -> None:
        facts = [figures.plural(errors, "error"), *[figures.cost(spent_usd)] * bool(spent_usd)]
        self._progress.update(self._task, advance=1, description=", ".join(facts))


def plan_lines(plan: Plan) -> list[str]:
    extent = f"{figures.plural(plan.scenes, 'turn')} of {figures.plural(plan.cases, 'case')}"
    extent += f" ({plan.held_out:,} more stay closed without --split test)" * bool(plan.held_out)
    cost = "unknown" if plan.estimate_usd is None else f"about {figures.cost(plan.estimate_usd)}"
    calls = figures.plural(plan.calls, "call")
    return [
        f"{extent}: up to {calls}. The cost is {cost}; the cap is {figures.cost(plan.cap_usd)}."
    ]


def summary_lines(summary: Summary) -> list[str]:
    blocks = []
    if summary.metrics:
        name, first = next(iter(summary.metrics.items()))
        blocks.append(_metrics(summary))
        for title, groups in (("TURN", first.by_turn), ("CATEGORY", first.by_category)):
            if len(groups) > 1:
                blocks.append(_groups(f"{name.upper()} BY {title}", groups, first))
    titles = [title.upper() for title in wording.SPENDING_COLUMNS]
    columns = [Column(title, right=n > 1, shrinks=n == 1) for n, title in enumerate(titles)]
    blocks.append(terminal.table(columns, wording.spending_rows(summary)))
    blocks.append(
        [terminal.paint(f"! {terminal.one_line(each)}", "warn") for each in summary.warnings]
    )
    verdict = terminal.paint(summary.verdict.upper(), _TONES.get(summary.verdict, "bold"))
    reused = f", {figures.plural(summary.reused_calls, 'call')} reused" * bool(summary.reused_calls)
    closing = [*summary.reasons, f"Report: {Path(summary.directory) / REPORT}", summary.link]
    blocks.append(
        [
            f"{verdict} ({wording.extent(summary)}{reused})",
            *map(terminal.one_line, filter(None, closing)),
        ]
    )
    return [line for block in blocks if block for line in ("", *block)]


def _metrics(summary: Summary) -> list[str]:
    has_control = CONTROL in summary.variants
    titles = ("BASELINE", "CANDIDATE", *["CONTROL"] * has_control, "DIFFERENCE")
    rows: list[list[Cell]] = []
    for name, each in summary.metrics.items():
        absolutes = (each.baseline, each.candidate, *[each.control] * has_control)
        found = each.difference
        rows.append(
            [
                name,
                *(wording.amount(one.mean if one else None, each.unit) for one in absolutes),
                wording.difference(found, each.unit),
                wording.reach(found.adjusted, each.unit) if found else "",
                f"{each.turns:,}",
                (
                    wording.finding(each),
                    _TONES.get(each.change if each.in_verdict else None, "dim"),
                ),
            ]
        )
    columns = [
        Column("METRIC"),
        *(Column(title, right=True) for title in titles),
        Column("95%, ADJUSTED", right=True, optional=True),
        Column("TURNS", right=True, optional=True),
        Column(""),
    ]
    return terminal.table(columns, rows)


def _groups(title: str, groups: list[Group], result: MetricResult) -> list[str]:
    titles = ("BASELINE", "CANDIDATE", "DIFFERENCE", "TURNS")
    rows = [
        (
            group.name,
            *(wording.amount(each, result.unit) for each in (group.baseline, group.candidate)),
            wording.difference(group.difference, result.unit),
            f"{group.turns:,}",
        )
        for group in groups[:_MOST_GROUPS]
    ]
    columns = [Column(title, shrinks=True), *(Column(each, right=True) for each in titles)]
    return terminal.table(columns, rows)
