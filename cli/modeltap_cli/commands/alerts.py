"""`modeltap alerts`: list, explain, accept and dismiss drift alerts, and backtest settings."""

from typing import Any

import click

from modeltap.client import Client, id_in, segment
from modeltap.figures import plural
from modeltap_cli.options import client_option, json_option, with_options
from modeltap_cli.showing.alerts import (
    COLUMNS,
    TONES,
    Alert,
    alert_row,
    explanation,
    minute,
    scope_of,
)
from modeltap_cli.terminal import (
    echo,
    echo_json,
    echo_table,
    note,
    one_line,
)

_common = with_options(json_option, client_option)
_list_options = with_options(
    click.option("--app", help="Only this application's."),
    click.option("--environment", help="Only this environment's."),
    click.option("--signal", help="Only this signal's, such as refusal or score:tone."),
    click.option("--state", type=click.Choice(list(TONES), case_sensitive=False)),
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
    else:
        _hand_down(context, context.invoked_subcommand)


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
        echo_table(COLUMNS[1:], [alert_row(alert)[1:] for alert in result["alerts"]])
    period = f"From {minute(result['since'])} to {minute(result['until'])} UTC"
    raised = (
        f"{plural(len(result['alerts']), 'alert')} in {plural(result['incidents'], 'incident')}"
    )
    echo(f"{period}: {raised}.")


def _hand_down(context: click.Context, subcommand: str) -> None:
    """An option may stand before a subcommand that has it too."""
    given = {name: value for name, value in context.params.items() if value not in (None, False)}
    taken = {option.name for option in alerts.commands[subcommand].params}
    for option in alerts.params:
        if option.name in given and option.name not in taken:
            raise click.UsageError(f"{option.opts[0]} does not go with {subcommand}.")
    context.default_map = {subcommand: given}


def _list(client: Client, check: bool, as_json: bool, **wanted: str | None) -> None:
    answer = client.post("/api/drift/check", wanted) if check else client.get("/api/alerts", wanted)
    if as_json:
        echo_json(answer)
        return
    if answer["alerts"]:
        echo_table(COLUMNS, map(alert_row, answer["alerts"]))
    else:
        note("No alerts.")
    scope = {"app": wanted["app"], "environment": wanted["environment"], "charts": False}
    for status in client.get("/api/drift", scope)["apps"]:
        if status["state"] == "learning":
            note(f"{scope_of(status)} is still learning: alerts start on its third day of traffic.")


def _decided(alert: Alert, effect: str, as_json: bool) -> None:
    if as_json:
        echo_json(alert)
    else:
        echo(
            one_line(f"{alert['state'].title()}: {alert['signal']} in {scope_of(alert)} {effect}.")
        )


def alert_path(alert_id: str) -> str:
    return f"/api/alerts/{segment(id_in(alert_id) or '-')}"
