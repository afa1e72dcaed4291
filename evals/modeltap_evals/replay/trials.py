"""Plays every variant through one scene, and marks what they answer."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from modeltap_evals.replay.answers import Answer, Failure
from modeltap_evals.replay.behaviour import Classes, mark_behaviour
from modeltap_evals.replay.graders import Graders
from modeltap_evals.replay.judging import Judging
from modeltap_evals.replay.marks import Marks
from modeltap_evals.replay.playing import Caller, Player
from modeltap_evals.replay.scenes import Scene
from modeltap_evals.replay.settings import BASELINE, Settings

_TOO_DEEP = "The answer is nested too deeply."


@dataclass
class Trial:
    """One variant's go at one scene. It has an answer or a failure."""

    scene: Scene
    variant: str
    repetition: int
    answer: Answer | None = None
    failure: Failure | None = None
    marks: Marks = field(default_factory=Marks)

    @property
    def failures(self) -> list[Failure]:
        """Its own, or its graders'."""
        return [self.failure] if self.failure else self.marks.failures + self.marks.judge_failures

    @property
    def place(self) -> dict[str, Any]:
        return {
            "case": self.scene.case.id,
            "turn": self.scene.number,
            "variant": self.variant,
            "repetition": self.repetition,
        }

    @property
    def result(self) -> dict[str, Any]:
        """Its line in results.jsonl."""
        assert self.answer is not None
        given = self.marks.given
        return self.place | {
            "category": self.scene.case.category,
            "outcome": self.answer.last.outcome,
            "text": self.answer.text,
            "tool_calls": [
                {"name": call.name, "arguments": call.arguments} for call in self.answer.tool_calls
            ],
            "divergence": self.answer.divergence,
            "scores": {name: mark.value for name, mark in given.items()},
            "reasons": {name: mark.reason for name, mark in given.items() if mark.reason},
        }


@dataclass
class Stage:
    settings: Settings
    callers: dict[str, Caller]
    player: Player
    classes: Classes
    graders: Graders
    judging: Judging | None

    async def attempt(self, scene: Scene, variant: str, repetition: int) -> Trial:
        trial = Trial(scene, variant, repetition)
        try:
            trial.answer = await self.player.play(scene, self.callers[variant], trial.place)
        except Failure as failure:
            trial.failure = failure
        except RecursionError:
            trial.failure = Failure("server", _TOO_DEEP)
        return trial

    async def run(self, scene: Scene, made: Mapping[tuple[str, int], Trial]) -> list[Trial]:
        """`made` holds the attempts that were made already, by variant and repetition."""
        trials = []
        if self.settings.against == "recording":
            trials.append(Trial(scene, BASELINE, 1, scene.recording))
        # Whichever goes second finds the provider's cache warm, so neither always does.
        shuffle = random.Random(f"{scene.case.id} {scene.number}").shuffle
        order = list(self.callers)
        for repetition in range(1, self.settings.repetitions + 1):
            shuffle(order)
            for name in order:
                earlier = made.get((name, repetition))
                trials.append(earlier or await self.attempt(scene, name, repetition))
        for trial in trials:
            await self.mark(trial, with_judge=self.settings.judge)
        if self.settings.pairwise:
            await self._compare(trials)
        return trials

    async def mark(self, trial: Trial, *, with_judge: bool) -> None:
        scene, answer = trial.scene, trial.answer
        if answer is not None:
            try:
                mark_behaviour(scene, answer, self.classes, trial.marks)
            except RecursionError:
                trial.marks.failures.append(Failure("grader", _TOO_DEEP))
            await self.graders.mark(scene, answer, trial.marks)
            if self.judging and with_judge:
                await self.judging.grade(scene, answer, trial.marks, trial.place)

    async def _compare(self, trials: list[Trial]) -> None:
        for new in trials:
            old = partner(new, trials)
            if self.judging and new.variant != BASELINE and new.answer and old and old.answer:
                await self.judging.compare(new.scene, old.answer, new.answer, new.marks, new.place)


def partner(trial: Trial, trials: list[Trial]) -> Trial | None:
    """The baseline's trial of the same repetition. A recording has only one."""
    baselines = [each for each in trials if each.variant == BASELINE]
    return baselines[(trial.repetition - 1) % len(baselines)] if baselines else None
