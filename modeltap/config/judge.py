"""Settings of the judge: `[judge]` names its model, and `[apps.NAME.judge]` what it looks for."""

import hashlib
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from modeltap.config.section import ANY_CASE, ConfigPath, Positive, Section

MAX_RULES = 30
RUBRIC = "rubric"
# The judge's own scores.
RESERVED_NAMES = ("overall", RUBRIC, "facts", "pairwise")
_NAME_WORDS = 5

Prose = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


def _score_name(name: str) -> str:
    name = re.sub(r"\s+", "-", name.strip().lower())
    if not re.fullmatch(r"[a-z0-9][\w-]{0,47}", name, re.ASCII):
        raise ValueError("a name is up to 48 letters, digits, '_' and '-'")
    if name in RESERVED_NAMES:
        raise ValueError(f"the judge has a score named {name} already, so choose another name")
    return name


ScoreName = Annotated[str, AfterValidator(_score_name)]


class Rule(Section):
    name: ScoreName
    text: Prose


def name_for(text: str, taken: tuple[str, ...] | list[str] = ()) -> str:
    """From the rule's first words, so that it keeps its name when other rules come and go."""
    name = "-".join(re.findall(r"[a-z0-9]+", text.lower())[:_NAME_WORDS])[:40].rstrip("-")
    if name and name not in (*taken, *RESERVED_NAMES, "topic", "tone"):
        return name
    return f"{name or 'rule'}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _named(given: Any) -> Any:
    """Rules are a list of sentences or of {name, text}, or a table of sentences by name."""
    if isinstance(given, dict):
        return [{"name": name, "text": text} for name, text in given.items()]
    given = [given] if isinstance(given, str) else given
    if not isinstance(given, list | tuple):
        return given
    rules: list[Any] = []
    names: list[str] = []
    for rule in given:
        if isinstance(rule, str):
            names.append(name_for(rule.strip(), names))
            rule = {"name": names[-1], "text": rule}
        rules.append(rule)
    return rules


def _distinct(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    if len(rules) > MAX_RULES:
        raise ValueError(f"at most {MAX_RULES} can be judged at once")
    names = [rule.name for rule in rules]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"the name {twice} is used twice")
    return rules


Rules = Annotated[tuple[Rule, ...], BeforeValidator(_named), AfterValidator(_distinct)]


class Rubric(Section):
    dimensions: Annotated[Rules, Field(min_length=1)]  # each is scored from 1 to 5
    pass_mark: float = Field(default=4, gt=1, le=5)  # for their mean


def passes(name: str, value: float, pass_mark: float, rubric: Rubric | None) -> bool:
    """Each of the judge's three scales has its own mark. `name` has no prefix."""
    if name == RUBRIC:
        return value == 1
    if rubric and any(dimension.name == name for dimension in rubric.dimensions):
        return value >= rubric.pass_mark
    return value >= pass_mark


class AppJudgeConfig(Section):
    enabled: bool = True
    sample: float = Field(default=0.1, ge=0, le=1)  # the share of conversations
    rules: Rules | None = None  # None: drawn from each version of the system prompt
    topic: Prose | None = None  # what the app is for
    tone: Prose | None = None
    facts: ConfigPath | None = None  # what is true now
    rubric: Rubric | None = None
    pass_mark: float = Field(default=70, gt=0, le=100)
    lookback_hours: float = Field(default=1, gt=0, le=24 * 90)  # older calls are not judged

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        own = [Rule(name=name, text=name) for name in ("topic", "tone") if getattr(self, name)]
        _distinct((*own, *(self.rules or ()), *(self.rubric.dimensions if self.rubric else ())))
        return self


class JudgeConfig(Section):
    upstream: str
    model: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    api: Annotated[Literal["anthropic", "openai"], ANY_CASE] | None = None  # None: by the upstream
    api_key_env: str | None = None  # None: the usual variable of a built-in upstream, else no key
    daily_budget_usd: float = Field(default=5, ge=0, allow_inf_nan=False)
    daily_budget_tokens: int = Field(default=2_000_000, ge=0)  # for calls whose price is unknown
    concurrency: int = Field(default=4, ge=1, le=64)
    timeout_seconds: Positive = 120
    max_input_characters: int = Field(default=60_000, ge=1000)
    max_output_tokens: int = Field(default=4096, ge=64)
    allow_same_model: bool = False
    parameters: dict[str, Any] = {}  # added to each request, as in { temperature = 0 }

    @model_validator(mode="after")
    def _names_a_variable(self) -> Self:
        if self.api_key_env is not None and not re.fullmatch(r"[^\W\d]\w*", self.api_key_env):
            raise ValueError("api_key_env is the name of a variable, not the key itself")
        return self
