"""Settings of the upstreams, the proxy and the store."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveInt

from modeltap.config.section import ConfigPath, Positive, Section

BUILT_IN_UPSTREAMS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
LEASE_SECONDS = 15.0
PROXY_PATHS = ("app", "healthz", "metrics")


def _http_url(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        # Python's own message would quote what it took for the port: part of a password.
        raise ValueError("the host or port is not valid; percent-encode any password") from None
    if parts.scheme not in ("http", "https") or not parts.hostname or port == 0:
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
    if name in PROXY_PATHS:
        raise ValueError(f"the proxy uses /{name} itself, so choose another name")
    return name


HttpUrl = Annotated[str, AfterValidator(_http_url)]
BaseUrl = Annotated[HttpUrl, AfterValidator(_without_login)]
UpstreamName = Annotated[str, AfterValidator(_upstream_name)]


class UpstreamConfig(Section):
    url: BaseUrl
    ca_file: ConfigPath | None = None  # trusted besides the system's authorities


class TlsConfig(Section):
    """Makes the proxy's port HTTPS. boto3 sends a Bedrock API key over nothing else."""

    cert_file: ConfigPath
    key_file: ConfigPath | None = None  # None: it is in cert_file


class ProxyConfig(Section):
    tls: TlsConfig | None = None
    connect_timeout_seconds: Positive = 30
    idle_timeout_seconds: Positive = 3900  # a provider may think in silence for an hour
    drain_seconds: float = Field(default=600, ge=0)
    spool_max_mb: Positive = 4096


class StoreConfig(Section):
    url: HttpUrl | None = None  # None: embedded, in the data directory
    max_memory_mb: PositiveInt = 4096  # embedded only
    cluster: str | None = Field(default=None, min_length=1)  # of the server's; replicates tables
    lease_seconds: float = Field(default=LEASE_SECONDS, ge=2, le=3600)
