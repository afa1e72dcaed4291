"""Chooses the proxy for each destination, so that calls end where they would have."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, urlsplit

from pydantic import ValidationError

from modeltap.config.servers import BUILT_IN_UPSTREAMS, PROXY_PATHS, UpstreamConfig
from modeltap.errors import ModeltapError, reason_of
from modeltap.network import is_loopback
from modeltap.proxy_report import ProxyReport
from modeltap_cli import proxies
from modeltap_cli.running.destinations import Destination

_LIKE_A_PROXY_PATH = re.compile(rf"/(?:app/|(?:{'|'.join(BUILT_IN_UPSTREAMS)})(?:/|$))")


class Routing:
    """A running proxy takes what it can. The rest needs a private one, with `private` upstreams."""

    def __init__(
        self,
        reports: Sequence[ProxyReport],
        configured: Mapping[str, UpstreamConfig],
        app: str | None,
        notes: list[str],
    ) -> None:
        self.private: dict[str, UpstreamConfig] = {}
        self._reports = [report for report in reports if proxies.is_here(report)]
        # SDKs cannot be told to send modeltap's token by a base URL alone.
        usable = (p for p in self._reports if not p.needs_token and proxies.answers(p.url))
        self.running = next(usable, None)
        self._configured = configured
        self._app = f"/app/{quote(app, safe='', errors='replace')}" if app else ""
        self._notes = notes
        self._paths: dict[str, tuple[str | None, str]] = {}  # no origin: the private proxy's

    def add(self, destination: Destination) -> None:
        url = _checked(destination)
        if not destination.is_default and self._is_proxied(url):
            path = urlsplit(url).path
            if self._app:
                path = self._app + proxies.without_app(path)
            self._paths[destination.setting] = proxies.origin(url), path
        elif self.running and (found := self._running_path(self.running, destination, url)):
            self._paths[destination.setting] = self.running.url, self._app + found
        else:
            self._paths[destination.setting] = (
                None,
                self._app + self._private_path(destination, url),
            )

    def base_urls(self, private_url: str = "") -> dict[str, str]:
        return {name: (proxy or private_url) + path for name, (proxy, path) in self._paths.items()}

    def _is_proxied(self, url: str) -> bool:
        """A second proxy in front of the first would record each call twice."""
        if any(proxies.same_server(url, report.url) for report in self._reports):
            return True
        parts = urlsplit(url)
        is_likely = is_loopback(parts.hostname or "") and _LIKE_A_PROXY_PATH.match(parts.path)
        return bool(is_likely) and proxies.answers(url)

    def _running_path(self, proxy: ProxyReport, destination: Destination, url: str) -> str | None:
        name = destination.upstream
        if destination.is_default and name in proxy.upstreams:
            if proxy.upstreams[name] != BUILT_IN_UPSTREAMS[name]:
                self._notes.append(
                    f"{name} calls go to {proxy.upstreams[name]}, as the proxy is configured."
                )
            return f"/{name}{urlsplit(url).path}"
        return _path_through(proxy.upstreams, name, url)

    def _private_path(self, destination: Destination, url: str) -> str:
        # A configured upstream lends its name and its CA, but never changes the destination.
        known = {**self._configured, **self.private}
        urls = {name: upstream.url for name, upstream in known.items()}
        if path := _path_through(urls, destination.upstream, url):
            name = path.split("/")[1]
            self.private[name] = known[name]
            return path
        name = destination.upstream
        while name in self.private or name in PROXY_PATHS:
            name += "-2"
        self.private[name] = UpstreamConfig(url=proxies.origin(url))
        self._notes.append(f"{destination.setting} stays the upstream: {self.private[name].url}.")
        return f"/{name}{urlsplit(url).path}"


def _path_through(upstreams: Mapping[str, str], preferred: str, url: str) -> str | None:
    for name in sorted(upstreams, key=lambda name: name != preferred):
        if f"{url}/".startswith(f"{upstreams[name]}/"):
            return f"/{name}{url.removeprefix(upstreams[name])}"
    return None


def _checked(destination: Destination) -> str:
    try:
        return UpstreamConfig(url=destination.url).url
    except ValidationError as error:
        reason = reason_of(error.errors()[0])
        raise ModeltapError(
            f"{destination.setting} cannot be kept as the upstream ({reason}): "
            "correct it or unset it, and run this again."
        ) from None
