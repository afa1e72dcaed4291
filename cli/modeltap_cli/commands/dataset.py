"""`modeltap dataset`."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import click

from modeltap import figures
from modeltap.client import Client, segment
from modeltap.errors import ModeltapError
from modeltap_cli import terminal
from modeltap_cli.commands.show import meant_id
from modeltap_cli.options import client_option, filter_options, json_option, with_options
from modeltap_cli.showing import datasets as showing
from modeltap_cli.terminal import Column
from modeltap_evals.case import Case
from modeltap_evals.datasets import files, open_dataset
from modeltap_evals.datasets.dataset import CHOICES
from modeltap_evals.datasets.draft import Draft
from modeltap_evals.datasets.own_file import read_own_file
from modeltap_evals.datasets.splits import SPLITS, Shares
from modeltap_evals.datasets.traffic import Selection, Traffic, read_filter
from modeltap_evals.datasets.transcripts import GONE

_SHARES = re.compile(r"(\d{1,3})[/,:](\d{1,3})[/,:](\d{1,3})")
_GIVEN_BY_HAND = ("label", "expected", "must_mention", "forbidden_references", "notes")
_OF_CONVERSATIONS = ("alert", "tools", "min_turns", "tool_errors", "feedback", "sample")


def _read_shares(context: click.Context, option: click.Parameter, text: str) -> Shares:
    found = _SHARES.fullmatch(text.replace(" ", ""))
    if not found or sum(map(int, found.groups())) != 100:
        raise click.BadParameter("give three percentages that add up to 100, as in 60/20/20.")
    return int(found[1]), int(found[2]), int(found[3])


_form_options = with_options(
    click.option("--mask/--no-mask", default=True, help="Replace personal data. Default: yes."),
    click.option("--ids-only", is_flag=True, help="Leave the content in the collector's store."),
    json_option,
    client_option,
)
_source_options = with_options(
    click.argument("name"),
    filter_options,
    click.option("--category", metavar="NAME", help="Only this category."),
    click.option("--since", metavar="WHEN", help="An age such as 7d, or a time."),
    click.option("--until", metavar="WHEN", help="As --since."),
    click.option("--filter", "query", metavar="QUERY", help="Any filter of /calls, or its link."),
    click.option("--tool", "tools", metavar="NAME", multiple=True, help="It called this tool."),
    click.option("--min-turns", type=click.IntRange(1), metavar="N", help="Answered user turns."),
    click.option(
        "--tool-errors/--no-tool-errors", default=None, help="A tool failed in it, or none did."
    ),
    click.option("--feedback", metavar="TEST", multiple=True, help="resolved=1, or 'stars>=4'."),
    click.option("--sample", type=click.IntRange(1), metavar="N", help="This many, at random."),
    click.option("--alert", metavar="ID", help="An alert's conversations, the worst 100."),
    click.option("--trace", "ids", metavar="ID", multiple=True, help="Any id that `show` takes."),
    click.option("--label", metavar="TEXT", help="With --trace: the right tool or class."),
    click.option("--expected", metavar="TEXT", help="With --trace: a good answer."),
    click.option("--must-mention", metavar="TEXT", multiple=True, help="With --trace."),
    click.option(
        "--forbid", "forbidden_references", metavar="TEXT", multiple=True, help="Likewise."
    ),
    click.option("--notes", metavar="TEXT", help="With --trace: what went wrong."),
    click.option(
        "--from", "file", type=click.Path(path_type=Path), metavar="FILE", help="Your CSV or JSONL."
    ),
    click.option(
        "--expected-from",
        metavar="WHO",
        help="Who wrote the file's answers: person (default), checked, or a model's name.",
    ),
    click.option(
        "--shares",
        default="60/20/20",
        show_default=True,
        callback=_read_shares,
        metavar="A/B/C",
        help="Of train, validation and test.",
    ),
    click.option("--seed", type=click.IntRange(0), default=0, help="Of the sample and the split."),
    _form_options,
)


@click.group()
def dataset() -> None:
    """Make eval sets from recorded traffic or from your own files.

    NAME stands for datasets/NAME.jsonl. A path that ends in .jsonl works too.
    """


@dataset.command()
@_source_options
@click.option("--replace", is_flag=True, help="Overwrite the dataset, and lose any edits.")
def create(name: str, replace: bool, **options: Any) -> None:
    """Make a dataset, with one case for each conversation that matches.

    \b
      modeltap dataset create invoices --app support --tool resend_invoice --sample 100
      modeltap dataset create incident --alert 4be07c1d92af
      modeltap dataset create golden --from golden.csv
    """
    _fill(Draft(name, "replace" if replace else "create"), **options)


@dataset.command()
@_source_options
def add(name: str, **options: Any) -> None:
    """Add cases to a dataset. Those in it keep their splits and edits.

    \b
      modeltap dataset add invoices --app support --since 7d --sample 20
      modeltap dataset add invoices --trace 9f2c41d07be3a856 --must-mention "credit note"
    """
    _fill(Draft(name, "add"), **options)


@dataset.command()
@click.argument("name", required=False)
@click.option("--again", is_flag=True, help="Also those that somebody has pulled already.")
@_form_options
def pull(
    client: Client, name: str | None, again: bool, mask: bool, ids_only: bool, as_json: bool
) -> None:
    """Add the calls marked with "Add to dataset" in the pages. Without NAME, list what waits."""
    if name is None:
        queues = [each for each in client.get("/api/datasets")["datasets"] if each["waiting"]]
        showing.echo_queues(queues, as_json)
        return
    draft = Draft(name, "add")
    route = f"/api/datasets/{segment(draft.path.stem)}"
    marks = client.get(f"{route}/marks", {"again": again})["marks"]
    traffic = Traffic(client, mask, ids_only or draft.is_ids_only)
    given = {each["span_id"]: _present(each, _GIVEN_BY_HAND) for each in marks}
    changes = draft.write(traffic.chosen(given), amends=True)
    # A mark goes when its call does, so a call that is not found is yet to be linked.
    done = {
        m["span_id"]: m["marked_at"] for m in marks if traffic.left_out.get(m["span_id"]) != GONE
    }
    client.post(f"{route}/pulled", {"marks": done})
    if not (marks or draft.path.exists()):
        raise ModeltapError(
            f"No mark waits for {name}; `modeltap dataset pull` lists those that do."
        )
    showing.echo_changes(draft, changes, traffic, as_json)


@dataset.command("list")
@json_option
def list_datasets(as_json: bool) -> None:
    """List the datasets here, with their warnings."""
    found = []
    for path in files.dataset_paths():
        try:
            found.append(open_dataset(path))
        except ModeltapError as error:
            terminal.note(str(error))
    if as_json:
        terminal.echo_json({"datasets": [showing.summary(each) for each in found]})
    elif not found:
        terminal.note(f"There is no dataset in {files.folder()}: see `modeltap dataset create -h`.")
    else:
        counted = [Column(title.upper(), right=True) for title in ("cases", *SPLITS)]
        rows = [
            (d.name, d.version, f"{d.splits.total():,}", *(f"{d.splits[s]:,}" for s in SPLITS))
            for d in found
        ]
        terminal.echo_table(["NAME", "VERSION", *counted], rows)
        for each in found:
            showing.echo_warnings(each, each.name)


@dataset.command()
@click.argument("name")
@click.argument("case_id", metavar="[CASE]", required=False)
@click.option("--split", type=click.Choice(CHOICES), help="Default: all but test.")
@click.option("-n", "--limit", type=click.IntRange(0), default=20, show_default=True)
@json_option
@client_option
def show(
    client: Client, name: str, case_id: str | None, split: str | None, limit: int, as_json: bool
) -> None:
    """Sum up a dataset and list its cases, or print one case."""
    opened = open_dataset(name, split=split, client=client)
    if case_id is not None:
        case = opened.case(case_id)
        try:
            terminal.echo_json(case) if as_json else showing.echo_case(case)
        except (ValueError, KeyError) as error:
            raise ModeltapError(f"Case {case_id} is broken: {error}.") from None
        return
    cases = list(islice(opened.entries(), limit))
    if as_json:
        terminal.echo_json(showing.summary(opened) | {"shown": cases})
        return
    showing.echo_summary(opened)
    if cases:
        terminal.echo()
        showing.echo_cases(cases)
    if cases and len(cases) < opened.survey.cases:
        terminal.note(f"{len(cases):,} of {opened.survey.cases:,}; --limit shows more.")


def _fill(
    draft: Draft,
    *,
    client: Client,
    mask: bool,
    ids_only: bool,
    shares: Shares,
    seed: int,
    as_json: bool,
    **options: Any,
) -> None:
    given = _present(options, options)
    traffic = Traffic(client, mask, ids_only or draft.is_ids_only)
    cases: Iterable[Case]
    if "file" in given:
        _allow_only([*given, "ids_only"] if ids_only else given, "--from", "expected_from")
        cases = _own_cases(given["file"], given.get("expected_from", "person"), mask)
    elif "ids" in given:
        _allow_only(given, "--trace", *_GIVEN_BY_HAND)
        ids = [meant_id(client, typed) for typed in given["ids"]]
        cases = traffic.named(ids, _present(given, _GIVEN_BY_HAND))
    else:
        cases = traffic.selected(_selection(given, seed), draft.conversations)
    changes = draft.write(cases, shares=shares, seed=seed, amends="ids" in given)
    if not (
        changes.added or changes.amended or changes.present or traffic.known or traffic.left_out
    ):
        raise ModeltapError(
            f"{given['file']} has no rows."
            if "file" in given
            else "No conversation matches, so nothing was written: try fewer conditions."
        )
    showing.echo_changes(draft, changes, traffic, as_json)


def _selection(given: dict[str, Any], seed: int) -> Selection:
    for name in given.keys() & {*_GIVEN_BY_HAND, "expected_from"}:
        source = "--from" if name == "expected_from" else "--trace"
        raise click.UsageError(f"{_flag(name)} goes with {source}.")
    calls = {name: value for name, value in given.items() if name not in _OF_CONVERSATIONS}
    calls = read_filter(calls.pop("query", "")) | calls
    return Selection(calls=calls, seed=seed, **_present(given, _OF_CONVERSATIONS))


def _own_cases(file: Path, expected_from: str, mask: bool) -> list[Case]:
    own = read_own_file(file, expected_from=expected_from, mask=mask)
    if own.unused_columns:
        terminal.note(f"These columns are not used: {', '.join(own.unused_columns)}.")
    if own.repeats:
        terminal.note(f"Left out {figures.plural(own.repeats, 'repeated row')}.")
    if own.unmasked:
        terminal.note(
            f"In {figures.plural(own.unmasked, 'row')}, an email address or phone number stays "
            "unmasked: answers are searched for it, and the input does not have it."
        )
    return own.cases


def _present(values: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    found = {name: values.get(name) for name in names}
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in found.items()
        if value not in (None, (), [])
    }


def _allow_only(given: Iterable[str], source: str, *allowed: str) -> None:
    for name in given:
        if name not in allowed and _flag(name) != source:
            raise click.UsageError(f"{_flag(name)} does not go with {source}.")


def _flag(name: str) -> str:
    return next(each.opts[-1] for each in create.params if each.name == name)
