"""Metrics, and the marks that graders give one answer on them."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from modeltap_evals.replay.answers import Failure

Unit = Literal["share", "number", "seconds", "usd"]


class Metric(Struct, frozen=True):
    name: str
    about: str
    direction: int = 1  # 1: more is better; -1: less is; 0: it shows only that behaviour changed
    unit: Unit = "share"
    span: float | None = 1  # from its least value to its greatest, where it has both
    deterministic: bool = True
    in_verdict: bool = True
    demands: bool = False  # an empty answer should fail it
    fails_on_any: bool = False

    @property
    def grades_quality(self) -> bool:
        """It tells a good answer from a bad one, and not only a sound one from a broken one."""
        return self.direction > 0 and self.name != TOOL_ARGUMENTS.name


class Mark(Struct):
    metric: Metric
    value: float
    reason: str | None = None

    @property
    def is_failure(self) -> bool:
        direction = self.metric.direction
        return bool(direction) and self.metric.in_verdict and self.value == (direction < 0)


@dataclass
class Marks:
    """A metric that does not apply to an answer, or whose grader crashed, has no mark."""

    given: dict[str, Mark] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)  # of deterministic graders
    judge_failures: list[Failure] = field(default_factory=list)
    classes: tuple[str, str] | None = None  # the expected tool or label, and the one given
    recorded_tools: tuple[str, str] | None = None  # the recording's tool, and the answer's
    reached_target: bool | None = None
    is_completed: bool = False  # it reached an answer, the right tool, or the recording's last one

    def add(self, metric: Metric, value: float | None, reason: str | None = None) -> None:
        if value is not None:
            self.given[metric.name] = Mark(metric, float(value), reason)


ACCURACY = Metric("accuracy", "The labelled or confirmed tool or class", demands=True)
ARGUMENTS = Metric("argument_accuracy", "Passes the ids that the confirmed recording passed")
EXPECTED = Metric("expected_answer", "Holds the short answer that is expected", demands=True)
TARGET_REACHED = Metric("target_reached", "Conversations that reach their target")
TURNS_TO_TARGET = Metric(
    "turns_to_target", "The first turn on target; one past the last if none", -1, "number", None
)
TRUNCATED = Metric("truncated", "Cut off at a token limit", -1)
REFUSED = Metric("refused", "Declined, by the provider or in words", -1)
EMPTY = Metric("empty", "Neither text nor a tool call", -1)
SAME_TOOL = Metric("tool_agreement", "The same tools as the recording, or none", 0)
DIVERGED = Metric("diverged", "Tool calls or their arguments left the recording", 0)
SAME_WORDS = Metric("word_overlap", "Words shared with the expected or recorded answer", 0)
TOOL_USE = Metric("tool_use", "Calls a tool", 0)
LENGTH = Metric("length", "Characters in the answer", 0, "number", None)
# Any two models differ in these two, which would hide that the question of quality is open.
LATENCY = Metric("latency", "Of a completed turn", -1, "seconds", None, False, in_verdict=False)
COST = Metric("cost", "Of a turn, without the judge", -1, "usd", None, False, in_verdict=False)
TOOL_ARGUMENTS = Metric("valid_tool_calls", "Calls only offered tools, with valid arguments")
PAIRWISE = Metric("judge.pairwise", "Preferred by the judge; a tie is half", deterministic=False)

BUILT_IN = (
    *(ACCURACY, ARGUMENTS, EXPECTED, TARGET_REACHED, TURNS_TO_TARGET, TRUNCATED, REFUSED, EMPTY),
    *(TOOL_ARGUMENTS, SAME_TOOL, DIVERGED, SAME_WORDS, TOOL_USE, LENGTH, LATENCY, COST, PAIRWISE),
)
