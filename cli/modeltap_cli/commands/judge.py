"""`modeltap judge`: what the judge has found, its rules, and whether to trust it."""

import functools
import sys
from pathlib import Path
from typing import Any

import click

from modeltap import figures
from modeltap.client import Client, segment
from modeltap.config import Config, load_config
from modeltap.config.judge import AppJudgeConfig
from modeltap.errors import ModeltapError
from modeltap_cli import terminal
from modeltap_cli.options import Decorator, client_option, config_option, json_option
from modeltap_cli.showing.calibration import TONES, report_lines
from modeltap_cli.terminal import Column
from modeltap_evals.judge import Criteria, Judge, calibration, labels
from modeltap_evals.judge import rules as rulebook
from modeltap_evals.judge.destination import Destination
from modeltap_evals.judge.metering import Meter, deliver
from modeltap_evals.judge.worker import Worker

_STOP_SECONDS = 30
_app_option: Decorator = click.option(
    "--app", help="The application. Default: the one that has a judge, if there is just one."
)
_version_option: Decorator = click.option(
    "--prompt-version", metavar="ID", help="Whose drawn rules. Default: the newest version's."
)


@click.group()
def judge() -> None:
    """Calibrate the judge, and see its rules and spending.

    \b
      modeltap judge status
      modeltap judge calibrate labels.csv --app support
    """


@judge.command()
@json_option
@client_option
def status(client: Client, as_json: bool) -> None:
    """Show today's spending, and the scores of the last 24 hours."""
    found = client.get("/api/judge")
    if as_json:
        return terminal.echo_json(found)
    if found["model"] is None:
        return terminal.note("The collector has no judge: give modeltap.toml a [judge] table.")
    today = found["today"]
    used = f"{figures.cost(today['usd'])} of {figures.cost(found['budget_usd'])}"
    if today["unpriced_tokens"]:
        tokens = f"{today['unpriced_tokens']:,} of {found['budget_tokens']:,} unpriced tokens"
        used = f"{used} and {tokens}" if today["usd"] else tokens
    terminal.echo([f"The judge is {terminal.one_line(found['model'])}. Used today: {used}.", ""])
    if not found["scores"]:
        return terminal.echo(
            "It has scored nothing in the last 24 hours. It needs its key where the collector "
            "runs, and an app's judge table: the collector says at its start whether it is on."
        )
    counts = [Column(title, right=True) for title in ("MEAN", "SCORED", "UNSCORED")]
    return terminal.echo_table(
        ["APP", "SCORE", *counts, "JUDGE", Column("MOSTLY UNSCORED BECAUSE", shrinks=True)],
        [
            (
                score["app"],
                score["name"],
                figures.UNKNOWN if score["mean"] is None else f"{score['mean']:.3g}",
                figures.count(score["scored"]),
                figures.count(score["unscored"]),
                (score["calibration"], TONES[score["calibration"]]),
                score["usual_reason"],
            )
            for score in found["scores"]
        ],
    )


@judge.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@_app_option
@_version_option
@click.option(
    "--marks",
    type=click.IntRange(1, labels.MAX_LABELS),
    default=200,
    show_default=True,
    help="Without FILE: how many of the newest marks to use.",
)
@click.option("--offline", is_flag=True, help="Use no collector: no budget, and nothing is saved.")
@config_option
@json_option
@client_option
def calibrate(
    client: Client,
    file: Path | None,
    app: str | None,
    prompt_version: str | None,
    marks: int,
    offline: bool,
    config: Path | None,
    as_json: bool,
) -> None:
    """Compare the judge with people's labels. Run it again later to see whether it has drifted.

    FILE is CSV or JSONL with the columns input, reply and label (pass or fail). Without it, the
    marks made in the pages are the labels.

    \b
      modeltap judge calibrate labels.csv --app support
      modeltap judge calibrate --app support
    """
    if offline and file is None:
        raise ModeltapError("Marks are kept by the collector, so --offline needs a FILE.")
    settings = load_config(config)
    app, model = _chosen(app, settings), Judge.from_config(settings)
    own = settings.app(app).judge or AppJudgeConfig()
    earlier = [] if offline else client.get("/api/judge/calibrations", {"app": app})["calibrations"]
    if file:
        labelled = labels.read_labels(file, None if offline else client)
    else:
        labelled = labels.read_marks(client, app, marks)

    @functools.cache
    def criteria(version: str | None) -> Criteria:
        if own.rules is not None or offline:
            return Criteria.of(own)
        drawn = rulebook.drawn_rules(client, app, version)
        if not drawn:
            terminal.note("No rules are drawn for this prompt yet: see `modeltap judge rules`.")
        return Criteria.of(own, drawn)

    if not offline:
        model = Meter(settings, client).around(model, app, "calibration")
    terminal.note(f"Sending {len(labelled.examples):,} labelled replies to {_place(settings)}.")
    report = calibration.calibrate(
        model, lambda reply: criteria(reply.prompt_version or prompt_version), labelled, _progress
    )
    report.recheck = calibration.recheck(report, earlier)
    if not offline:
        kept = {name: getattr(report, name) for name in ("model", "status", "series", "agreed")}
        share = report.agreement and report.agreement.value
        deliver(client, "/api/judge/calibrations", kept | {"app": app, "agreement": share})
    if as_json:
        terminal.echo_json(report)
    else:
        terminal.echo(report_lines(report))


@judge.command()
@_app_option
@_version_option
@click.option(
    "--set",
    "edited",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Replace the rules with those in this file.",
)
@click.option("--draw", is_flag=True, help="Have the judge draw them from the prompt now.")
@config_option
@json_option
@client_option
def rules(
    client: Client,
    app: str | None,
    prompt_version: str | None,
    edited: Path | None,
    draw: bool,
    config: Path | None,
    as_json: bool,
) -> None:
    """Print, or replace, the rules that were drawn from an app's system prompt.

    \b
      modeltap judge rules --app support > rules.toml
      modeltap judge rules --app support --set rules.toml
    """
    settings = load_config(config)
    app = _chosen(app, settings)
    own = settings.app(app).judge or AppJudgeConfig()
    if own.rules is not None:
        if edited or draw:
            raise ModeltapError(f"The rules of {app} are in modeltap.toml: edit them there.")
        return _show_rules(Criteria.of(own), None, "set in modeltap.toml", as_json)
    version = rulebook.find_rules(client, app, prompt_version)["prompt_version"]
    if version is None:
        which = "such prompt version" if prompt_version else "recorded system prompt yet"
        raise ModeltapError(f"The app {app} has no {which}.")
    if edited:
        rulebook.save_rules(client, app, version, rulebook.read_rules(edited), "edited")
    elif draw:
        _draw(client, settings, app, version)
    stored = rulebook.find_rules(client, app, version)["current"]
    if stored is None or stored["source"] == "failed":
        raise ModeltapError(
            f"Prompt version {version} has no rules yet: add --draw, or --set FILE."
        )
    drawn = rulebook.drawn_rules(client, app, version)
    return _show_rules(Criteria(drawn), version, stored["source"], as_json)


@judge.command()
@_app_option
@click.option("--since", metavar="TIME", required=True, help="A time, or an age such as 7d.")
@config_option
@json_option
@client_option
def backfill(
    client: Client, app: str | None, since: str, config: Path | None, as_json: bool
) -> None:
    """Judge the sample of older traffic, which gives drift alerts a baseline at once.

    \b
      modeltap judge backfill --app support --since 7d
    """
    settings = load_config(config)
    app = _chosen(app, settings)
    if not settings.app(app).live_judge:
        raise ModeltapError(f"The judge is off for {app}: give modeltap.toml [apps.{app}.judge].")
    worker = Worker(Judge.from_config(settings, retries=0), settings, client)
    terminal.note(f"Sending sampled conversations of {app} to {_place(settings)}.")
    try:
        worker.catch_up(app, since)
    finally:
        worker.stop(_STOP_SECONDS)
    if as_json:
        terminal.echo_json({"results": dict(worker.results), "stopped_by": worker.trouble})
    elif worker.results or not worker.trouble:
        counts = [f"{count:,} {result}" for result, count in worker.results.most_common()]
        terminal.echo(f"Replies: {', '.join(counts) or 'none were waiting'}.")
    if worker.trouble:
        raise ModeltapError(worker.trouble)


def _chosen(app: str | None, config: Config) -> str:
    judged = [name for name, settings in config.apps.items() if settings.judge]
    if app is None and len(judged) > 1:
        raise ModeltapError(f"Name the app with --app: {', '.join(judged)}.")
    return app or (judged[0] if judged else "default")


def _place(config: Config) -> str:
    return Destination.of(config).base_url


def _progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r{done} of {total}" if done < total else "\r\x1b[K", nl=False, err=True)


def _draw(client: Client, config: Config, app: str, version: str) -> None:
    prompt = client.get(f"/api/apps/{segment(app)}/prompts/{segment(version)}")["text"]
    if not prompt:
        raise ModeltapError("The text of this prompt version is not kept.")
    model = Meter(config, client).around(Judge.from_config(config), app, "rules")
    terminal.note(f"Sending the system prompt of {app} to {_place(config)}.")
    rulebook.save_rules(client, app, version, rulebook.draw(model, prompt), "drawn")


def _show_rules(criteria: Criteria, version: str | None, source: str, as_json: bool) -> None:
    if as_json:
        listed: list[dict[str, Any]] = [rule.model_dump() for rule in criteria.rules]
        return terminal.echo_json({"prompt_version": version, "source": source, "rules": listed})
    origin = f"Prompt version {version}: {source}" if version else f"Rules {source}"
    lines = [f"# {terminal.one_line(origin)}", *rulebook.as_toml(criteria.rules)]
    return terminal.echo([terminal.inert(line) for line in lines])
