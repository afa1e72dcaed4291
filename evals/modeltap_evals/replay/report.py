"""report.html: one file for a person to review, which runs and fetches nothing."""

from importlib import resources

import msgspec

from modeltap import figures
from modeltap_evals.replay import wording
from modeltap_evals.replay.charts import difference_chart, turn_chart
from modeltap_evals.replay.comparison import Figure, Group, MetricResult
from modeltap_evals.replay.confusion import ClassResult
from modeltap_evals.replay.marks import Mark
from modeltap_evals.replay.markup import Html, table, tag
from modeltap_evals.replay.review import Exhibit, Side
from modeltap_evals.replay.settings import BASELINE, CANDIDATE, CONTROL
from modeltap_evals.replay.summary import Summary
from modeltap_evals.replay.tally import VARIANTS

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_OPEN_EXHIBITS = 5
_MOST_CHARTS = 6
_METHOD = (
    "Small figures are 95% intervals, clustered by conversation. The thick bar is that interval "
    "for the paired difference; the thin one allows for the number of metrics, and must clear "
    "zero for a finding. Latency and cost never decide the verdict."
)


def render_report(summary: Summary, exhibits: list[Exhibit]) -> str:
    facts = summary.fingerprint
    title = f"Replay of {facts['dataset']['name']}"
    style = Html((resources.files(__package__) / "report.css").read_text("utf-8"))
    body = [
        tag(
            "header",
            tag("p.faint", f"{title} · {figures.moment(facts['started_at'])}"),
            tag("h1", tag(f"span.verdict.{summary.verdict}", summary.verdict.capitalize())),
            tag("p", " ".join(summary.reasons)),
            tag("p.faint", wording.extent(summary)),
            tag("ul.warnings", [tag("li", each) for each in summary.warnings]),
        ),
        _section("Metrics", _metrics(summary), tag("p.faint", _METHOD)),
        _section("Cost and speed", table(wording.SPENDING_COLUMNS, wording.spending_rows(summary))),
        _section("By turn", _turn_charts(summary)),
        _section("By turn and category, in figures", _breakdowns(summary)),
        _section("Tools and labels", _classes(summary)),
        _section(
            f"Old beside new, worst first ({len(exhibits):,} of {summary.turns:,} turns)",
            [_exhibit(each, place < _OPEN_EXHIBITS) for place, each in enumerate(exhibits)],
        ),
        _section("The graders' own test", _graders(summary)),
        _section(
            "Fingerprint", tag("pre", msgspec.json.format(msgspec.json.encode(facts)).decode())
        ),
    ]
    head = tag("head", _HEAD, tag("title", f"{title}: {summary.verdict}"), tag("style", style))
    return "<!doctype html>" + tag("html", head, tag("body", tag("main", body)), lang="en")


def _section(title: str, content: object, *more: object) -> Html | None:
    return tag("section", tag("h2", title), content, more) if content else None


def _stacked(main: object, minor: str) -> list[object]:
    return [main, tag("small", minor)]


def _metrics(summary: Summary) -> Html | None:
    variants = [name for name in VARIANTS if name in summary.variants]
    shares = [each.difference for each in summary.metrics.values() if each.unit == "share"]
    widest = max((abs(end) for d in shares if d and d.adjusted for end in d.adjusted), default=1)
    rows = []
    for name, each in summary.metrics.items():
        figure = {BASELINE: each.baseline, CANDIDATE: each.candidate, CONTROL: each.control}
        tone = each.change if each.in_verdict and each.change else "faint"
        rows.append(
            [
                _stacked(name, each.about),
                *(_stacked(*wording.absolute(figure[variant], each.unit)) for variant in variants),
                _difference(each.difference, each),
                difference_chart(each, widest),
                _stacked(f"{each.turns:,}", f"{each.unpaired:,} unpaired" * bool(each.unpaired)),
                tag(f"span.{tone}", wording.finding(each)),
            ]
        )
    names = (name.capitalize() for name in variants)
    columns = ("Metric", *names, "Difference", "Less · more", "Turns", "Finding")
    return table(columns, rows) if rows else None


def _difference(figure: Figure | None, result: MetricResult) -> list[object]:
    reach = wording.reach(figure.interval, result.unit) if figure else ""
    return _stacked(wording.difference(figure, result.unit), reach)


def _turn_charts(summary: Summary) -> list[Html]:
    charts = [
        tag("figure", tag("figcaption", name), turn_chart(name, each))
        for name, each in summary.metrics.items()
        if len(each.by_turn) > 1 and not each.is_constant
    ]
    legend = tag("p", tag("span.baseline", "┅ baseline  "), tag("span.candidate", "━ candidate"))
    return [legend, tag("div.tiles", charts[:_MOST_CHARTS])] if charts else []


def _breakdowns(summary: Summary) -> list[Html]:
    def figures_of(title: str, groups: list[Group], result: MetricResult) -> Html:
        rows = [
            (
                group.name,
                f"{group.turns:,}",
                *(wording.amount(each, result.unit) for each in (group.baseline, group.candidate)),
                _difference(group.difference, result),
            )
            for group in groups
        ]
        return table((title, "Turns", "Baseline", "Candidate", "Difference"), rows)

    found: list[Html] = []
    for name, each in summary.metrics.items():
        ways = (("Turn", each.by_turn), ("Category", each.by_category))
        if each.is_constant:
            continue
        if tables := [figures_of(title, groups, each) for title, groups in ways if len(groups) > 1]:
            is_open = None if found else ""
            found.append(
                tag("details", tag("summary", name), tag("div.pair", tables), open=is_open)
            )
    return found


def _classes(summary: Summary) -> list[Html]:
    found: list[Html] = []
    variants = summary.variants
    for title, matrices in (
        ("Expected (rows) and given", {name: each.confusion for name, each in variants.items()}),
        ("Recorded (rows) and given", {name: each.agreement for name, each in variants.items()}),
    ):
        tables = [_confusion(name, matrix) for name, matrix in matrices.items() if matrix]
        if tables:
            found.append(tag("details", tag("summary", title), tables, open=None if found else ""))
    if tools := dict.fromkeys(tool for each in variants.values() for tool in each.tools):
        totals = {name: sum(each.tools.values()) or 1 for name, each in variants.items()}
        rows = [
            (tool, *(f"{v.tools.get(tool, 0) / totals[name]:.1%}" for name, v in variants.items()))
            for tool in tools
        ]
        mix = table(("Tool", *map(str.capitalize, variants)), rows)
        found.append(tag("details", tag("summary", "Tool mix"), mix))
    return found


def _confusion(variant: str, classes: list[ClassResult]) -> Html:
    rows = []
    for place, each in enumerate(classes):
        counts = [
            tag(f"span.count.{'hit' if column == place else 'miss'}", f"{count:,}")
            if count
            else "·"
            for column, count in enumerate(each.given)
        ]
        rates = (each.precision, each.recall, each.specificity)
        rows.append((each.name, *counts, *(wording.amount(rate, "share") for rate in rates)))
    names = (each.name for each in classes)
    return table((variant.capitalize(), *names, "Precision", "Recall", "Specificity"), rows)


def _exhibit(exhibit: Exhibit, is_open: bool) -> Html:
    turns = [tag("div.message", tag("b", role), tag("pre", text)) for role, text in exhibit.history]
    earlier = figures.plural(exhibit.earlier + len(turns) - 1, "earlier message")
    failed = [mark.metric.name for mark in exhibit.new.marks if mark.is_failure]
    sides = (("Baseline", exhibit.old), ("Candidate", exhibit.new))
    return tag(
        "details.exhibit",
        tag(
            "summary",
            tag("bdi", exhibit.case),
            tag("span.faint", f" turn {exhibit.turn} ", tag("bdi", exhibit.category), " "),
            tag("span.worse", ", ".join(failed)),
        ),
        tag("details", tag("summary.faint", earlier), turns[:-1]) if turns[:-1] else None,
        turns[-1:],
        exhibit.expected and tag("div.message", tag("b", "expected"), tag("pre", exhibit.expected)),
        tag("div.pair", [_side(name, side) for name, side in sides if side]),
        open="" if is_open else None,
    )


def _side(name: str, side: Side) -> Html:
    graded = [m for m in side.marks if m.metric.direction > 0 or m.is_failure]
    marks = [
        tag(
            "li",
            tag(f"span.{'worse' if mark.is_failure else 'better'}", _mark_text(mark)),
            tag("bdi.faint", f" {mark.reason}") if mark.reason else None,
        )
        for mark in graded
    ]
    return tag(
        "div.side",
        tag("h3", name, " ", tag("bdi.faint", side.model)),
        [tag("pre", step or tag("i.faint", "(nothing)")) for step in side.steps],
        tag("ul", marks, [tag("li.changed", note) for note in side.notes]),
    )


def _mark_text(mark: Mark) -> str:
    if mark.is_failure or mark.value == mark.metric.span:
        return f"{'✗' if mark.is_failure else '✓'} {mark.metric.name}"
    return f"{mark.metric.name} {mark.value:.3g}"


def _graders(summary: Summary) -> Html | None:
    def share(passed: int, tried: int) -> str:
        return f"{passed:,} of {tried:,}" if tried else wording.ABSENT

    rows = [
        (name, share(t.oracle_passed, t.oracle_tried), share(t.null_passed, t.null_tried))
        for name, t in summary.graders.items()
    ]
    return table(("Metric", "Right answers passed", "Empty answers passed"), rows) if rows else None
