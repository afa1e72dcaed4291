"""What the `dataset` commands print."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from modeltap import figures
from modeltap.dialects.openai_chat import CHAT
from modeltap.errors import ModeltapError
from modeltap.messages import Message, text_or_json
from modeltap_cli import terminal
from modeltap_cli.terminal import Column
from modeltap_evals.case import Case, Expectations, recorded_requests
from modeltap_evals.datasets import Dataset, open_dataset
from modeltap_evals.datasets.draft import Changes, Draft
from modeltap_evals.datasets.splits import SPLITS
from modeltap_evals.datasets.traffic import Traffic

_MOST_COUNTS = 8


def summary(dataset: Dataset) -> dict[str, Any]:
    survey = dataset.survey
    return {
        "name": dataset.name,
        "path": str(dataset.path),
        "version": dataset.version,
        "cases": dataset.splits.total(),
        "splits": dataset.splits,
        "held_out": dataset.held_out,
        "categories": survey.categories,
        "labels": survey.labels,
        "expected_from": survey.expected_from,
        "masked": survey.masked,
        "warnings": dataset.warnings(),
    }


def counts(counted: Mapping[str, int]) -> str:
    ranked = Counter(counted).most_common()
    shown = [f"{name} {count:,}" for name, count in ranked[:_MOST_COUNTS]]
    rest = [f"{len(ranked) - _MOST_COUNTS:,} more"] if len(ranked) > _MOST_COUNTS else []
    return ", ".join(shown + rest)


def echo_summary(dataset: Dataset) -> None:
    survey = dataset.survey
    total = figures.plural(dataset.splits.total(), "case")
    title = terminal.one_line(f"{dataset.path}: {total}, version {dataset.version}")
    terminal.echo(terminal.paint(title, "bold"))
    splits = [f"{name} {n:,}" for name in (*SPLITS, "none") if (n := dataset.splits[name])]
    closed = " (closed, and not counted below)" if dataset.held_out else ""
    days = [pick(survey.recorded_at) for pick in (min, max)] if survey.recorded_at else []
    facts = {
        "Split": ", ".join(splits) + closed,
        "Categories": counts(survey.categories),
        "Labels": counts(survey.labels),
        "Answers from": counts(survey.expected_from),
        "Recorded": " to ".join(dict.fromkeys(figures.moment(day, "%F") for day in days)),
        "Masked": counts(survey.masked),
        "Ids only": f"{survey.ids_only:,}" if survey.ids_only else "",
    }
    terminal.echo(f"  {name:<13} {terminal.one_line(text)}" for name, text in facts.items() if text)
    echo_warnings(dataset)


def echo_warnings(dataset: Dataset, about: str = "Warning") -> None:
    for warning in dataset.warnings():
        terminal.echo(terminal.paint(terminal.one_line(f"{about}: {warning}"), "warn"))


def echo_cases(cases: list[Case]) -> None:
    columns = [
        Column("ID"),
        Column("SPLIT"),
        Column("TURNS", right=True),
        Column("CATEGORY", shrinks=True, optional=True),
        Column("LABEL", shrinks=True, optional=True),
        Column("INPUT", shrinks=True),
    ]
    rows = [
        (
            case.id,
            case.split or "",
            str(_turns(case)),
            case.category or "",
            (case.turns and case.turns[-1].label) or case.label or "",
            "(ids only)" if case.ids_only else terminal.fit(terminal.one_line(case.input), 80),
        )
        for case in cases
    ]
    terminal.echo_table(columns, rows)


def echo_case(case: Case) -> None:
    terminal.echo(
        terminal.paint(terminal.one_line(f"{case.id} ({case.split or 'no split'})"), "bold")
    )
    for message in _messages(case):
        lines = [message.text] if message.text else []
        lines += [f"{call.name}({text_or_json(call.arguments)})" for call in message.tool_calls]
        lines += [text_or_json(result.response) for result in message.tool_results]
        if lines:
            terminal.echo(["", terminal.paint(message.role, "accent"), *map(terminal.inert, lines)])
    entries = [("", case), *((f"turn {n} ", turn) for n, turn in enumerate(case.turns, 1))]
    wanted = [
        f"{prefix}{name}: {text_or_json(value)}"
        for prefix, entry in entries
        for name in (*Expectations.__struct_fields__, "notes")
        if (value := getattr(entry, name, None))
    ]
    if wanted:
        terminal.echo(["", *map(terminal.inert, wanted)])


def echo_changes(draft: Draft, changes: Changes, traffic: Traffic, as_json: bool) -> None:
    reasons = Counter(traffic.left_out.values())
    examples = {reason: span_id for span_id, reason in traffic.left_out.items()}
    for reason, count in reasons.items():
        conversations = figures.plural(count, "conversation")
        terminal.note(f"Left out {conversations} (see call {examples[reason]}): {reason}.")
    for case_id in traffic.unmatchable:
        terminal.note(
            f"Case {case_id} expects a masked address or number that its conversation lacks, so no "
            "answer can match it. If it is not personal, type it into the file."
        )
    for conflict in changes.conflicts:
        terminal.note(conflict)
    present = changes.present + traffic.known
    if reasons and not (changes.added or changes.amended or present):
        raise ModeltapError("No conversation could become a case, so nothing was written.")
    opened = open_dataset(draft.path)
    if as_json:
        done = {"added": changes.added, "amended": changes.amended, "present": present}
        rest = {"matched": traffic.matched, "left_out": traffic.left_out}
        terminal.echo_json(summary(opened) | done | rest)
        return
    parts = [f"Added {figures.plural(changes.added, 'case')}"]
    if traffic.matched:
        parts[0] += f" of {figures.plural(traffic.matched, 'matching conversation')}"
    parts += [f"amended {changes.amended:,}"] if changes.amended else []
    parts += [f"passed over {present:,} that the dataset has"] if present else []
    terminal.echo("; ".join(parts) + ".")
    echo_summary(opened)
    if changes.added and traffic.mask and not traffic.ids_only:
        terminal.note(
            "Masking does not find names or addresses: read the file before you commit it."
        )


def echo_queues(queues: list[Mapping[str, Any]], as_json: bool) -> None:
    if as_json:
        terminal.echo_json({"datasets": queues})
    elif queues:
        rows = [(each["name"], f"{each['waiting']:,}") for each in queues]
        terminal.echo_table(["NAME", Column("WAITING", right=True)], rows)
    else:
        terminal.note('Nothing waits. "Add to dataset" on a trace\'s page marks a call.')


def _turns(case: Case) -> int:
    if case.is_recorded:
        return len(case.turns)
    return max(sum(message.role == "user" for message in _messages(case)), 1)


def _messages(case: Case) -> Iterator[Message]:
    """Each once, though a recorded request repeats those before it."""
    if not case.is_recorded:
        yield from map(
            CHAT.read_message, case.messages or [{"role": "user", "content": case.input}]
        )
        return
    shown: set[int] = set()
    for _, step, request in recorded_requests(case):
        places = [place for start, stop in step.history for place in range(start, stop)]
        new = [request.dialect.read_message(case.messages[n]) for n in places if n not in shown]
        yield from (message for message in new if not shown or message.role != "assistant")
        shown.update(places)
        if step.reply is not None:
            yield request.dialect.read_reply(step.reply, {}).message
