"""The proxies that report to a collector, as seen from this machine."""

import re
import socket
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec
import urllib3

from modeltap.client import Client, CollectorError
from modeltap.proxy_report import ProxyReport

_PATIENCE_SECONDS = 10
_STATUS_KEYS = {"store_up", "proxies", "config_refused", "paused", "rejected_records"}


def collector_status(client: Client) -> Mapping[str, Any]:
    return _answer(client, "/api/status", _STATUS_KEYS)


def token_access(client: Client) -> Mapping[str, Any]:
    return _answer(client, "/api/access", {"token", "roles", "apps"})


def _answer(client: Client, path: str, keys: set[str]) -> Mapping[str, Any]:
    """A collector that hangs holds nobody up for long."""
    try:
        answer = client.with_timeout(_PATIENCE_SECONDS).get(path)
    except CollectorError as error:
        if error.status != 404:
            raise
        answer = None
    if not (isinstance(answer, dict) and keys <= answer.keys()):
        raise CollectorError(f"{client.url} does not answer as a collector of this release does.")
    return answer


def reported(status: Mapping[str, Any]) -> list[ProxyReport]:
    """From the answer of /api/status, with the one heard from last first."""
    return msgspec.convert(status["proxies"], list[ProxyReport])[::-1]


def is_here(proxy: ProxyReport) -> bool:
    return proxy.machine == socket.gethostname()


def answers(url: str) -> bool:
    """Whether a modeltap proxy listens at `url`'s host and port."""
    try:
        reply = urllib3.request(
            "GET", f"{origin(url)}/healthz", retries=False, timeout=_PATIENCE_SECONDS
        )
        return msgspec.json.decode(reply.data, type=dict[str, Any]).get("role") == "proxy"
    except (urllib3.exceptions.HTTPError, ValueError):
        return False


def origin(url: str) -> str:
    """A URL's scheme, host and port, without any login."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def same_server(url: str, other: str) -> bool:
    return server_name(url) == server_name(other)


def server_name(url: str) -> str:
    """One spelling of the server that `url` leads to."""
    return re.sub(r"//localhost(?=:|$)", "//127.0.0.1", origin(url).lower())


def without_app(path: str) -> str:
    return re.sub(r"^/app/[^/]+", "", path)
