"""The report's charts, as inline SVG."""

from collections.abc import Sequence

from modeltap_evals.replay import wording
from modeltap_evals.replay.comparison import MetricResult
from modeltap_evals.replay.markup import Html, tag

_WIDTH, _HEIGHT = 340, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 14, 12, 26
_MOST_TICKS = 10


def difference_chart(result: MetricResult, widest_share: float) -> Html | None:
    """The difference and both its intervals, around zero. Shares have one scale."""
    found = result.difference
    if not (found and found.interval and found.adjusted):
        return None
    widest = widest_share if result.unit == "share" else max(map(abs, found.adjusted))

    def x(value: float) -> str:
        return f"{80 + 74 * value / (widest or 1):.1f}"

    tone = result.change if result.in_verdict and result.change else ""
    return tag(
        f"svg.forest.{tone}",
        tag("line.axis", x1=80, x2=80, y1=0, y2=28),
        tag("line.thin", x1=x(found.adjusted[0]), x2=x(found.adjusted[1]), y1=14, y2=14),
        tag("line.thick", x1=x(found.interval[0]), x2=x(found.interval[1]), y1=14, y2=14),
        tag("circle", cx=x(found.mean), cy=14, r=4.5),
        viewBox="0 0 160 28",
        aria_hidden="true",
    )


def turn_chart(name: str, result: MetricResult) -> Html:
    groups = result.by_turn
    lines: dict[str, Sequence[float | None]] = {
        "baseline": [group.baseline for group in groups],
        "candidate": [group.candidate for group in groups],
    }
    values = [value for line in lines.values() for value in line if value is not None]
    low, high = (0, 1) if result.unit == "share" else (min(0, *values), max(0, *values))

    def x(place: int) -> float:
        return round(_LEFT + 10 + (_WIDTH - _LEFT - _RIGHT - 10) * place / (len(groups) - 1), 1)

    def y(value: float) -> float:
        share = (value - low) / (high - low or 1)
        return round(_HEIGHT - _BOTTOM - (_HEIGHT - _TOP - _BOTTOM) * share, 1)

    shapes = []
    for level in (low, (low + high) / 2, high):
        text = f"{level:.0%}" if result.unit == "share" else wording.amount(level, result.unit)
        shapes.append(tag("line.grid", x1=_LEFT, x2=_WIDTH, y1=y(level), y2=y(level)))
        shapes.append(tag("text.end", text, x=_LEFT - 6, y=y(level) + 4))
    for place in range(0, len(groups), len(groups) // _MOST_TICKS + 1):
        shapes.append(tag("text.middle", groups[place].name, x=x(place), y=_HEIGHT - 8))
    for variant, line in lines.items():
        points = [(x(place), y(value)) for place, value in enumerate(line) if value is not None]
        path = tag("polyline", points=" ".join(f"{a},{b}" for a, b in points))
        dots = [tag("circle", cx=a, cy=b, r=3) for a, b in points]
        shapes.append(tag(f"g.{variant}", path, dots))
    view = f"0 0 {_WIDTH} {_HEIGHT}"
    return tag("svg.turns", shapes, viewBox=view, role="img", aria_label=f"{name} by turn")
