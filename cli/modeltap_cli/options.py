"""The options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from modeltap.data_dir import default_data_dir
from modeltap.errors import ModeltapError
from modeltap.network import DEFAULT_URL
from modeltap_cli.connection import connect
from modeltap_cli.terminal import inert

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

json_option: Decorator = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
config_option: Decorator = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Settings. Default: MODELTAP_CONFIG, else ./modeltap.toml if there is one.",
)
data_dir_option: Decorator = click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    envvar="MODELTAP_DATA_DIR",
    callback=lambda ctx, option, given: (given or default_data_dir()).expanduser().absolute(),
    metavar="DIR",
    help="Where records are kept. Default: MODELTAP_DATA_DIR, else ~/.local/share/modeltap.",
)


def client_option(command: Command) -> Command:
    """Adds --url, and passes `client` in its place."""

    @click.option(
        "--url", metavar="URL", help=f"The collector. Default: MODELTAP_URL, else {DEFAULT_URL}."
    )
    @functools.wraps(command)
    def with_client(*arguments: Any, url: str | None, **options: Any) -> Any:
        try:
            return command(*arguments, client=connect(url, options.get("config")), **options)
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


# Each is named as its parameter of /api/calls, which checks the value.
filter_options = with_options(
    click.option("--app", metavar="NAME", help="Only this application."),
    click.option("--environment", metavar="NAME", help="Only this environment."),
    click.option("--release", metavar="NAME", help="Only this release."),
    click.option("--upstream", metavar="NAME", help="Only this upstream."),
    click.option("--model", metavar="NAME", help="The served or the requested model."),
    click.option(
        "--outcome",
        type=str.lower,
        metavar="WORD",
        help="complete, tool_call, truncated, refused, paused, error, cancelled, rejected or "
        "unknown.",
    ),
    click.option(
        "--model-check",
        type=str.lower,
        metavar="WORD",
        help="match, mismatch, unverified or fallback.",
    ),
    click.option("--refusal", type=str.lower, metavar="WORD", help="provider, text or any."),
    click.option("--user", metavar="ID", help="Only this end user."),
    click.option("--tag", metavar="TAG", help="Only calls with this tag."),
    click.option("-q", "--search", "q", metavar="WORDS", help="Words that the call introduced."),
)
