"""Settings of the upstreams, the proxy and the store."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from modeltap.config.section import Section

BUILT_IN_UPSTREAMS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
_PROXY_PATHS = ("app", "healthz", "metrics")


def _http_url(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL that starts with http:// or https://")
    if not re.fullmatch(r"[^\s?#]+", url):
        raise ValueError("the URL cannot have a query, a fragment or spaces")
    return url.rstrip("/")


def _without_login(url: str) -> str:
    if "@" in urlsplit(url).netloc:
        raise ValueError("the URL cannot hold a user name or password")
    return url


def _upstream_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
        raise ValueError("an upstream's name is made of letters, digits, '_', '.' and '-'")
    if name in _PROXY_PATHS:
        raise ValueError(f"the proxy uses /{name} itself, so choose another name")
    return name


HttpUrl = Annotated[str, AfterValidator(_http_url)]
BaseUrl = Annotated[HttpUrl, AfterValidator(_without_login)]
UpstreamName = Annotated[str, AfterValidator(_upstream_name)]


class UpstreamConfig(Section):
    url: BaseUrl
    ca_file: Path | None = None  # trusted besides the system's authorities


class ProxyConfig(Section):
    connect_timeout_seconds: PositiveFloat = 30
    idle_timeout_seconds: PositiveFloat = 3900  # a provider may think in silence for an hour
    drain_seconds: float = Field(default=600, ge=0)
    spool_max_mb: PositiveFloat = 4096


class StoreConfig(Section):
    url: HttpUrl | None = None  # None: embedded, in the data directory
    max_memory_mb: PositiveInt = 4096  # embedded only
