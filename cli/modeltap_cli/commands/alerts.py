"""`modeltap alerts`: list, explain, accept and dismiss drift alerts, and backtest settings."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

import click

from modeltap.client import Client
from modeltap.figures import plural
from modeltap_cli.options import client_option, json_option, with_options
from modeltap_cli.terminal import (
    Cell,
    Column,
    Tone,
    echo,
    echo_json,
    echo_table,
    inert,
    note,
    one_line,
    paint,
    table,
)

Alert = dict[str, Any]

_TONES: dict[str, Tone] = {"open": "bad", "dismissed": "warn", "accepted": "dim", "resolved": "dim"}
_DIFF_TONES: dict[str, Tone] = {"+": "good", "-": "bad", "@": "dim"}
_SHOWN_CONVERSATIONS = 5

_common = with_options(json_option, client_option)
_list_options = with_options(
    click.option("--app", help="Only this application's."),
    click.option("--environment", help="Only this environment's."),
    click.option("--signal", help="Only this signal's, such as refusal or score:tone."),
    click.option("--state", type=click.Choice(list(_TONES), case_sensitive=False)),
    click.option("--since", metavar="TIME", help="Leave out those that ended before, as in 7d."),
    click.option("--check", is_flag=True, help="Evaluate stored history first."),
    _common,
)


@click.group(invoke_without_command=True)
@_list_options
@click.pass_context
def alerts(context: click.Context, /, **options: Any) -> None:
    """List, explain, accept and dismiss drift alerts.

    \b
    Examples:
      modeltap alerts
      modeltap alerts explain 4be07c1d92af
      modeltap alerts accept 4be07c1d92af
      modeltap alerts backtest --app support --method sigma
    """
    if context.invoked_subcommand is None:
        _list(**options)
    else:  # --url and --json may stand before the subcommand too
        shared = {"url": options["client"].url, "as_json": options["as_json"]}
        context.default_map = {context.invoked_subcommand: shared}


@alerts.command("list")
@_list_options
def list_alerts(**options: Any) -> None:
    """List alerts: the open ones, then the newest."""
    _list(**options)


@alerts.command()
@click.argument("alert_id", metavar="ID")
@_common
def explain(client: Client, alert_id: str, as_json: bool) -> None:
    """Show an alert's causes, prompt diff and worst conversations."""
    detail = client.get(alert_path(alert_id))
    if as_json:
        echo_json(detail)
    else:
        echo(explanation(detail))


@alerts.command()
@click.argument("alert_id", metavar="ID")
@_common
def accept(client: Client, alert_id: str, as_json: bool) -> None:
    """Make an alert's new level the baseline."""
    _decided(client.post(f"{alert_path(alert_id)}/accept"), "has a new baseline", as_json)


@alerts.command()
@click.argument("alert_id", metavar="ID")
@_common
def dismiss(client: Client, alert_id: str, as_json: bool) -> None:
    """Silence an alert until its signal recovers or worsens."""
    alert = client.post(f"{alert_path(alert_id)}/dismiss")
    _decided(alert, "is silent until it recovers or worsens", as_json)


@alerts.command()
@click.option("--app", required=True)
@click.option("--since", metavar="TIME", help="Default: 30 days before --until.")
@click.option("--until", metavar="TIME", help="Default: now.")
@click.option("--method", type=click.Choice(["seasonal", "sigma"], case_sensitive=False))
@click.option("--false-alarms-per-month", type=float, help="For the seasonal method.")
@click.option("--threshold", type=float, help="For sigma: standard deviations.")
@click.option("--baseline-days", type=int, help="For sigma.")
@click.option("--window-hours", type=int, help="For sigma.")
@_common
def backtest(
    client: Client, app: str, since: str | None, until: str | None, as_json: bool, **tried: Any
) -> None:
    """Show what a setting would have raised. Nothing is stored or sent."""
    settings = {name: value for name, value in tried.items() if value is not None}
    request = {"app": app, "since": since, "until": until, "settings": settings}
    result = client.post("/api/drift/backtest", request)
    if as_json:
        echo_json(result)
        return
    if result["alerts"]:
        echo_table(_COLUMNS[1:], [_row(alert)[1:] for alert in result["alerts"]])
    period = f"From {_time(result['since'])} to {_time(result['until'])} UTC"
    raised = (
        f"{plural(len(result['alerts']), 'alert')} in {plural(result['incidents'], 'incident')}"
    )
    echo(f"{period}: {raised}.")


def _list(client: Client, check: bool, as_json: bool, **wanted: str | None) -> None:
    answer = client.post("/api/drift/check", wanted) if check else client.get("/api/alerts", wanted)
    if as_json:
        echo_json(answer)
        return
    if answer["alerts"]:
        echo_table(_COLUMNS, map(_row, answer["alerts"]))
    else:
        note("No alerts.")
    scope = {"app": wanted["app"], "environment": wanted["environment"], "charts": False}
    for status in client.get("/api/drift", scope)["apps"]:
        if status["state"] == "learning":
            note(f"{_scope(status)} is still learning: alerts start on its third day of traffic.")


_COLUMNS = (
    Column("ID"),
    Column("STATE"),
    Column("APP", shrinks=True),
    Column("SIGNAL", optional=True),
    Column("WHAT MOVED", shrinks=True),
)


def _row(alert: Alert) -> Sequence[Cell]:
    state = (alert["state"], _TONES[alert["state"]])
    return alert["id"], state, _scope(alert), alert["signal"], alert["summary"]


def explanation(detail: dict[str, Any]) -> Iterator[str]:
    alert = detail["alert"]
    title = one_line(f"{alert['signal']} in {_scope(alert)}")
    yield f"{paint(title, 'bold')}: {paint(alert['state'], _TONES[alert['state']])}"
    yield one_line(alert["summary"])
    yield one_line(alert["link"])
    if alert["causes"]:
        yield ""
        columns = (
            Column("SHARE", right=True),
            "CAUSE",
            Column("VALUE", shrinks=True),
            "FIRST SEEN",
        )
        yield from table(columns, map(_cause_row, alert["causes"]))
    if change := detail["prompt_diff"]:
        yield ""
        for line in inert(change["unified"]).splitlines():
            yield paint(line, _DIFF_TONES.get(line[:1]))
    if detail["conversations"]:
        yield ""
        worst = detail["conversations"][:_SHOWN_CONVERSATIONS]
        rows = [(call["span_id"], _time(call["started_at"]), call["text"]) for call in worst]
        yield from table(("WORST CALLS", "TIME (UTC)", Column("MESSAGE", shrinks=True)), rows)
    for position, other in enumerate(detail["incident"]):
        if not position:
            yield f"\n{paint('In the same incident', 'bold')}"
        yield f"{other['id']}  {one_line(other['summary'])}"


def _cause_row(cause: dict[str, Any]) -> Sequence[Cell]:
    seen = f"{_time(cause['first_seen'])} UTC" if cause["first_seen"] else ""
    return f"{cause['share']:.0%}", cause["dimension"], cause["value"], seen


def _decided(alert: Alert, effect: str, as_json: bool) -> None:
    if as_json:
        echo_json(alert)
    else:
        echo(one_line(f"{alert['state'].title()}: {alert['signal']} in {_scope(alert)} {effect}."))


def alert_path(alert_id: str) -> str:
    """An alert's link serves as its id."""
    name = alert_id.strip().rstrip("/").rpartition("/alert/")[2]
    return f"/api/alerts/{quote(name or '-', safe='', errors='replace')}"


def _scope(named: dict[str, Any]) -> str:
    environment = "" if named["environment"] == "default" else f" ({named['environment']})"
    return f"{named['app']}{environment}"


def _time(text: str) -> str:
    return f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M}"
