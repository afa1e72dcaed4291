"""`modeltap tasks`."""

from collections.abc import Callable
from typing import Any

import click

from modeltap import figures
from modeltap.client import Client
from modeltap_cli.options import client_option, json_option
from modeltap_cli.terminal import Cell, Column, Tone, echo_json, echo_table, note

Row = dict[str, Any]

_STATES = ("open", "completed", "abandoned", "unlinked", "auxiliary")
_TONES: dict[str, Tone] = {"abandoned": "bad", "open": "warn"}
_TASK_COLUMNS = (
    Column("STARTED"),
    Column("TASK"),
    Column("APP", shrinks=True),
    Column("STATE"),
    Column("TOOK", right=True),
    Column("COST", right=True),
    Column("CALLS", right=True, optional=True),
    Column("TOOLS", right=True, optional=True),
    Column("TOOL ERRORS", right=True, optional=True),
    Column("RETRIES", right=True, optional=True),
    Column("ASKED", shrinks=True, optional=True),
)
_SUMMARY_COLUMNS = (
    Column("APP", shrinks=True),
    Column("COMPLETED", right=True),
    Column("ABANDONED", right=True),
    Column("TIME P50 / P95", right=True),
    Column("COST PER TASK", right=True),
    Column("TOKENS P50 / P95", right=True, optional=True),
    Column("CALLS P50 / P95", right=True, optional=True),
)


@click.command()
@click.option("--app", help="Only this application's.")
@click.option("--environment", help="Only this environment's.")
@click.option("--user", help="Only this user's.")
@click.option("--conversation", "conversation_id", metavar="ID", help="Only this conversation's.")
@click.option("--state", type=click.Choice(_STATES, case_sensitive=False))
@click.option("--tool-error", is_flag=True, default=None, help="Only where a tool failed.")
@click.option("--retry", is_flag=True, default=None, help="Only where a call was retried.")
@click.option("--since", metavar="TIME", help="An age such as 30m, or a date and time.")
@click.option("--until", metavar="TIME")
@click.option("--sort", type=click.Choice(("time", "cost", "duration"), case_sensitive=False))
@click.option("--limit", "-n", type=int, default=20, show_default=True)
@click.option("--summary", is_flag=True, help="Figures per completed task, by app.")
@json_option
@client_option
def tasks(
    client: Client, as_json: bool, summary: bool, sort: str | None, limit: int, **filters: Any
) -> None:
    """List tasks, each from a user's message to the final answer.

    \b
      modeltap tasks
      modeltap tasks --app support --sort cost --since 1d
      modeltap tasks --summary --since 7d
    """
    if summary:
        answer = client.get("/api/tasks/summary", filters)
    else:
        answer = client.get("/api/tasks", filters | {"sort": sort, "limit": limit})
    rows = answer["apps" if summary else "tasks"]
    if as_json:
        echo_json(answer)
    elif not rows:
        note("No task matches. A task appears a few seconds after its first call ends.")
    elif summary:
        echo_table(_SUMMARY_COLUMNS, map(_summary_row, rows))
    else:
        echo_table(_TASK_COLUMNS, map(_task_row, rows))
        note(f"{len(rows):,} of {answer['total']:,}. Open one with `modeltap show TASK`.")


def _task_row(task: Row) -> list[Cell]:
    return [
        figures.moment(task["started_at"], "%m-%d %H:%M:%S"),
        task["task_id"],
        task["app"],
        (task["state"], _TONES.get(task["state"])),
        figures.duration(task["duration_seconds"]),
        _cost(task["cost_usd"], task["known_cost_usd"]),
        figures.count(task["calls"]),
        figures.count(task["tool_calls"]),
        (figures.count(task["tool_errors"]), "bad" if task["tool_errors"] else None),
        (figures.count(task["retries"]), "warn" if task["retries"] else None),
        task["preview"],
    ]


def _summary_row(app: Row) -> list[Cell]:
    return [
        app["app"],
        figures.count(app["completed"]),
        figures.count(app["abandoned"]),
        _percentiles(app["duration_seconds"], figures.duration),
        _cost(app["cost_per_completed_task_usd"], app["known_cost_per_completed_task_usd"]),
        _percentiles(app["tokens"], figures.count),
        _percentiles(app["calls"], figures.count),
    ]


def _percentiles(values: Row, spell: Callable[[float | None], str]) -> str:
    if values["p50"] is None:
        return figures.UNKNOWN
    return f"{spell(values['p50'])} / {spell(values['p95'])}"


def _cost(whole: float | None, known: float | None) -> str:
    return f"over {figures.cost(known)}" if whole is None and known else figures.cost(whole)
