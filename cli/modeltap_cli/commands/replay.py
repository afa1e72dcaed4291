"""`modeltap replay`: compare a new model, prompt or program with the old on a dataset."""

import dataclasses
import json
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import click

from modeltap.client import Client
from modeltap.config import load_config
from modeltap.errors import ModeltapError
from modeltap.tables import read_text
from modeltap_cli import terminal
from modeltap_cli.options import (
    Decorator,
    client_option,
    config_option,
    json_option,
    with_options,
)
from modeltap_cli.showing.replay import ProgressBar, plan_lines, summary_lines
from modeltap_evals.replay.entry_point import marked_as_replay
from modeltap_evals.replay.run import Replay
from modeltap_evals.replay.settings import DEFAULT_CAP_USD, Settings, Variant
from modeltap_evals.replay.summary import Summary

_FAILING = {"worse": ("worse", "mixed"), "changed": ("worse", "mixed", "better", "changed")}
_FAILED, _VOID, _INTERRUPTED = 1, 3, 130
_FILE = click.Path(path_type=Path, dir_okay=False)
_VARIANT_OPTIONS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "NAME", "help": "Another model."},
    "system": {"type": _FILE, "help": "Another system prompt; {{recorded}} in it is the old one."},
    "tools": {"type": _FILE, "help": "Other tools, in the provider's own JSON."},
    "set": {
        "metavar": "KEY=VALUE",
        "multiple": True,
        "help": "A parameter, as in temperature=0 or reasoning.effort=low; null removes it.",
    },
    "upstream": {"metavar": "NAME|URL", "help": "Send there, and not to the recorded upstream."},
    "api-key-env": {"metavar": "NAME", "help": "The key's variable, if not the provider's usual."},
    "entry": {"metavar": "FUNCTION|URL", "help": "Call your own code, as in bot.py:answer."},
}


def _variant_options() -> list[Decorator]:
    """The candidate's, and a twin of each for the baseline."""
    options = dict(_VARIANT_OPTIONS)
    for name, settings in _VARIANT_OPTIONS.items():
        options[f"baseline-{name}"] = settings | {"help": f"As --{name}, for the baseline."}
    return [click.option(f"--{name}", **settings) for name, settings in options.items()]


def _choice(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


@click.command()
@click.argument("dataset")
@with_options(*_variant_options())
@click.option("--turn", metavar="first|last|all|N", help="Where to take over. Default: all.")
@click.option("--repetitions", type=int, metavar="N", help="Of each turn. Default: 1.")
@click.option(
    "--against",
    type=_choice("rerun", "recording"),
    help="The baseline: the old requests sent again (default), or the recording with a control.",
)
@click.option(
    "--split",
    type=_choice("train", "validation", "test", "all"),
    help="Default: all but the test split.",
)
@click.option("--limit", type=int, metavar="N", help="Only the first N cases.")
@click.option("--app", help="Whose checks and judge rules apply. Default: each case's own.")
@click.option("--metric", "metrics", metavar="FUNCTION", multiple=True, help="A grader of yours.")
@click.option("--judge", is_flag=True, help="Have the judge grade each answer.")
@click.option("--pairwise", is_flag=True, help="Have the judge choose between old and new.")
@click.option("--target", metavar="TOOL", help="Count the turns to this tool or label.")
@click.option(
    "--confirmed-by",
    metavar="NAME[=LEAST]",
    multiple=True,
    help="Feedback which says that a recording was right. Default: resolved=1 and the like.",
)
@click.option(
    "--fail-on-any", metavar="METRIC", multiple=True, help="One failure makes the verdict worse."
)
@click.option(
    "--fail-if",
    type=_choice(*_FAILING),
    help="Exit with 1 if deterministic metrics say so, and with 3 if the run is void.",
)
@click.option(
    "--max-cost", "max_cost_usd", type=float, metavar="USD", help=f"Default: {DEFAULT_CAP_USD:g}."
)
@click.option(
    "--max-errors",
    "max_error_share",
    type=float,
    metavar="SHARE",
    help="More voids the run. Default: 0.1.",
)
@click.option("--concurrency", type=int, metavar="N", help="Calls at once. Default: 8.")
@click.option("--timeout", "timeout_seconds", type=float, metavar="SECONDS", help="Default: 300.")
@click.option("--retries", type=int, metavar="N", help="After a rate limit or outage. Default: 4.")
@click.option("--allow-mcp", is_flag=True, help="Let the provider run real tools over MCP.")
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    help="The run's directory; its finished calls are reused. Default: under modeltap-runs.",
)
@click.option("--dry-run", is_flag=True, help="Check and price the run, and call nothing.")
@config_option
@json_option
@client_option
def replay(
    client: Client,
    dataset: str,
    config: Path | None,
    as_json: bool,
    dry_run: bool,
    fail_if: str | None,
    **options: Any,
) -> None:
    """Say whether a change is better, worse or too close to call, on a dataset's conversations.

    \b
      modeltap replay invoices --model claude-haiku-4-5
      modeltap replay invoices --system new-prompt.txt --turn last --fail-if worse
      modeltap replay cases.jsonl --entry bot.py:new --baseline-entry bot.py:old

    The same command again goes on with a run that was interrupted.
    """
    candidate, baseline = _variant(options, ""), _variant(options, "baseline_")
    settings, has_entry = _settings(options), candidate.entry or baseline.entry
    # What the user's own code prints must not mix with the result.
    with marked_as_replay() if has_entry else nullcontext(), redirect_stdout(sys.stderr):
        prepared = Replay.prepare(
            dataset, candidate, baseline, settings, config=load_config(config), client=client
        )
        summary = None if dry_run else _run(prepared)
    if summary is None:
        _show_plan(prepared, as_json)
        return
    if as_json:
        terminal.echo_json(summary)
    else:
        terminal.echo(summary_lines(summary))
    if fail_if and summary.deterministic_verdict == "void":
        raise SystemExit(_VOID)
    if fail_if and summary.deterministic_verdict in _FAILING[fail_if]:
        raise SystemExit(_FAILED)


def _run(prepared: Replay) -> Summary:
    try:
        with ProgressBar() as bar:
            return prepared.run(bar)
    except KeyboardInterrupt:
        terminal.note("Interrupted. The same command goes on, and repeats no finished call.")
        raise SystemExit(_INTERRUPTED) from None


def _show_plan(prepared: Replay, as_json: bool) -> None:
    plan = prepared.plan
    if as_json:
        counts = {"cases": plan.cases, "turns": plan.scenes, "calls": plan.calls}
        terminal.echo_json(
            counts | {"estimate_usd": plan.estimate_usd, "warnings": prepared.warnings}
        )
    else:
        terminal.echo(map(terminal.inert, [*plan_lines(plan), *prepared.warnings]))


def _variant(options: dict[str, Any], prefix: str) -> Variant:
    system, tools = options[f"{prefix}system"], options[f"{prefix}tools"]
    return Variant(
        model=options[f"{prefix}model"],
        system=system and _read_system(system),
        tools=tools and _read_tools(tools),
        parameters=dict(map(_parameter, options[f"{prefix}set"])),
        upstream=options[f"{prefix}upstream"],
        key_variable=options[f"{prefix}api_key_env"],
        entry=options[f"{prefix}entry"],
    )


def _read_system(path: Path) -> str:
    text = read_text(path).rstrip("\n")
    if not text.strip():
        raise ModeltapError(f"{path} is empty.")
    return text


def _read_tools(path: Path) -> Any:
    try:
        tools = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ModeltapError(f"{path} is not JSON: {error}.") from None
    if not isinstance(tools, list | dict):
        raise ModeltapError(f"{path} must hold the request's tools, as the provider takes them.")
    return tools


def _parameter(given: str) -> tuple[str, Any]:
    name, equals, value = given.partition("=")
    if not (name.strip() and equals):
        raise ModeltapError(f"--set takes KEY=VALUE, as in temperature=0, and not {given}.")
    try:
        return name.strip(), json.loads(value)
    except (ValueError, RecursionError):
        return name.strip(), value


def _settings(options: dict[str, Any]) -> Settings:
    names = (field.name for field in dataclasses.fields(Settings))
    given = {name: options[name] for name in names if options[name] not in (None, ())}
    if "turn" in given:
        turn = given["turn"].strip().lower().replace("every", "all")
        given["turn"] = int(turn) if turn.isdecimal() else turn
    if "confirmed_by" in given:
        pairs = (each.partition("=") for each in given["confirmed_by"])
        try:
            given["confirmed_by"] = {name: float(least or 1) for name, _, least in pairs}
        except ValueError:
            raise ModeltapError("--confirmed-by takes NAME or NAME=NUMBER.") from None
    return Settings(**given)
