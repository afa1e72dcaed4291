"""What an alert is made of, and the pieces of PromQL that alerts share."""

from dataclasses import dataclass, field
from typing import Literal

APP = ("app", "environment")


def increase(selector: str, window: str, by: tuple[str, ...] = APP) -> str:
    return f"sum by ({', '.join(by)}) (increase(modeltap_{selector}[{window}]))"


@dataclass(frozen=True)
class Link:
    """The calls behind an alert: its app's, of the last `minutes`, that pass the filters."""

    minutes: int
    filters: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Alert:
    name: str
    expr: str
    summary: str
    link: Link | str = "/"  # a string is a page of the console, or a template for one
    severity: Literal["page", "ticket"] = "ticket"
    wait: str = "5m"
    # Sparse traffic empties the short window now and then; that is no recovery.
    keep: str = "30m"


@dataclass(frozen=True, kw_only=True)
class Signal:
    """A figure that is recorded as modeltap:level and held to a limit that users can set."""

    name: str
    level: str
    default_limit: str
    alert: Alert


def level_of(signal: str, matchers: str = "") -> str:
    return f'modeltap:level{{signal="{signal}"{", " if matchers else ""}{matchers}}}'


def limit_of(signal: str) -> str:
    return f'modeltap:limit{{signal="{signal}"}}'


def usual(signal: str) -> str:
    return f'modeltap:usual{{signal="{signal}"}}'


def fixed(signal: str, limit: float, matchers: str = "") -> str:
    """The same limit for every series of a signal."""
    return f"0 * {level_of(signal, matchers)} + {limit}"


def over_limit(signal: str) -> str:
    return f"{level_of(signal)} > {limit_of(signal)}"


def still_over_limit(signal: str, recent_level: str) -> str:
    """The long window shows that it matters; the short one, that it is still going on."""
    return (
        f"{over_limit(signal)}\n"
        f"and ignoring (signal) {recent_level} > ignoring (signal) {limit_of(signal)}"
    )


def past_week(function: str, selector: str, *arguments: float, skip: str = "3h") -> str:
    """`function` over a week's hourly readings, without the newest, which a fault may have spoilt.

    It gives nothing until there are six of them.
    """
    readings = f"{selector}[7d:1h] offset {skip}"
    leading = "".join(f"{argument}, " for argument in arguments)
    return f"{function}({leading}{readings})\nand count_over_time({readings}) >= 6"


def label(name: str) -> str:
    """Template text for a label as a filter. The overflow value "other" filters nothing."""
    return f'{{{{ if ne $labels.{name} "other" }}}}{{{{ urlquery $labels.{name} }}}}{{{{ end }}}}'


def limit_template(signal: str) -> str:
    """Template text for the limit that the firing app is held to."""
    selector = f"modeltap:limit{{signal='{signal}',app=%q,environment=%q}}"
    found = f'query (printf "{selector}" $labels.app $labels.environment)'
    return f'{{{{ with {found} }}}}{{{{ first . | value | printf "%f" }}}}{{{{ end }}}}'
