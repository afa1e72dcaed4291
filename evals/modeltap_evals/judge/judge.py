"""Judges one reply, or a pair of them. Whatever goes wrong leaves it unscored, never at zero."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean
from typing import Literal

from modeltap.call import Outcome
from modeltap.config import Config
from modeltap.config.judge import RUBRIC, JudgeConfig
from modeltap.messages import Message
from modeltap.models.names import parse_name
from modeltap.scores import JUDGE_PREFIX, Score
from modeltap_evals.judge import questions
from modeltap_evals.judge.backends import AnthropicModel, OpenAIModel
from modeltap_evals.judge.criteria import OVERALL, Criteria
from modeltap_evals.judge.destination import Destination, judge_settings
from modeltap_evals.judge.material import clipped, conversation, shown
from modeltap_evals.judge.model import FailureKind, JudgeError, JudgeModel, Question, Usage
from modeltap_evals.judge.verdicts import Junk, Source, read_evidence, read_grade, read_object

PAIRWISE = "pairwise"
Problem = FailureKind | Literal["same_model", "refusal", "incomplete", "setup"]
_Grades = dict[str, tuple[float | None, str]]

_NOT_JUDGED: dict[Outcome, tuple[Problem, str]] = {
    "refused": ("refusal", "The reply is a refusal, and refusals are reported apart."),
    "truncated": ("incomplete", "The reply was cut off at its token limit."),
    "paused": ("incomplete", "The reply was paused before its end."),
    "cancelled": ("incomplete", "The caller hung up before the reply ended."),
    "error": ("incomplete", "The call failed."),
    "rejected": ("incomplete", "The reply was rejected, and is not kept."),
}


@dataclass
class Judgement:
    scores: list[Score]
    passed: bool | None = None  # None where it is unscored
    problem: Problem | None = None  # why it is unscored as a whole
    usages: list[Usage] = field(default_factory=list)
    exchanges: list[tuple[Question, str]] = field(default_factory=list)  # as asked and answered

    def score(self, name: str = OVERALL) -> Score | None:
        return next((score for score in self.scores if score.name == JUDGE_PREFIX + name), None)


class Judge:
    """Safe to share between threads. Each method blocks until the model has answered."""

    def __init__(self, model: JudgeModel, settings: JudgeConfig) -> None:
        self.model = model
        self.settings = settings
        # An alias or a deployment shows what stands behind it only when it answers.
        self._names = {settings.model}

    @classmethod
    def from_config(cls, config: Config, retries: int = 2) -> "Judge":
        """Raises ModeltapError where `[judge]`, its upstream or its key is missing."""
        settings, destination = judge_settings(config), Destination.of(config)
        backend = AnthropicModel if destination.api == "anthropic" else OpenAIModel
        return cls(backend(settings, destination, retries), settings)

    def through(self, model: JudgeModel) -> "Judge":
        """The same judge, with its model wrapped."""
        wrapped = copy.copy(self)
        wrapped.model = model
        return wrapped

    def objection(self, *models: str | None) -> str | None:
        """Why it will not judge these models' replies, if so. Any snapshot is the same model."""
        own = {_family(name) for name in tuple(self._names)}
        for name in () if self.settings.allow_same_model else filter(None, models):
            if _family(name) in own:
                return (
                    f"The judge would grade its own model, {name}, and models favour themselves: "
                    "choose another judge.model, or set judge.allow_same_model = true."
                )
        return None

    def grade(
        self,
        criteria: Criteria,
        history: Sequence[Message],
        reply: Message,
        *,
        outcome: Outcome = "complete",
        models: Sequence[str | None] = (),
    ) -> Judgement:
        """`history` includes the system prompt; `models` are names of the reply's author."""
        judgement = Judgement([])
        try:
            if outcome in _NOT_JUDGED:
                raise _Unscored(*_NOT_JUDGED[outcome])
            room = self.settings.max_input_characters
            text = clipped(shown(reply), room // 2)
            blocks = conversation(history, room - len(text))
            given = self._ask(questions.grading(criteria, blocks, text), models, judgement)
            source = Source([text, criteria.facts, *(text for _, text in blocks)])
            grades = _grades(criteria, given, source)
        except _Unscored as unscored:
            judgement.problem = unscored.problem
            grades = dict.fromkeys(criteria.names, (None, str(unscored)))
        judgement.scores = [
            self._score(criteria, name, *grade, judgement) for name, grade in grades.items()
        ]
        deciding = [(name, grades[name][0]) for name in (OVERALL, RUBRIC) if name in grades]
        results = [criteria.passes(name, value) for name, value in deciding if value is not None]
        if len(results) == len(deciding):
            judgement.passed = all(results)
        else:
            judgement.problem = judgement.problem or "junk"
        return judgement

    def compare(
        self,
        criteria: Criteria,
        history: Sequence[Message],
        first: Message,
        second: Message,
        *,
        models: Sequence[str | None] = (),
    ) -> Judgement:
        """One score: 1 where `second` is better in both orders, 0 where `first` is, else 0.5."""
        judgement = Judgement([])
        room = self.settings.max_input_characters
        one, other = (clipped(shown(reply), room // 3) for reply in (first, second))
        value: float | None
        try:
            if shown(first) == shown(second):
                value, reason = 0.5, "The replies are the same."
            else:
                blocks = conversation(history, room - len(one) - len(other))
                source = Source([one, other, criteria.facts, *(text for _, text in blocks)])
                (forward, reason), (backward, _) = (
                    _preference(self._ask(question, models, judgement), source)
                    for question in (
                        questions.comparing(criteria, blocks, one, other),
                        questions.comparing(criteria, blocks, other, one),
                    )
                )
                value = forward
                if forward != 1 - backward:
                    value, reason = 0.5, "The verdict changed with the order, so it is a tie."
        except _Unscored as unscored:
            value, reason, judgement.problem = None, str(unscored), unscored.problem
        judgement.scores = [self._score(criteria, PAIRWISE, value, reason, judgement)]
        return judgement

    def unscored(self, criteria: Criteria, problem: Problem, reason: str) -> Judgement:
        """For a reply that could not be put to the judge at all."""
        judgement = Judgement([], problem=problem)
        judgement.scores = [
            self._score(criteria, n, None, reason, judgement) for n in criteria.names
        ]
        return judgement

    def _ask(
        self, question: Question, models: Sequence[str | None], judgement: Judgement
    ) -> dict[str, object]:
        if objection := self.objection(*models):
            raise _Unscored("same_model", objection)
        try:
            answer = self.model.ask(question)
        except JudgeError as error:
            raise _Unscored(error.kind, str(error)) from None
        judgement.usages.append(answer.usage)
        judgement.exchanges.append((question, answer.text))
        self._names.add(answer.usage.model)
        if objection := self.objection(*models):
            raise _Unscored("same_model", objection)
        try:
            return read_object(answer)
        except Junk as junk:
            raise _Unscored("junk", str(junk)) from None

    def _score(
        self, criteria: Criteria, name: str, value: float | None, reason: str, judgement: Judgement
    ) -> Score:
        model = judgement.usages[0].model if judgement.usages else self.settings.model
        return Score(
            name=JUDGE_PREFIX + name,
            value=value,
            status="unscored" if value is None else "scored",
            reason=reason,
            source="judge",
            series=criteria.series(name, model),
        )


class _Unscored(Exception):
    def __init__(self, problem: Problem, reason: str) -> None:
        super().__init__(reason)
        self.problem = problem


@lru_cache(maxsize=256)
def _family(model: str) -> object:
    name = parse_name(model)
    return name.words, name.version


def _grades(criteria: Criteria, given: dict[str, object], source: Source) -> _Grades:
    grades: _Grades = {}
    unread = set()
    for criterion in criteria.each:
        try:
            grades[criterion.name] = read_grade(given.get(criterion.name), criterion, source)
        except Junk as junk:
            grades[criterion.name] = None, str(junk)
            unread.add(criterion.name)

    # A judge may find a rule broken and still praise the reply.
    overall = grades[OVERALL][0]
    for criterion in criteria.each:
        value, reason = grades[criterion.name]
        is_broken = criterion.highest == 100 and value is not None and value < criteria.pass_mark
        if is_broken and overall is not None and value is not None and value < overall:
            overall = value
            grades[OVERALL] = value, f"It breaks the rule {criterion.name}. {reason}"

    if rubric := criteria.rubric:
        names = [dimension.name for dimension in rubric.dimensions]
        values = [value for name in names if (value := grades[name][0]) is not None]
        if not values or unread.intersection(names):
            grades[RUBRIC] = None, "Not every dimension has a verdict."
        else:
            mean = fmean(values)
            reason = f"The mean is {mean:.3g}, and the pass mark {rubric.pass_mark:g}."
            grades[RUBRIC] = float(mean >= rubric.pass_mark), reason
    return grades


def _preference(given: dict[str, object], source: Source) -> tuple[float, str]:
    """1 for reply B, 0 for reply A."""
    value = {"a": 0.0, "b": 1.0, "tie": 0.5}.get(str(given.get("better")).strip().lower())
    try:
        if value is None:
            raise Junk("The judge named neither reply, nor a tie.")
        return value, read_evidence(given, source)
    except Junk as junk:
        raise _Unscored("junk", str(junk)) from None
