"""`modeltap sql`."""

import re
import sys
from itertools import count

import click

from modeltap.client import Client
from modeltap.errors import ModeltapError
from modeltap.messages import text_or_json
from modeltap_cli import terminal
from modeltap_cli.options import client_option, json_option

_NUMERIC = re.compile(r"(?:\w+\()*(?:U?Int|Float|Decimal)\d*\b")
_LONGEST_ID = 48  # columns up to this wide are never cut


@click.command()
@click.argument("query")
@json_option
@client_option
def sql(client: Client, query: str, as_json: bool) -> None:
    """Run one read-only ClickHouse query. A QUERY of - is read from standard input.

    --json prints a list with an object for each row. A second column named x becomes x_2.

    \b
      modeltap sql "SHOW TABLES"
      modeltap sql "SELECT app, sum(cost_usd) FROM calls GROUP BY app"
      modeltap sql - --json < report.sql
    """
    try:
        query = sys.stdin.buffer.read().decode("utf-8-sig") if query == "-" else query
        query.encode()
    except UnicodeError:
        raise ModeltapError("The query is not UTF-8 text.") from None
    answer = client.post("/api/sql", {"query": query})
    if as_json:
        names = _distinct([column["name"] for column in answer["columns"]])
        terminal.echo_json([dict(zip(names, row, strict=True)) for row in answer["rows"]])
        return
    rows = [
        ["NULL" if value is None else text_or_json(value) for value in row]
        for row in answer["rows"]
    ]
    columns = [
        terminal.Column(
            column["name"],
            right=bool(_NUMERIC.match(column["type"])) and not column["type"].startswith("Array"),
            shrinks=any(len(row[n]) > _LONGEST_ID for row in rows),
        )
        for n, column in enumerate(answer["columns"])
    ]
    if rows:
        terminal.echo_table(columns, rows)
    else:
        terminal.note("No rows.")


def _distinct(names: list[str]) -> list[str]:
    keys: list[str] = []
    for name in names:
        numbered = (key for n in count(2) if (key := f"{name}_{n}") not in names + keys)
        keys.append(next(numbered) if name in keys else name)
    return keys
