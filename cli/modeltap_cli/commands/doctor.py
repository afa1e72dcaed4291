"""`modeltap doctor`."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from modeltap import figures
from modeltap.client import Client, CollectorError
from modeltap.config import Config, load_config
from modeltap.config.servers import UpstreamConfig
from modeltap.config_file import find_config
from modeltap.errors import ModeltapError
from modeltap.proxy_report import ProxyReport
from modeltap_cli import checkup, proxies, terminal
from modeltap_cli.checkup import Finding, Level
from modeltap_cli.options import client_option, config_option, data_dir_option, json_option
from modeltap_cli.running.leftovers import waiting_bytes
from modeltap_cli.showing.prose import hanging

_TONES: dict[Level, terminal.Tone | None] = {
    "ok": None,
    "note": None,
    "warn": "warn",
    "fault": "bad",
}
_CONNECT_SECONDS = 10


@click.command()
@click.option(
    "--upstreams",
    "contact",
    is_flag=True,
    help="Also connect to each upstream and check its certificate. No request is sent.",
)
@config_option
@data_dir_option
@json_option
@client_option
def doctor(
    client: Client, contact: bool, config: Path | None, data_dir: Path, as_json: bool
) -> None:
    """Check the settings, the collector, the proxies and the last hour's calls.

    The exit status is 1 if there is a fault; warnings leave it 0.

    \b
      modeltap doctor
      modeltap doctor --upstreams
    """
    findings = list(_findings(client, config, data_dir, contact))
    is_well = all(finding.level != "fault" for finding in findings)
    if as_json:
        terminal.echo_json({"ok": is_well, "checks": findings})
    else:
        for found in findings:
            label = f"{found.level:<6} {found.check:<10} "
            terminal.echo(hanging(label, found.text, _TONES[found.level]))
    sys.exit(0 if is_well else 1)


def _findings(
    client: Client, path: Path | None, data_dir: Path, contact: bool
) -> Iterator[Finding]:
    try:
        config = load_config(path)
        found = find_config(path)
        yield Finding(
            "config", "ok", f"{found} is valid." if found else "No file, and none needed."
        )
    except ModeltapError as error:
        config = Config()
        yield Finding("config", "fault", str(error))
    reports: list[ProxyReport] = []
    try:
        access = proxies.token_access(client)
        yield from checkup.token_findings(access)
        if {"write", "metrics"} & set(access["roles"]):
            status = proxies.collector_status(client)
            reports = proxies.reported(status)
            yield from checkup.collector_findings(client.url, status)
            yield from checkup.proxy_findings(reports)
            if status["store_up"] and "read" in access["roles"]:
                yield from checkup.traffic_findings(client)
                recorded = client.get("/api/facets")["values"]["app"] if config.apps else ()
                yield from checkup.app_findings(config.apps, recorded)
    except CollectorError as error:
        yield Finding("collector", "fault", str(error))
    if waiting := waiting_bytes(data_dir, client.url):
        text = f"{figures.size(waiting)} from `modeltap run` wait for the next serve or run."
        yield Finding("spool", "warn", text)
    yield from checkup.variable_findings(os.environ, reports)
    if contact:
        running = next((proxy.upstreams for proxy in reports if proxies.is_here(proxy)), {})
        yield from _upstream_findings(config, running)


def _upstream_findings(config: Config, running: Mapping[str, str]) -> list[Finding]:
    """Connects as the proxy does, to where this machine's running proxy leads if there is one."""
    import asyncio

    from aiohttp import BaseConnector, ClientError

    from modeltap_proxy.upstreams import Upstream, configured_upstreams, connection_pool

    async def connect(pool: BaseConnector, upstream: Upstream) -> Finding:
        subject = f"{upstream.name} at {upstream.url}"
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                (await pool.connect(upstream.connection_request(), [], upstream.timeout)).close()
        except (ClientError, OSError) as error:
            reason = str(getattr(error, "message", error)) or "no answer in time"
            return Finding("upstream", "fault", f"{subject}: {reason}")
        return Finding("upstream", "ok", f"{subject} takes connections.")

    async def connect_all(upstreams: Mapping[str, Upstream]) -> list[Finding]:
        async with connection_pool() as pool:
            return await asyncio.gather(*(connect(pool, each) for each in upstreams.values()))

    by_url = {upstream.url: upstream for upstream in config.upstreams.values()}
    if running:
        in_use = {name: by_url.get(url) or UpstreamConfig(url=url) for name, url in running.items()}
        config = config.model_copy(update={"upstreams": in_use})
    try:
        return asyncio.run(connect_all(configured_upstreams(config)))
    except ModeltapError as error:
        return [Finding("upstream", "fault", str(error))]
