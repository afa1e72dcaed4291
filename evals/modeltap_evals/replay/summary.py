"""What a run found: summary.json, and what `--json` prints."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from modeltap import figures
from modeltap_evals.replay import marks
from modeltap_evals.replay.comparison import MetricResult, changes, compare, family_alpha
from modeltap_evals.replay.confusion import ClassResult, confusion
from modeltap_evals.replay.self_test import GraderTest
from modeltap_evals.replay.settings import BASELINE, Settings
from modeltap_evals.replay.spending import JUDGE, Spending
from modeltap_evals.replay.tally import VARIANTS, Series, Tally
from modeltap_evals.statistics import Verdict, verdict_of

_SATURATED = 0.95


class VariantResult(Struct, kw_only=True):
    """A task is one turn: from the user's message to the answer."""

    models: list[str]
    trials: int
    errors: int
    completed_tasks: int
    cost_usd: float | None
    cost_per_completed_task_usd: float | None  # failed and cut-off turns are paid for too
    median_seconds: float | None
    p95_seconds: float | None
    input_tokens: int | None
    output_tokens: int | None
    tools: dict[str, int]
    confusion: list[ClassResult]  # against labels and confirmed recordings
    agreement: list[ClassResult]  # against the recorded tools, right or wrong


class Summary(Struct, kw_only=True):
    verdict: Verdict
    cases: int
    errors: int
    metrics: dict[str, MetricResult]
    reasons: list[str]  # for the verdict
    deterministic_verdict: Verdict  # without the judge; `--fail-if` goes by it
    turns: int
    finished: bool
    errors_by_class: dict[str, int]
    variants: dict[str, VariantResult]
    judge_calls: int
    judge_cost_usd: float | None
    warnings: list[str]
    graders: dict[str, GraderTest] = {}
    masked: dict[str, int] = {}
    estimate_usd: float | None = None
    reused_calls: int = 0
    id: str = ""
    directory: str = ""
    link: str | None = None  # to its page, where a collector took it
    fingerprint: dict[str, Any] = {}


def summarise(tally: Tally, spending: Spending, settings: Settings, stopped: str | None) -> Summary:
    has_baseline = BASELINE in tally.counts
    comparisons = compare(sorted(tally.series.values(), key=_rank), has_baseline)
    steady = {name: each for name, each in comparisons.items() if each.metric.deterministic}
    alpha, categories = family_alpha(comparisons), list(tally.categories)
    metrics = {
        name: each.result(alpha, categories, len(tally.cases)) for name, each in comparisons.items()
    }
    metrics = {name: each for name, each in metrics.items() if each.turns or each.failures}
    flaws = [stopped] if stopped else list(_flaws(tally, settings.max_error_share))
    judge_flaws = list(_judge_flaws(tally, settings.max_error_share))
    variants = {
        name: _variant(name, tally, spending, settings) for name in VARIANTS if name in tally.counts
    }
    return Summary(
        verdict="void" if flaws or judge_flaws else verdict_of(changes(comparisons)),
        deterministic_verdict="void" if flaws else verdict_of(changes(steady)),
        reasons=flaws + judge_flaws or _reasons(metrics, has_baseline),
        cases=len(tally.cases),
        turns=tally.scenes,
        finished=stopped is None,
        errors=tally.errors.total(),
        errors_by_class=dict(tally.errors),
        metrics=metrics,
        variants=variants,
        judge_calls=spending.calls[JUDGE],
        judge_cost_usd=spending.of(JUDGE),
        warnings=[*_warnings(tally, metrics, variants), *spending.warnings],
    )


def _rank(series: Series) -> tuple[bool, bool, bool, int, str]:
    """Quality first, then health, then mere change, then speed and price."""
    metric = series.metric
    is_quality = metric.grades_quality or metric.name == marks.TURNS_TO_TARGET.name
    names = [each.name for each in marks.BUILT_IN]
    place = names.index(metric.name) if metric.name in names else len(names)
    return not metric.in_verdict, not is_quality, not metric.direction, place, metric.name


def _flaws(tally: Tally, limit: float) -> Iterator[str]:
    for name, count in tally.counts.items():
        for errors, what in ((count.errors, "failed"), (count.grader_errors, "crashed a grader")):
            if errors > limit * count.trials or errors == count.trials:
                yield f"{errors:,} of the {name}'s {figures.plural(count.trials, 'turn')} {what}."


def _judge_flaws(tally: Tally, limit: float) -> Iterator[str]:
    for name, count in tally.counts.items():
        if count.judge_errors > limit * count.trials:
            turns = figures.plural(count.trials, "turn")
            yield f"The judge failed on {count.judge_errors:,} of the {name}'s {turns}."


def _reasons(metrics: dict[str, MetricResult], has_baseline: bool) -> list[str]:
    deciding = {name: each for name, each in metrics.items() if each.in_verdict}
    reasons = []
    vital = [name for name, each in deciding.items() if each.fails_on_any and each.failures]
    for name, each in deciding.items():
        if name in vital:
            times = figures.plural(each.failures, "time")
            reasons.append(
                f"{name} must never fail, and did {times}, first in {each.first_failure}."
            )
    for change in ("worse", "better", "changed"):
        names = [name for name, each in deciding.items() if each.change == change]
        if names := [name for name in names if name not in vital]:
            reasons.append(f"{change.capitalize()}: {', '.join(names)}.")
    if not reasons and has_baseline:
        reasons.append("No metric of the verdict differs by more than chance would explain.")
    for name, each in metrics.items():
        if each.change in ("worse", "better") and not each.in_verdict:
            reasons.append(f"Its {name} is {'higher' if each.change == 'worse' else 'lower'}.")
    quality = [name for name, each in deciding.items() if each.grades_quality]
    open_names = [name for name in quality or deciding if deciding[name].cases_to_settle]
    if open_names and not any(deciding[name].change for name in quality or deciding):
        name = open_names[0]
        reasons.append(f"About {deciding[name].cases_to_settle:,} cases would settle {name}.")
    return reasons


def _variant(name: str, tally: Tally, spending: Spending, settings: Settings) -> VariantResult:
    count = tally.counts[name]
    is_recording = name == BASELINE and settings.against == "recording"
    cost = count.answers_usd if is_recording else spending.of(name)
    median, p95 = np.percentile(count.seconds, [50, 95]).tolist() if count.seconds else (None, None)
    return VariantResult(
        models=sorted(count.models),
        trials=count.trials,
        errors=count.errors,
        completed_tasks=count.completed,
        cost_usd=cost,
        cost_per_completed_task_usd=None
        if cost is None or not count.completed
        else cost / count.completed,
        median_seconds=median,
        p95_seconds=p95,
        input_tokens=count.input_tokens,
        output_tokens=count.output_tokens,
        tools=dict(count.tools.most_common()),
        confusion=confusion(count.classes),
        agreement=[] if is_recording else confusion(count.recorded_tools),
    )


def _warnings(
    tally: Tally, metrics: dict[str, MetricResult], variants: dict[str, VariantResult]
) -> Iterator[str]:
    for kind, count in tally.errors.most_common():
        yield f"{figures.plural(count, f'{kind} error')}. The first: {tally.first_errors[kind]}"
    quality = {name: each for name, each in metrics.items() if each.grades_quality}
    if metrics and not quality:
        yield (
            "Nothing here says which answer is right: no label, confirming feedback, check or "
            "judge. The recording is no ground truth, so agreement with it shows only change."
        )
    if constant := [name for name, each in quality.items() if each.is_constant]:
        yield f"Every answer got the same mark on {', '.join(constant)}: check that it can vary."
    baselines = [each.baseline for each in quality.values() if each.unit == "share"]
    if baselines and all(each and each.mean >= _SATURATED for each in baselines):
        yield "The set is saturated: the baseline passes nearly all, so no gain could show."
    for name, variant in variants.items():
        if variant.cost_usd == 0:
            yield f"The {name} cost nothing: check that a real model answered and reported usage."
    for name, each in quality.items():
        if each.unpaired > each.turns / 4:
            yield (
                f"{name} leaves out {figures.plural(each.unpaired, 'turn')} that only one variant "
                "was scored on, as when the other was cut off or called another tool."
            )
