"""Adds up trials as they end, in a few numbers for each turn, so that memory stays small."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from modeltap_evals.replay import marks
from modeltap_evals.replay.answers import Response, known_sum
from modeltap_evals.replay.marks import Metric
from modeltap_evals.replay.scenes import NONE, Scene
from modeltap_evals.replay.settings import BASELINE, CANDIDATE, CONTROL
from modeltap_evals.replay.trials import Trial

VARIANTS = (BASELINE, CANDIDATE, CONTROL)
COLUMNS = ("conversation", "turn", "category", *VARIANTS)
WHOLE_CONVERSATION = 0  # in place of a turn's number

Values = defaultdict[str, list[float]]  # by variant


@dataclass
class Series:
    metric: Metric
    rows: "array[float]" = field(default_factory=lambda: array("d"))  # of COLUMNS; NaN is unscored
    failures: int = 0  # of the candidate's answers
    first_failure: str | None = None


@dataclass
class Count:
    """Of one variant."""

    trials: int = 0
    errors: int = 0
    grader_errors: int = 0
    judge_errors: int = 0
    completed: int = 0
    answers_usd: float | None = 0  # without the calls of trials that failed
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    responses: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    models: set[str] = field(default_factory=set)
    tools: Counter[str] = field(default_factory=Counter)
    classes: Counter[tuple[str, str]] = field(default_factory=Counter)
    recorded_tools: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add_tokens(self, response: Response) -> None:
        """A total is unknown before the first response, and after one that does not say."""

        def plus(total: int | None, more: int | None) -> int | None:
            known = known_sum((total if self.responses else 0, more))
            return None if known is None else int(known)

        self.input_tokens = plus(self.input_tokens, response.input_tokens)
        self.output_tokens = plus(self.output_tokens, response.output_tokens)
        self.responses += 1


class Tally:
    def __init__(self, fail_on_any: Collection[str]) -> None:
        self.series: dict[str, Series] = {}
        self.counts: defaultdict[str, Count] = defaultdict(Count)
        self.errors = Counter[str]()
        self.first_errors: dict[str, str] = {}
        self.cases: set[str] = set()
        self.conversations: dict[str, int] = {}
        self.categories: dict[str | None, int] = {}
        self.scenes = 0
        self._fail_on_any = fail_on_any
        # By case, then by variant and repetition, then by turn.
        self._on_target: dict[str, defaultdict[tuple[str, int], dict[int, bool | None]]] = {}

    def add(self, scene: Scene, trials: list[Trial]) -> None:
        self.scenes += 1
        self.cases.add(scene.case.id)
        values: defaultdict[str, Values] = defaultdict(lambda: defaultdict(list))
        for trial in trials:
            self._count(trial)
            for name, mark in trial.marks.given.items():
                series = self._series(mark.metric)
                values[name][trial.variant].append(mark.value)
                if trial.variant == CANDIDATE and mark.is_failure:
                    series.failures += 1
                    series.first_failure = series.first_failure or scene.case.id
        if preferred := values.get(marks.PAIRWISE.name):
            preferred[BASELINE] = [1 - value for value in preferred[CANDIDATE]]
        for name, found in values.items():
            self._add_row(self.series[name], scene, scene.number, found)
        if scene.target is not None:
            self._follow_target(scene, trials)

    def _series(self, metric: Metric) -> Series:
        if (series := self.series.get(metric.name)) is None:
            series = self.series[metric.name] = Series(metric)
        if series.metric is not metric:
            is_vital = metric.fails_on_any or series.metric.fails_on_any
            widest = metric if metric.span is None else series.metric
            series.metric = replace(widest, fails_on_any=is_vital)
        if metric.name in self._fail_on_any:
            series.metric = replace(series.metric, fails_on_any=True)
        return series

    def _add_row(self, series: Series, scene: Scene, turn: int, values: Values) -> None:
        case = scene.case
        series.rows.extend(
            (
                self.conversations.setdefault(case.conversation, len(self.conversations)),
                turn,
                self.categories.setdefault(case.category, len(self.categories)),
                *(sum(v) / len(v) if (v := values.get(name)) else math.nan for name in VARIANTS),
            )
        )

    def _count(self, trial: Trial) -> None:
        count, given = self.counts[trial.variant], trial.marks
        count.trials += 1
        count.errors += trial.failure is not None
        count.grader_errors += bool(given.failures)
        count.judge_errors += bool(given.judge_failures)
        for failure in trial.failures:
            self.errors[failure.kind] += 1
            self.first_errors.setdefault(failure.kind, str(failure))
        if (answer := trial.answer) is None:
            return
        count.completed += given.is_completed
        count.answers_usd = known_sum([count.answers_usd, *(r.cost_usd for r in answer.responses)])
        if latency := given.given.get(marks.LATENCY.name):
            count.seconds.append(latency.value)
        for response in answer.responses:
            count.models |= {response.model} if response.model else set()
            count.add_tokens(response)
        if marks.TOOL_USE.name in given.given:
            count.tools.update([call.name for call in answer.tool_calls] or [NONE])
        if given.classes:
            count.classes[given.classes] += 1
        if given.recorded_tools:
            count.recorded_tools[given.recorded_tools] += 1

    def _follow_target(self, scene: Scene, trials: list[Trial]) -> None:
        attempts = self._on_target.setdefault(scene.case.id, defaultdict(dict))
        for trial in trials:
            attempts[trial.variant, trial.repetition][scene.number] = trial.marks.reached_target
        if len(attempts[CANDIDATE, 1]) < scene.turns:
            return
        reached: Values = defaultdict(list)
        needed: Values = defaultdict(list)
        for (variant, _), by_turn in self._on_target.pop(scene.case.id).items():
            # A turn without an answer might have been the first on target.
            first = min((turn for turn, hit in by_turn.items() if hit is not False), default=None)
            if first is None or by_turn[first]:
                reached[variant].append(first is not None)
                needed[variant].append(first or max(by_turn) + 1)
        series = self._series(marks.TARGET_REACHED)
        series.failures += reached[CANDIDATE].count(False)
        if not all(reached[CANDIDATE]):
            series.first_failure = series.first_failure or scene.case.id
        self._add_row(series, scene, WHOLE_CONVERSATION, reached)
        self._add_row(self._series(marks.TURNS_TO_TARGET), scene, WHOLE_CONVERSATION, needed)
