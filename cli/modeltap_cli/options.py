"""The options that every command which asks the collector shares."""

import functools
from collections.abc import Callable
from typing import Any

import click

from modeltap.client import Client
from modeltap.errors import ModeltapError
from modeltap.network import DEFAULT_URL
from modeltap_cli.terminal import inert

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

json_option: Decorator = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def client_option(command: Command) -> Command:
    """Adds --url, and passes `client` in its place."""

    @click.option(
        "--url", metavar="URL", help=f"The collector. Default: MODELTAP_URL, else {DEFAULT_URL}."
    )
    @functools.wraps(command)
    def with_client(*arguments: Any, url: str | None, **options: Any) -> Any:
        try:
            return command(*arguments, client=Client(url), **options)
        except ModeltapError as error:
            # The collector's complaints can quote recorded text.
            raise ModeltapError(inert(str(error))) from None

    return with_client


def with_options(*options: Decorator) -> Decorator:
    """Several options as one decorator, listed in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
