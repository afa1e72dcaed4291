"""The hourly signals: what each one measures, in SQL, and how it is shown."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from modeltap.config.drift import SCORE_PREFIX
from modeltap_collector.calls.conditions import ANSWERED_SQL
from modeltap_collector.drift.findings import Unit
from modeltap_collector.drift.series import Kind

SourceName = Literal["calls", "tasks", "tools", "scores"]

LEAST_RATE_CHANGE = 0.002
_LEAST_SIZE_CHANGE = 0.1  # of the logarithm, so about a tenth
_TAIL_PREFIX = "tail:"
_REPLIED = f"{ANSWERED_SQL} AND operation != 'embeddings'"


@dataclass(frozen=True)
class Measure:
    signal: str
    source: SourceName
    label: str
    unit: Unit
    amount: str  # SQL over the source's columns
    applies: str = "1"
    variant: str = ""
    directions: tuple[int, ...] = (1, -1)
    filter: dict[str, str] = field(default_factory=dict, hash=False)  # for /api/calls

    @property
    def is_logarithmic(self) -> bool:
        """Sizes have long tails, so one huge value would swamp a plain mean."""
        return self.unit not in ("share", "score")

    @property
    def kind(self) -> Kind:
        return "rate" if self.unit == "share" else "mean"

    @property
    def is_about_failed_calls(self) -> bool:
        """Those have no served model, so the requested one is compared."""
        return self.signal in ("error", "retry")

    @property
    def least_change(self) -> float:
        return _LEAST_SIZE_CHANGE if self.is_logarithmic else LEAST_RATE_CHANGE

    @property
    def value(self) -> str:
        """SQL for one item's value on the detector's scale; NULL where it has none."""
        amount = f"toFloat64({self.amount})"
        if self.is_logarithmic:
            return f"if({self.applies} AND {amount} BETWEEN 1e-12 AND 1e12, log({amount}), NULL)"
        return f"if({self.applies}, {amount}, NULL)"

    def shown(self, value: float) -> float:
        return math.exp(value) if self.is_logarithmic else value


def _failure(
    signal: str, source: SourceName, label: str, amount: str, applies: str, **listed: str
) -> Measure:
    """A rate whose fall is no news."""
    return Measure(signal, source, label, "share", amount, applies, directions=(1,), filter=listed)


def _length(side: str, unit: Unit) -> Measure:
    """Characters stand in where the provider reports no tokens."""
    length = Measure(
        signal=f"{side}_length",
        source="calls",
        label=f"typical {side} length",
        unit=unit,
        amount=f"{side}_tokens",
        applies=_REPLIED,
        filter={"sort": side},
    )
    if unit == "tokens":
        return length
    uncounted = f"{_REPLIED} AND {side}_tokens IS NULL"
    return replace(length, amount=f"{side}_chars", applies=uncounted, variant=unit, filter={})


_WAS_REFUSED = "outcome = 'refused' OR refusal IS NOT NULL"
_WAS_SENT = "outcome NOT IN ('cancelled', 'rejected')"
INPUT_LENGTH = _length("input", "tokens")
SCORE = Measure(SCORE_PREFIX, "scores", "score", "score", "score")
MEASURES = (
    _failure(
        "truncation", "calls", "truncations", "outcome = 'truncated'", _REPLIED, outcome="truncated"
    ),
    # Fewer refusals can mean that a safeguard is gone.
    Measure(
        "refusal", "calls", "refusals", "share", _WAS_REFUSED, _REPLIED, filter={"refusal": "any"}
    ),
    _failure("error", "calls", "errors", "outcome = 'error'", _WAS_SENT, outcome="error", side="0"),
    _failure("retry", "calls", "retries", "retry", "1", retry="1"),
    _failure("tool_error", "tools", "tool errors", "error", "1", tool_error="1"),
    Measure(
        "task_duration",
        "tasks",
        "typical task duration",
        "seconds",
        "duration_seconds",
        filter={"sort": "latency", "side": "0"},
    ),
    Measure("task_cost", "tasks", "typical task cost", "usd", "cost_usd", filter={"sort": "cost"}),
    INPUT_LENGTH,
    _length("input", "characters"),
    _length("output", "tokens"),
    _length("output", "characters"),
    SCORE,
)
_BY_NAME = {(measure.signal, measure.variant): measure for measure in MEASURES}


def tail_variant(tokens: int) -> str:
    return f"{_TAIL_PREFIX}{tokens}"


def tail_tokens(signal: str, variant: str) -> int | None:
    is_tail = signal == INPUT_LENGTH.signal and variant.startswith(_TAIL_PREFIX)
    return int(variant.removeprefix(_TAIL_PREFIX)) if is_tail else None


def measure_of(signal: str, variant: str) -> Measure:
    if signal.startswith(SCORE_PREFIX):
        name = signal.removeprefix(SCORE_PREFIX)
        listed = {"score": name, "sort": "score"}
        return replace(SCORE, signal=signal, variant=variant, label=f"score {name}", filter=listed)
    if tokens := tail_tokens(signal, variant):
        label, is_long = f"inputs of {tokens:,} tokens or more", f"input_tokens >= {tokens}"
        tail = _failure(
            signal, "calls", label, is_long, _REPLIED, min_input_tokens=str(tokens), sort="input"
        )
        return replace(tail, variant=variant)
    return _BY_NAME[signal, variant]
