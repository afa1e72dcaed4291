"""All that `show` prints: surprises, the conversation, figures and spans."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from modeltap import figures
from modeltap.call import billed
from modeltap.surprises import Surprise, span_failures, surprises
from modeltap.transcript import Step, Transcript
from modeltap_cli.showing import facts
from modeltap_cli.showing.conversation import step_lines
from modeltap_cli.showing.found import Found, FoundCall, FoundSpan
from modeltap_cli.showing.prose import hanging
from modeltap_cli.terminal import Column, paint, table

_MOST_SURPRISES = 12
_MOST_SPANS = 40
_LABEL_WIDTH = len("Conversation  ")


def report(found: Found, *, everything: bool) -> list[str]:
    sections = [list(lines) for lines in _sections(found, everything)]
    return [line for lines in sections if lines for line in ("", *lines)][1:]


def _sections(found: Found, everything: bool) -> Iterator[Iterable[str]]:
    calls, transcript = found.calls, Transcript(found.bodies().get)
    # Every step is added before any is printed, because results join earlier steps' tool calls.
    # Where a call's content is omitted, a later call's history tells that part in its right order.
    steps = [Step() if call.content == "omitted" else transcript.add(call) for call in calls]
    if not calls:
        yield ["These spans hold no call to a model."]
    elif len(calls) == 1:
        yield _headline(f"{calls[0].model} · {calls[0].outcome}", calls)
        yield _surprise_lines(found, everything)
        yield step_lines(calls[0], steps[0], everything=everything)
        yield _fact_lines(facts.call_facts(calls[0], everything=everything))
    else:
        yield _headline(figures.plural(len(calls), "call"), calls)
        yield _surprise_lines(found, everything)
        for number, (call, step) in enumerate(zip(calls, steps, strict=True), 1):
            scores = _fact_lines(("Score", facts.score_text(score)) for score in call.scores)
            conversation = step_lines(call, step, everything=everything)
            yield [*_step_heading(number, call), *conversation, *scores]
        yield _fact_lines(facts.total_facts(calls))
    yield _span_lines(found, everything)


def _headline(subject: str, calls: Sequence[FoundCall]) -> list[str]:
    apps = ", ".join(dict.fromkeys(call.app for call in calls))
    return hanging("", f"{subject} · app {apps} · {figures.moment(calls[0].started_at)}", "bold")


def _step_heading(number: int, call: FoundCall) -> list[str]:
    bill = billed(call)
    tokens = f"{figures.count(bill.input_tokens)} in, {figures.count(bill.output_tokens)} out"
    spent = [figures.duration(call.duration_seconds), tokens, f"cost {figures.cost(bill.cost_usd)}"]
    return [
        *hanging("── ", f"Call {number} · {call.span_id} · {call.model} · {call.outcome}", "bold"),
        *hanging("   ", " · ".join(spent[: 1 if call.operation == "side" else None]), "dim"),
    ]


def _surprise_lines(found: Found, everything: bool) -> Iterator[str]:
    numbers: defaultdict[Surprise, list[int]] = defaultdict(list)
    for number, call in enumerate(found.calls, 1):
        reply = call.read("reply", call.reply)
        for surprise in surprises(call, reply, call.scores, retry=call.retry):
            numbers[surprise].append(number)
    failed = [(span.name, span.attributes) for span in found.spans if span.status == "error"]
    numbers |= {failure: [] for failure in span_failures(failed)}
    ordered = sorted(numbers, key=lambda surprise: surprise.level != "fault")
    shown = ordered if everything else ordered[:_MOST_SURPRISES]
    for surprise in shown:
        text = (_which(numbers[surprise]) if len(found.calls) > 1 else "") + surprise.text
        is_fault = surprise.level == "fault"
        yield from hanging("! " if is_fault else "· ", text, "bad" if is_fault else "warn")
    yield from _more(len(ordered) - len(shown))


def _which(numbers: Sequence[int]) -> str:
    if not numbers:
        return ""
    rest = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
    return f"Call{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers[:5]))}{rest}: "


def _fact_lines(given: Iterable[facts.Fact]) -> Iterator[str]:
    for label, value in given:
        if value:
            yield from hanging(label.ljust(_LABEL_WIDTH), value)


def _span_lines(found: Found, everything: bool) -> Iterator[str]:
    if not found.spans:
        return
    spans = [*found.spans, *(_as_span(number, call) for number, call in enumerate(found.calls, 1))]
    spans.sort(key=lambda span: span.started_at)
    shown = spans if everything else spans[:_MOST_SPANS]
    depths: dict[str, int] = {}
    rows = []
    for span in shown:
        depth = depths[span.span_id] = depths.get(span.parent_span_id, -1) + 1
        offset = (span.started_at - spans[0].started_at).total_seconds()
        about = "~" if span.attributes.get("modeltap.duration.inferred") else ""
        took = span.duration_seconds
        rows.append(
            [
                "· " * min(depth, 8) + span.name,
                f"+{figures.duration(offset)}",
                ("" if took is None else about) + figures.duration(took),
                "error" if span.status == "error" else "",
            ]
        )
    timings = [Column("START", right=True), Column("TOOK", right=True)]
    yield from table([Column("SPAN", shrinks=True), *timings, ""], rows)
    yield from _more(len(spans) - len(shown))


def _as_span(number: int, call: FoundCall) -> FoundSpan:
    name, status = f"call {number} {call.model}", "error" if call.outcome == "error" else "ok"
    return FoundSpan(
        call.span_id, call.parent_span_id, name, call.started_at, call.duration_seconds, status
    )


def _more(count: int) -> list[str]:
    return [paint(f"… and {count:,} more (--all shows them)", "dim")] if count else []
