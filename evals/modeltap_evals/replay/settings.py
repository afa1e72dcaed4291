"""What a run compares, and how."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from modeltap.errors import ModeltapError

# A callable, `file.py:function` or `package.module:function`; an entry point may be a URL too.
Function = Callable[..., Any] | str

BASELINE, CANDIDATE, CONTROL = "baseline", "candidate", "control"
DEFAULT_CAP_USD = 25.0


@dataclass(frozen=True, kw_only=True)
class Variant:
    """Changes to the recorded requests. What is left out stays as it was recorded."""

    model: str | None = None
    system: str | None = None  # its text; {{recorded}} stands for the recorded one
    tools: Any = None  # in the provider's own JSON
    parameters: Mapping[str, Any] = field(default_factory=dict)  # by dotted path; None removes
    upstream: str | None = None  # a configured name, a URL or NAME=URL
    key_variable: str | None = None
    entry: Function | None = None  # the team's own code, called in place of a provider

    @property
    def given(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value not in (None, {})}

    def on_top_of(self, other: "Variant") -> "Variant":
        given = self.given
        given["parameters"] = {**other.parameters, **self.parameters}
        return replace(other, **given)


@dataclass(frozen=True, kw_only=True)
class Settings:
    turn: Literal["first", "last", "all"] | int = "all"
    repetitions: int = 1
    against: Literal["rerun", "recording"] = "rerun"
    split: str | None = None  # None: all but the test split
    limit: int | None = None  # of cases

    app: str | None = None  # whose checks and judge rules apply; None: each case's own
    metrics: Sequence[Function] = ()
    judge: bool = False
    pairwise: bool = False
    target: str | None = None  # the tool or label that ends a conversation well
    confirmed_by: Mapping[str, float] | None = None  # feedback's name, and the least that confirms
    fail_on_any: Sequence[str] = ()

    max_cost_usd: float | None = None  # None: the default cap, where prices are known
    max_error_share: float = 0.1
    concurrency: int = 8
    timeout_seconds: float = 300
    retries: int = 4
    allow_mcp: bool = False
    out: Path | None = None

    def __post_init__(self) -> None:
        is_numbered = isinstance(self.turn, int) and self.turn > 0
        rules = {
            "turn must be first, last, all or a number from 1": (
                is_numbered or self.turn in ("first", "last", "all")
            ),
            "against must be rerun or recording": self.against in ("rerun", "recording"),
            "repetitions must be from 1 to 100": 1 <= self.repetitions <= 100,
            "concurrency must be from 1 to 512": 1 <= self.concurrency <= 512,
            "limit must be at least 1": self.limit is None or self.limit > 0,
            "cost cap cannot be negative": self.max_cost_usd is None or self.max_cost_usd >= 0,
            "share of errors must be from 0 to 1": 0 <= self.max_error_share <= 1,
            "timeout must be above zero": self.timeout_seconds > 0,
            "retries cannot be negative": self.retries >= 0,
        }
        for rule, holds in rules.items():
            if not holds:
                raise ModeltapError(f"The {rule}.")


def variants_to_run(
    candidate: Variant, baseline: Variant, settings: Settings, is_recorded: bool
) -> dict[str, Variant]:
    """By name. The candidate is the baseline with its own changes; it may have to run alone."""
    whole = candidate.on_top_of(baseline)
    changes_request = bool(candidate.given.keys() & {"model", "system", "tools", "parameters"})
    shared = Variant()
    if baseline.upstream is None:
        entry = candidate.entry if changes_request else None
        shared = Variant(upstream=candidate.upstream, entry=entry)
    unchanged = baseline.on_top_of(shared)
    if (whole.entry or whole.upstream) == (unchanged.entry or unchanged.upstream):
        unchanged = replace(unchanged, key_variable=baseline.key_variable or whole.key_variable)
    else:  # a key for one place must not reach another
        whole = replace(whole, key_variable=candidate.key_variable)
    if not is_recorded and unchanged.entry is None:
        if whole.model is None and whole.entry is None:
            raise ModeltapError("These cases hold no recorded request: give --model or --entry.")
        unchanged = replace(unchanged, model=unchanged.model or whole.model)
        if not (baseline.given and unchanged.model):
            return {CANDIDATE: whole}
    return {CANDIDATE: whole, CONTROL if settings.against == "recording" else BASELINE: unchanged}
