"""`modeltap run`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from modeltap.client import Client, CollectorError
from modeltap.config import load_config
from modeltap.config_file import find_config
from modeltap.errors import ModeltapError
from modeltap.proxy_report import ProxyReport
from modeltap_cli import proxies
from modeltap_cli.options import client_option, config_option, data_dir_option
from modeltap_cli.running import codex, process
from modeltap_cli.running.destinations import destinations
from modeltap_cli.running.leftovers import waiting_bytes
from modeltap_cli.running.private_proxy import private_proxy, shipping
from modeltap_cli.running.routing import Routing
from modeltap_cli.terminal import note


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--app", metavar="NAME", help="The application to record the calls under.")
@config_option
@data_dir_option
@client_option
def run(
    client: Client, command: Sequence[str], app: str | None, config: Path | None, data_dir: Path
) -> None:
    """Run a command with its base URLs pointed at the proxy.

    A base URL that is already set stays the upstream. Where no running proxy leads there, a
    private one serves the command, and keeps its records until the collector has them. The exit
    status is the command's.

    \b
      modeltap run -- python app.py
      modeltap run --app coding -- claude
      modeltap run --app coding -- codex
    """
    if not command[0]:
        raise ModeltapError("The command's name is empty.")
    settings = load_config(config)
    notes: list[str] = []
    wanted = list(destinations(os.environ, command, notes))
    if codex.is_codex(command):
        wanted.append(codex.codex_destination(command, os.environ))
    reports = _reports(client, notes)
    routing = Routing(reports or (), settings.upstreams, app, notes)
    for destination in wanted:
        routing.add(destination)

    if not routing.private:
        if reports is not None and waiting_bytes(data_dir, client.url):
            with shipping(data_dir, client):
                pass
        _say(routing.base_urls(), notes)
        process.become(*_pointed(command, routing.base_urls()))

    notes.append(f"A private proxy runs with {find_config(config) or 'the default settings'}.")
    settings = settings.model_copy(update={"upstreams": routing.private})
    with (
        shipping(data_dir, client) as folder,
        private_proxy(settings, folder, client.url) as (url, worker),
    ):
        _say(routing.base_urls(url), notes)
        pointed = _pointed(command, routing.base_urls(url))
        status = process.supervise(*pointed, each_second=worker.replace_if_dead)
    process.exit_as(status)


def _reports(client: Client, notes: list[str]) -> list[ProxyReport] | None:
    try:
        return proxies.reported(proxies.collector_status(client))
    except CollectorError as error:
        trouble = str(error) if error.status else f"No collector answers at {client.url}."
        notes.append(f"{trouble} Records are kept until it takes them.")
        return None


def _say(base_urls: Mapping[str, str], notes: Sequence[str]) -> None:
    through = " and ".join(dict.fromkeys(map(proxies.origin, base_urls.values())))
    for line in dict.fromkeys((f"Recording through {through}.", *notes)):
        note(f"modeltap: {line}")


def _pointed(
    command: Sequence[str], base_urls: Mapping[str, str]
) -> tuple[Sequence[str], dict[str, str]]:
    environment = dict(os.environ) | process.bypassing(os.environ, list(base_urls.values()))
    for setting, url in base_urls.items():
        if setting.isupper():
            environment[setting] = url
        else:
            command = codex.with_setting(command, setting, url)
    return command, environment
