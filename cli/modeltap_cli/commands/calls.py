"""`modeltap calls`."""

from datetime import UTC, datetime
from typing import Any

import click

from modeltap import figures
from modeltap.client import Client
from modeltap_cli import terminal
from modeltap_cli.options import client_option, filter_options, json_option
from modeltap_cli.showing import listing
from modeltap_cli.terminal import Column

_PAGE = 1000
_SORTS = click.Choice(("time", "cost", "latency", "input", "output"), case_sensitive=False)


@click.command()
@filter_options
@click.option("--since", metavar="WHEN", help="An age such as 30m, or a time (UTC unless it says).")
@click.option("--until", metavar="WHEN", help="As --since.")
@click.option("--tool", metavar="NAME", help="Calls that asked for this tool.")
@click.option("--tool-error", is_flag=True, default=None, help="Calls that report a tool's error.")
@click.option("--retry", is_flag=True, default=None, help="Retries only.")
@click.option("--sort", type=_SORTS, default="time", help="Highest first. Default: time.")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True)
@click.option("--cursor", metavar="NEXT", help="Continue from the `next` of an earlier --json.")
@json_option
@client_option
def calls(client: Client, limit: int, as_json: bool, **wanted: Any) -> None:
    """List calls, newest first.

    \b
      modeltap calls
      modeltap calls --app support --outcome truncated --since 2h
      modeltap calls -q "refund policy" --json
    """
    wanted["content"] = "full" if as_json else "none"
    page = client.get("/api/calls", wanted | {"limit": min(limit, _PAGE)})
    while page["next"] and (room := limit - len(page["calls"])) > 0:
        more = client.get(
            "/api/calls", wanted | {"limit": min(room, _PAGE), "cursor": page["next"]}
        )
        page["calls"] += more["calls"]
        page["next"] = more["next"]
    if as_json:
        terminal.echo_json(page)
    elif not page["calls"]:
        terminal.note("No call matches.")
    else:
        _echo_calls(page["calls"])
        if page["next"]:
            terminal.note(f"{len(page['calls']):,} of {page['total']:,}; --limit shows more.")


def _echo_calls(found: list[listing.Call]) -> None:
    now = datetime.now(UTC)
    days = {figures.moment(when, "%F") for when in (now, *(call["started_at"] for call in found))}
    clock = "%F %T" if terminal.width() is None else "%T" if len(days) == 1 else "%b %d %H:%M"
    columns = [
        Column(figures.moment(found[0]["started_at"], "TIME %Z")),
        Column("ID"),
        Column("MODEL", shrinks=True),
        Column("OUTCOME"),
        Column("TOOK", right=True),
        Column("COST", right=True, optional=True),
        Column("APP", shrinks=True, optional=True),
        Column("TOKENS", right=True, optional=True),
        Column("PROMPT", shrinks=True, optional=True),
    ]
    rows: list[list[terminal.Cell]] = [
        [
            figures.moment(call["started_at"], clock),
            call["span_id"],
            listing.model(call),
            listing.verdict(call),
            figures.duration(call["duration_seconds"]),
            listing.cost(call),
            call["app"],
            listing.tokens(call),
            (terminal.fit(terminal.one_line(call["preview"]), 80), "dim"),
        ]
        for call in found
    ]
    terminal.echo_table(columns, rows)
