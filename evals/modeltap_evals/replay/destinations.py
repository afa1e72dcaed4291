"""Where a request may go, and with which key. A dataset can come from anyone."""

import re
import ssl
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote, urlsplit

from pydantic import ValidationError

from modeltap.config import Config
from modeltap.config.servers import UpstreamConfig
from modeltap.errors import ModeltapError, reason_of
from modeltap.models.providers import provider_of
from modeltap.network import is_loopback
from modeltap.outbound import tls_context
from modeltap.recording.exchange import REPLAY_HEADER
from modeltap_evals.case import RESENT_HEADERS, Endpoint
from modeltap_evals.credentials import may_have_usual_key, read_key, usual_variables
from modeltap_evals.replay.settings import Variant

AS_RECORDED = "recorded"
_REGION = r"[a-z]{2,12}(-[a-z]+)+-?\d{1,2}"
# Hosts that no customer of the provider can own. An Azure host is anybody's who registers it.
_OWN_HOST = re.compile(
    r"api\.(anthropic|openai|groq|deepseek)\.com|api\.(mistral|x|cerebras|fireworks|perplexity)\.ai"
    r"|api\.together\.(xyz|ai)|api\.cohere\.(com|ai)|openrouter\.ai"
    rf"|(generativelanguage|({_REGION}-)?aiplatform)\.googleapis\.com"
    rf"|bedrock-runtime\.(?!s3){_REGION}\.amazonaws\.com"
)
_KEY_HEADERS = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}


@dataclass(frozen=True)
class Destination:
    name: str
    url: str
    path: str
    headers: dict[str, str]
    tls: ssl.SSLContext | bool
    is_as_recorded: bool
    has_key: bool


class Destinations:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._found: dict[object, Destination] = {}
        self._trust = cache(tls_context)

    def find(self, endpoint: Endpoint, variant: Variant) -> Destination:
        """Raises ModeltapError for an upstream that nobody vouches for, or a missing key."""
        where = (endpoint.upstream, endpoint.upstream_url, endpoint.dialect, endpoint.path)
        key = (*where, *endpoint.headers.items(), variant.upstream, variant.key_variable)
        if key not in self._found:
            upstream = self._upstream(endpoint, variant.upstream)
            key_header = _key_header(endpoint, upstream.url, variant.key_variable)
            self._found[key] = Destination(
                endpoint.upstream,
                upstream.url,
                _path(endpoint, upstream.url),
                _headers(endpoint) | key_header,
                self._trust(upstream.ca_file) if upstream.url.startswith("https") else True,
                upstream.url == endpoint.upstream_url,
                bool(key_header),
            )
        return self._found[key]

    def _upstream(self, endpoint: Endpoint, chosen: str | None) -> UpstreamConfig:
        name, _, url = chosen.partition("=") if chosen else ("", "", "")
        if chosen and "://" in name:
            return self._at(chosen)
        if url and name == endpoint.upstream:
            return self._at(url)
        if url:
            raise ModeltapError(
                f"--upstream names {name}, but a case goes to {endpoint.upstream}; "
                "give the URL alone to send every case there."
            )
        if chosen and chosen != AS_RECORDED:
            return self._named(chosen)
        if not endpoint.upstream_url:
            return self._named(endpoint.upstream)
        recorded = self._at(endpoint.upstream_url)
        is_configured = recorded in self._config.upstreams.values()
        host = urlsplit(recorded.url).hostname or ""
        if not (is_configured or is_loopback(host) or _is_providers_own(recorded.url)):
            raise ModeltapError(
                f"The dataset would send requests and your key to {recorded.url}; if you trust "
                f"that, pass --upstream {recorded.url} or add it to modeltap.toml's upstreams."
            )
        return recorded

    def _named(self, name: str) -> UpstreamConfig:
        if name not in self._config.upstreams:
            known = ", ".join(self._config.upstreams)
            raise ModeltapError(f"No upstream is named {name}: give a URL, or one of {known}.")
        return self._config.upstreams[name]

    def _at(self, url: str) -> UpstreamConfig:
        try:
            given = UpstreamConfig(url=url)
        except ValidationError as error:
            reason = reason_of(error.errors()[0])
            raise ModeltapError(f"The upstream's URL is not valid: {reason}.") from None
        configured = self._config.upstreams.values()
        return next((each for each in configured if each.url == given.url), given)


def _is_providers_own(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" and _OWN_HOST.fullmatch(parts.netloc.lower()) is not None


def _path(endpoint: Endpoint, url: str) -> str:
    """One upstream's URL may end in the API's version, where another's leaves it to the path."""
    path = endpoint.path
    is_plain = re.fullmatch(r"/[!-\"$-\[\]-~]*", path) and ".." not in unquote(path).split("/")
    if not is_plain:
        raise ModeltapError(f"A case has the path {path!r}, which no model's API has.")
    if url.endswith("/v1") and url != endpoint.upstream_url:
        return re.sub(r"^.*?/v1(?=/)", "", path)
    if endpoint.upstream_url.endswith("/v1") and not urlsplit(url).path:
        return "/v1" + path
    return path


def _headers(endpoint: Endpoint) -> dict[str, str]:
    headers = {"content-type": "application/json", REPLAY_HEADER: "1"}
    if endpoint.dialect.startswith("anthropic."):
        headers["anthropic-version"] = "2023-06-01"
    for name in RESENT_HEADERS:
        if (value := endpoint.headers.get(name)) and value.isascii() and value.isprintable():
            headers[name] = value
    return headers


def _key_header(endpoint: Endpoint, url: str, key_variable: str | None) -> dict[str, str]:
    family = endpoint.dialect.partition(".")[0]
    maker = "gemini" if endpoint.upstream == "gemini" else family
    provider = provider_of(urlsplit(url).hostname or "", maker)
    usual = usual_variables(provider) if may_have_usual_key(url, provider) else ()
    is_needed = key_variable or _is_providers_own(url)
    key = read_key((key_variable,) if key_variable else usual, url if is_needed else None)
    if not key:
        return {}
    if family in _KEY_HEADERS and provider not in ("gcp.vertex_ai", "aws.bedrock"):
        return {_KEY_HEADERS[family]: key}
    return {"api-key": key} if provider.startswith("azure") else {"authorization": f"Bearer {key}"}
