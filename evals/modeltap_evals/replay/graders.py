"""Marks an answer with the app's checks, the case's own, and the user's functions."""

import asyncio
import math
from collections.abc import Callable
from functools import lru_cache, partial
from numbers import Real
from typing import Any

import msgspec
import numpy as np
from pydantic import TypeAdapter, ValidationError

from modeltap.checks import Subject, run_check
from modeltap.checks.subject import read_ids
from modeltap.config import Config
from modeltap.config.checks import CheckConfig, ForbiddenTerms, ToolArguments
from modeltap.dialects import Json
from modeltap.errors import ModeltapError, reason_of
from modeltap.messages import Message, Text
from modeltap.recording.exchange import utf8
from modeltap_evals.case import TERM_LISTS
from modeltap_evals.replay.answers import Answer, Failure
from modeltap_evals.replay.entry_point import described, function_name, function_of
from modeltap_evals.replay.marks import BUILT_IN, TOOL_ARGUMENTS, Marks, Metric
from modeltap_evals.replay.scenes import Scene
from modeltap_evals.replay.settings import Settings
from modeltap_evals.replay.transport import in_thread

_MENTION, _FORBIDDEN, _INVENTION = TERM_LISTS
_ABOUT = {
    _MENTION: "Says all that it must",
    _FORBIDDEN: "Says nothing forbidden",
    _INVENTION: "Brings up none of these unless the request does",
}
_DEMANDING = ("must_mention", "json_schema")
_TAKEN = frozenset(metric.name for metric in BUILT_IN)
_VALID_CALLS = ToolArguments(name=TOOL_ARGUMENTS.name, kind="tool_arguments")
_CHECK = TypeAdapter[CheckConfig](CheckConfig)


class Graders:
    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings = settings
        self._config = config
        self._functions: dict[str, Callable[..., Any]] = {}
        for function in settings.metrics:
            name = function_name(function).rpartition(":")[2]
            if name in self._functions or name in _TAKEN or name in _ABOUT:
                raise ModeltapError(f"There is a metric named {name} already: rename the function.")
            self._functions[name] = function_of(function)

    def names(self, scene: Scene) -> set[str]:
        """Of the metrics that it can mark. Raises ModeltapError for a check that is not valid."""
        return {*map(_metric_name, self._checks(scene)), *self._functions}

    async def mark(self, scene: Scene, answer: Answer, marks: Marks) -> None:
        subjects = _subjects(scene, answer)
        if not answer.is_truncated and (answer.tool_calls or answer.prompts[0].tools):
            _mark_tool_calls(subjects, marks)
        for check in self._checks(scene):
            run = partial(_mark_check, check, subjects, marks)
            if check.kind == "python":
                await in_thread(run)
            else:
                run()
        if not answer.is_truncated:
            for name, function in self._functions.items():
                await self._mark_function(name, partial(function, subjects[-1], scene.case), marks)

    def _checks(self, scene: Scene) -> list[CheckConfig]:
        wanted = scene.wanted
        written: list[Json] = []
        for name, kind, terms in (
            (_MENTION, "must_mention", wanted.must_mention),
            (_FORBIDDEN, "forbidden_terms", wanted.forbidden_references),
            (_INVENTION, "forbidden_terms", wanted.must_not_invent),
        ):
            if terms:
                written.append({"name": name, "kind": kind, "terms": terms})
        try:
            own = [_parsed(msgspec.json.encode(check)) for check in (*written, *wanted.checks)]
        except ValueError as error:
            raise ModeltapError(f"Case {scene.case.id} has a bad check: {error}.") from None
        return [*own, *self._config.app(scene.app).checks]

    async def _mark_function(self, name: str, call: Callable[[], Any], marks: Marks) -> None:
        try:
            given = await asyncio.wait_for(in_thread(call), self._settings.timeout_seconds)
            value, reason = given if isinstance(given, tuple) else (given, None)
            value = value.item() if isinstance(value, np.generic) else value
            if value is None:
                return
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise TypeError("it must give True, False, None or a finite number")
        except Exception as error:
            marks.failures.append(Failure("grader", f"{name} crashed. {described(error)}"))
            return
        metric = Metric(name, "Your function", unit="number", span=None)
        if isinstance(value, bool):
            metric = Metric(name, metric.about)
        marks.add(metric, float(value), None if reason is None else utf8(str(reason)))


@lru_cache(maxsize=1024)
def _parsed(written: bytes) -> CheckConfig:
    """A dataset is data: it may neither run code nor read files."""
    check = msgspec.json.decode(written)
    schema = check.get("schema")
    if str(check.get("kind")).strip().lower() == "python":
        raise ValueError("a dataset cannot run code; use --metric or modeltap.toml")
    if isinstance(schema, str) and not schema.lstrip().startswith("{"):
        raise ValueError("a dataset cannot name a file; write the schema into the case")
    try:
        return _CHECK.validate_python(check)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(": ".join((*map(str, fault["loc"][1:2]), reason_of(fault)))) from None


def _subjects(scene: Scene, answer: Answer) -> list[Subject]:
    subjects = []
    for response, prompt, cue in zip(answer.responses, answer.prompts, scene.cues, strict=False):
        subject = Subject([response.message], outcome=response.outcome)
        subject.prompt = prompt
        subject.allowed_ids = read_ids(cue.allowed_ids)
        subjects.append(subject)
    return subjects


def _metric_name(check: CheckConfig) -> str:
    return f"check.{check.name}" if check.name in _TAKEN else check.name


def _mark_check(check: CheckConfig, subjects: list[Subject], marks: Marks) -> None:
    """It must pass at every step."""
    metric = Metric(
        _metric_name(check),
        _ABOUT.get(check.name, f"Passes this {check.kind} check"),
        demands=check.kind in _DEMANDING,
        fails_on_any=check.enforce,
    )
    for subject in subjects:
        result = run_check(_narrowed(check, subject), subject)
        if result.crashed:
            marks.failures.append(Failure("grader", f"{check.name}: {result.verdict.reason}."))
            marks.given.pop(metric.name, None)
            return
        earlier = marks.given.get(metric.name)
        if result.verdict.passed is False:
            if not (result.cut_off and check.kind == "python"):
                score = result.score()
                marks.add(metric, score.value, score.reason)
        elif result.verdict.passed and not result.cut_off and earlier is None:
            marks.add(metric, 1)


def _mark_tool_calls(subjects: list[Subject], marks: Marks) -> None:
    """Nobody asked for this check, so a schema that it cannot read is no error."""
    results = [run_check(_VALID_CALLS, subject) for subject in subjects]
    if not any(result.crashed for result in results):
        faults = [result.score().reason for result in results if result.rejects]
        marks.add(TOOL_ARGUMENTS, not faults, next(iter(faults), None))


def _narrowed(check: CheckConfig, subject: Subject) -> CheckConfig:
    """What the request itself says is not invented."""
    if not (check.name == _INVENTION and isinstance(check, ForbiddenTerms)):
        return check
    request = Subject([Message("user", [Text(subject.request_text)])])
    unsaid = [
        term
        for term in check.terms
        if run_check(check.model_copy(update={"terms": (term,)}), request).verdict.passed
    ]
    return check.model_copy(update={"terms": tuple(unsaid)})
