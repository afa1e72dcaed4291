"""The checks of `modeltap doctor` that need no more than the collector's answers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from importlib.metadata import version
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from modeltap import figures
from modeltap.client import Client
from modeltap.network import PROXY_PORT, is_loopback
from modeltap.pauses import pause_notice
from modeltap.proxy_report import ProxyReport
from modeltap_cli import proxies
from modeltap_cli.base_urls import BASE_URLS
from modeltap_cli.running.destinations import OTHER_VARIABLES

Level = Literal["ok", "note", "warn", "fault"]

_DISK_FAULT_BYTES, _DISK_WARNING_BYTES = 200e6, 2e9
_KEPT_OLD_SETTINGS = "refused a change of settings, and keeps the old ones: its log says why."
_ALMOST_ALIKE = 0.8
_LAG_SECONDS = 120
# A spool keeps its open segments, of up to 32 MB a worker, after they are delivered.
_BACKLOG_BYTES = 256e6
_TROUBLE = (
    ("outcome", "error", "failed"),
    ("outcome", "truncated", "cut off"),
    ("outcome", "rejected", "rejected by modeltap"),
    ("model_check", "mismatch", "served by another model"),
    ("refusal", "any", "refused"),
)
_DEEDS = {
    "call": "call through the proxy",
    "write": "send records",
    "metrics": "scrape metrics",
    "read": "read calls",
    "review": "review them",
}


class Finding(Struct):
    check: str
    level: Level
    text: str


def token_findings(access: Mapping[str, Any]) -> Iterator[Finding]:
    """From the answer of /api/access. Nothing, where the collector asks for no token."""
    name, roles, apps = access["token"], access["roles"], access["apps"]
    if name is None and "admin" in roles:
        return
    who = f"The token {name}" if name else "With no known token, you"
    deeds = "do everything" if "admin" in roles else ", ".join(_DEEDS[role] for role in roles)
    where = f", for {', '.join(apps)} only" if apps else ""
    yield Finding("token", "ok", f"{who} may {deeds}{where}.")
    if "read" not in roles:
        yield Finding("token", "note", "It may not read, so some checks are left out.")


def collector_findings(url: str, status: Mapping[str, Any]) -> Iterator[Finding]:
    yield Finding("collector", "ok", f"Version {status['version']} at {url}.")
    if status["version"] != (own := version("modeltap")):
        yield Finding("collector", "warn", f"This command is version {own}.")
    if status["config_refused"]:
        yield Finding("config", "fault", f"The collector {_KEPT_OLD_SETTINGS}")
    if not status["store_up"]:
        yield Finding("store", "fault", str(status["store_error"]))
    else:
        where = f"Embedded in {status['data_dir']}" if status["embedded"] else "A ClickHouse server"
        yield Finding("store", "ok", f"{where}, {figures.size(status['store_bytes'])}.")
    for reason in status["paused"] or ():
        yield Finding("store", "fault", pause_notice(reason))
    if rejected := status["rejected_records"]:
        text = f"It could not store {figures.plural(rejected, 'record')}: its log says why."
        yield Finding("collector", "fault", text)
    free = status["disk_free_bytes"]
    level: Level = (
        "fault" if free < _DISK_FAULT_BYTES else "warn" if free < _DISK_WARNING_BYTES else "ok"
    )
    yield Finding("disk", level, f"{figures.size(free)} free for the collector.")
    if (lag := status["derive_lag_seconds"]) > _LAG_SECONDS:
        text = f"Tasks and metrics are {figures.duration(lag)} behind: see the collector's log."
        yield Finding("deriver", "fault", text)


def proxy_findings(reports: Sequence[ProxyReport]) -> Iterator[Finding]:
    if not reports:
        text = "None reports to this collector. `modeltap serve` or `modeltap proxy` starts one."
        yield Finding("proxy", "warn", text)
    for proxy in reports:
        is_here = proxies.is_here(proxy)
        name = proxy.url if is_here else f"{proxy.url} on {proxy.machine}"
        if is_here and not proxies.answers(proxy.url):
            yield Finding("proxy", "fault", f"{name} reported lately, but does not answer now.")
        else:
            yield Finding("proxy", "ok", f"{name}, to {', '.join(proxy.upstreams)}.")
        if proxy.config_refused:
            yield Finding("config", "fault", f"{name} {_KEPT_OLD_SETTINGS}")
        held = figures.size(proxy.spool_bytes)
        if proxy.dropped:
            lost = figures.plural(proxy.dropped, "record")
            text = f"{name} has dropped {lost}: check its log, its disk and proxy.spool_max_mb."
            yield Finding("spool", "fault", text)
        elif proxy.spool_bytes > _BACKLOG_BYTES:
            yield Finding("spool", "warn", f"{name} holds {held}, so delivery may be behind.")
        else:
            yield Finding("spool", "ok", f"{held} on disk, nothing dropped.")


def variable_findings(
    environment: Mapping[str, str], reports: Sequence[ProxyReport]
) -> Iterator[Finding]:
    names = [*(base.variable for base in BASE_URLS), *OTHER_VARIABLES]
    given = {name: url for name in names if (url := environment.get(name, "").strip())}
    if not given:
        text = "None is set in this shell. Export one, or use `modeltap run -- COMMAND`."
        yield Finding("base URL", "note", text)
    for name, url in given.items():
        try:
            level, text = _base_url(name, url, environment, reports)
        except ValueError:
            level, text = "fault", "is not a URL that starts with http:// or https://"
        yield Finding("base URL", level, f"{name} {text}.")


def _base_url(
    name: str, url: str, environment: Mapping[str, str], reports: Sequence[ProxyReport]
) -> tuple[Level, str]:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(name)
    # Only the origin is ever printed, because the rest can hold a key.
    origin = proxies.origin(url)
    proxy = next((each for each in reports if proxies.same_server(url, each.url)), None)
    if proxy is None:
        if is_loopback(parts.hostname) and parts.port == PROXY_PORT and not proxies.answers(url):
            return "fault", f"leads to {origin}, where no proxy answers: every call will fail"
        return "warn", f"leads to {origin}, which is not known as a proxy of this collector"
    upstream, slash, rest = proxies.without_app(parts.path)[1:].partition("/")
    if upstream not in proxy.upstreams:
        return "fault", f"names no upstream of the proxy: it has {', '.join(proxy.upstreams)}"
    forwarded = urlsplit(proxy.upstreams[upstream]).path + (slash + rest).rstrip("/")
    if name == "OPENAI_BASE_URL" and not forwarded:
        level: Level = "fault" if upstream == "openai" else "warn"
        return level, "lacks its /v1, which the OpenAI SDKs do not add"
    if name == "ANTHROPIC_BASE_URL" and forwarded.endswith("/v1"):
        return "fault", "ends with /v1, which the Anthropic SDKs add again"
    if _goes_outbound(parts.hostname, environment):
        return (
            "fault",
            f"would go through HTTP_PROXY, keys and all: add {parts.hostname} to NO_PROXY",
        )
    return "ok", f"leads through the proxy to {proxy.upstreams[upstream]}"


def _goes_outbound(host: str, environment: Mapping[str, str]) -> bool:
    given = {name.lower(): value for name, value in environment.items() if value}
    bypassed = given.get("no_proxy", "").replace(",", " ").split()
    return bool(given.keys() & {"http_proxy", "all_proxy"}) and not {host, "*"} & set(bypassed)


def app_findings(configured: Collection[str], recorded: Collection[str]) -> Iterator[Finding]:
    """Settings under a misspelt name leave the real app with the defaults, and so keep its text."""
    for stranger in sorted(set(recorded) - set(configured)):
        for name in configured:
            likeness = SequenceMatcher(None, name.lower(), stranger.lower()).ratio()
            if likeness == 1 or (likeness >= _ALMOST_ALIKE and name not in recorded):
                text = f"The calls of {stranger} fall under [defaults], not under [apps.{name}]."
                yield Finding("apps", "warn", text)


def traffic_findings(client: Client) -> Iterator[Finding]:
    def count(**wanted: str) -> int:
        recent = {"since": "1h", "side": False, "limit": 1, "content": "none"}
        return int(client.get("/api/calls", recent | wanted)["total"])

    total = count()
    yield Finding("traffic", "ok" if total else "note", f"{figures.plural(total, 'call')} in 1 h.")
    if not total:
        return
    for name, value, what in _TROUBLE:
        if found := count(**{name: value}):
            command = f"modeltap calls --since 1h --{name.replace('_', '-')} {value}"
            yield Finding("traffic", "warn", f"{found:,} {what}: {command}")
    for missing, text in (
        ("usage", "with no usage reported, so with no cost."),
        ("price", "of a model with no price: add [prices] to modeltap.toml."),
        ("reply", "with a reply that modeltap could not read."),
    ):
        if found := count(missing=missing):
            yield Finding("traffic", "warn", f"{found:,} {text}")
