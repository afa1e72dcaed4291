"""`modeltap tail`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from modeltap import figures
from modeltap.client import Client, CollectorError
from modeltap_cli import terminal
from modeltap_cli.arrivals import Arrivals
from modeltap_cli.options import client_option, filter_options
from modeltap_cli.showing import listing
from modeltap_cli.terminal import fit, one_line, paint

_POLL_SECONDS = 0.5


@click.command()
@filter_options
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0, 1000),
    default=10,
    show_default=True,
    help="How many earlier calls to start with.",
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object a line, with the reply.")
@client_option
def tail(client: Client, lines: int, as_json: bool, **wanted: Any) -> None:
    """Print each call as it is recorded, until Ctrl-C.

    \b
      modeltap tail
      modeltap tail --app support --outcome error
      modeltap tail -n 0 --json | jq .text
    """
    arrivals = Arrivals(client, wanted, "reply" if as_json else "none")
    with suppress(KeyboardInterrupt):
        earlier = arrivals.start(lines)
        terminal.note(f"Following {client.url}. Times are {time.strftime('%Z')}; Ctrl-C stops.")
        for call in _following(earlier, arrivals):
            if as_json:
                terminal.echo_json(call, indent=False)
            else:
                terminal.echo(_line(call))


def _following(earlier: list[listing.Call], arrivals: Arrivals) -> Iterator[listing.Call]:
    yield from earlier
    is_down = False
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            arrived = arrivals.poll()
        except CollectorError as error:
            if error.status is not None and error.status < 500:
                raise
            if not is_down:
                terminal.note(f"{error} Waiting; no call will be skipped.")
            is_down = True
            continue
        if is_down:
            terminal.note("The collector is back.")
        is_down = False
        yield from arrived


def _line(call: listing.Call) -> str:
    width = terminal.width()
    verdict, tone = listing.verdict(call)
    is_today = figures.moment(call["started_at"], "%F") == time.strftime("%F")
    moment = figures.moment(call["started_at"], "%T" if is_today else "%F %T")
    start = f"{moment}  {one_line(call['span_id'])}  "
    verdict = verdict.ljust(9)
    rest = (
        f"  {figures.duration(call['duration_seconds']):>6}  {listing.cost(call):>9}"
        f"  {one_line(listing.model(call))}  {one_line(call['app'])}  {listing.tokens(call)}"
        f"  {one_line(call['preview'])}"
    )
    if width is not None:
        rest = fit(rest, max(width - len(start) - len(verdict), 2))
    return start + paint(verdict, tone) + rest.rstrip()
