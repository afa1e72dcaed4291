"""`modeltap mcp`."""

import click

from modeltap.client import Client
from modeltap_cli.options import client_option


@click.command()
@client_option
def mcp(client: Client) -> None:
    """Serve the Model Context Protocol on standard input and output.

    A coding agent can then look up a trace, search calls and read an alert's causes. It can change
    nothing.

    \b
      claude mcp add modeltap -- modeltap mcp
    """
    from modeltap_cli.mcp_server import build_server

    build_server(client).run("stdio")
