"""`modeltap retention`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from modeltap import figures
from modeltap.client import Client
from modeltap.pauses import pause_notice
from modeltap_cli import terminal
from modeltap_cli.options import client_option, json_option
from modeltap_cli.terminal import Column

Json = Mapping[str, Any]

_COLUMNS: Sequence[Column | str] = (
    Column("app", shrinks=True),
    *("keeps content", "keeps figures", Column("oldest", optional=True)),
    *(Column(title, right=True) for title in ("calls", "with content", "content due", "calls due")),
)
_LARGEST_TABLES = 4


@click.command()
@click.option(
    "--try",
    "trial",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Show what this modeltap.toml would delete. Nothing changes.",
)
@json_option
@client_option
def retention(client: Client, trial: Path | None, as_json: bool) -> None:
    """Show what each app has stored, how long it is kept, and what is due to be deleted.

    \b
      modeltap retention
      modeltap retention --try new.toml
    """
    kept = client.get("/api/retention")
    if trial:
        from modeltap.config import load_config  # slow to import

        config = load_config(trial)
        kept["defaults"] = config.defaults.retention.model_dump()
        kept["apps"] = {name: app.retention.model_dump() for name, app in config.apps.items()}
    days: defaultdict[str, list[Json]] = defaultdict(list, {app: [] for app in kept["apps"]})
    for day in kept.pop("days"):
        days[day["app"]].append(day)
    kept["apps"] = [
        _totals(app, kept["apps"].get(app, kept["defaults"]), days[app]) for app in sorted(days)
    ]
    if as_json:
        terminal.echo_json(kept)
    else:
        terminal.echo_table(_COLUMNS, map(_row, kept["apps"]))
        terminal.echo(_remarks(kept))


def _totals(app: str, period: Json, days: Sequence[Json]) -> Json:
    def older_than(age: int | None, count: str) -> int:
        cutoff = str(datetime.now(UTC).date() - timedelta(age)) if age else ""
        return sum(day[count] for day in days if day["day"] < cutoff)

    content_days = period["content_days"] or period["figures_days"]
    return {
        "app": app,
        "content_days": content_days,
        "figures_days": period["figures_days"],
        "oldest": days[0]["day"] if days else None,
        "calls": sum(day["calls"] for day in days),
        "with_content": sum(day["with_content"] for day in days),
        "content_due": older_than(content_days, "with_content"),
        "calls_due": older_than(period["figures_days"], "calls"),
    }


def _row(app: Json) -> list[str]:
    periods = (app["content_days"], app["figures_days"])
    counts = ("calls", "with_content", "content_due", "calls_due")
    return [
        app["app"],
        *(figures.plural(days, "day") if days else "forever" for days in periods),
        app["oldest"] or "no calls",
        *(figures.count(app[name]) for name in counts),
    ]


def _remarks(kept: Json) -> Iterator[str]:
    sizes = kept["table_bytes"]
    largest = [f"{name} {figures.size(sizes[name])}" for name in list(sizes)[:_LARGEST_TABLES]]
    yield ""
    yield f"The store takes {figures.size(sum(sizes.values()))}. Largest: {', '.join(largest)}."
    if reserve := kept["disk_reserve_bytes"]:
        yield f"It stops growing when its disk has {figures.size(reserve)} left."
    if kept["swept_at"]:
        yield f"Last swept {figures.moment(kept['swept_at'])}."
    for reason in kept["paused"]:
        yield terminal.paint(pause_notice(reason), "bad")
