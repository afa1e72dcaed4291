"""Tests the graders before any model: a right answer must pass them, and an empty one must not."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec import Struct

from modeltap.messages import Message, Part, Text, ToolCall
from modeltap_evals.case import TERM_LISTS
from modeltap_evals.replay.answers import Answer, Response
from modeltap_evals.replay.marks import ACCURACY, Metric
from modeltap_evals.replay.scenes import NONE, Scene
from modeltap_evals.replay.trials import Stage, Trial

_SCENES = 200
_JUDGED_SCENES = 3


class GraderTest(Struct):
    oracle_passed: int = 0
    oracle_tried: int = 0
    null_passed: int = 0
    null_tried: int = 0
    oracle_failed_in: str | None = None  # the first such case


async def try_graders(
    stage: Stage, scenes: Iterable[Scene]
) -> tuple[dict[str, GraderTest], list[str]]:
    """The results by metric, and a warning for each grader that cannot be trusted."""
    tests: dict[str, GraderTest] = {}
    metrics: dict[str, Metric] = {}
    crashes = Counter[str]()
    for place, scene in enumerate(islice(scenes, _SCENES)):
        with_judge = stage.settings.judge and place < _JUDGED_SCENES
        for name, answer, only in _probes(scene):
            trial = Trial(scene, name, 1, answer)
            await stage.mark(trial, with_judge=with_judge and only is None)
            if name == "oracle" and only is None:
                crashes.update(map(str, trial.failures))
            _count(trial, only, tests, metrics)
    warnings = [f"A grader fails on a right answer. {cause}" for cause, _ in crashes.most_common(1)]
    return tests, warnings + _warnings(tests, metrics)


def _probes(scene: Scene) -> list[tuple[str, Answer, Sequence[str] | None]]:
    """Each with the only metrics that it says anything about; None is all."""
    wanted, prompt = scene.wanted, scene.cues[0].prompt

    def saying(*parts: Part) -> Answer:
        return Answer([Response.of(Message("assistant", list(parts)))], [prompt])

    probes: list[tuple[str, Answer, Sequence[str] | None]] = [("null", saying(), None)]
    if scene.is_confirmed and scene.recording:
        return [*probes, ("oracle", scene.recording, None)]
    if wanted.label and wanted.label != NONE:
        is_tool = wanted.label in prompt.tools
        part = ToolCall(None, wanted.label, {}) if is_tool else Text(wanted.label)
        probes.append(("oracle", saying(part), [ACCURACY.name]))
    if wanted.expected:
        probes.append(("oracle", saying(Text(wanted.expected)), None))
    elif wanted.must_mention:
        terms = [term if isinstance(term, str) else term[0] for term in wanted.must_mention]
        # An answer pieced together from a case's own terms can be held only to those terms.
        probes.append(("oracle", saying(Text(". ".join(terms))), TERM_LISTS))
    return probes


def _count(
    trial: Trial,
    only: Sequence[str] | None,
    tests: dict[str, GraderTest],
    metrics: dict[str, Metric],
) -> None:

    is_written = trial.answer is not trial.scene.recording
    for name, mark in trial.marks.given.items():
        is_grader = mark.metric.grades_quality and mark.metric.unit == "share"
        is_meant = (name != ACCURACY.name or not is_written) if only is None else name in only
        if not (is_grader and (is_meant or trial.variant == "null")):
            continue
        metrics[name] = mark.metric
        test = tests.setdefault(name, GraderTest())
        if trial.variant == "null":
            test.null_tried += 1
            test.null_passed += mark.value == 1
        else:
            test.oracle_tried += 1
            test.oracle_passed += mark.value == 1
            if mark.value < 1 and test.oracle_failed_in is None:
                test.oracle_failed_in = trial.scene.case.id


def _warnings(tests: dict[str, GraderTest], metrics: dict[str, Metric]) -> list[str]:
    found = []
    for name, test in tests.items():
        if test.oracle_failed_in is not None:
            found.append(
                f"{name} fails {test.oracle_tried - test.oracle_passed} of {test.oracle_tried} "
                f"right answers, first in case {test.oracle_failed_in}: mend it, or the case."
            )
        if metrics[name].demands and test.null_passed * 2 > test.null_tried:
            found.append(
                f"{name} passes an empty answer in {test.null_passed} of {test.null_tried} turns."
            )
    tried = [test for test in tests.values() if test.null_tried]
    if tried and all(test.null_passed == test.null_tried for test in tried):
        found.append("An empty answer passes every grader: they show harm, but cannot show help.")
    return found
