"""Connections to the configured upstreams, and to nothing else."""

import asyncio
import functools
import ssl
import urllib.request
from pathlib import Path
from typing import Any

import certifi
from aiohttp import ClientRequest, ClientTimeout, TCPConnector, encode_basic_auth
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from yarl import URL

from modeltap.config import Config
from modeltap.config.servers import UpstreamConfig
from modeltap.errors import ModeltapError
from modeltap.network import is_loopback

# Servers commonly close an idle connection after 5 s, and a call sent just then would be reset.
_KEEPALIVE_SECONDS = 4


class _ReplyHandler(ResponseHandler):
    """After broken chunking, aiohttp's own leaves the body's reader waiting for ever."""

    def set_exception(self, exc: Any, *cause: Any, **named: Any) -> None:
        super().set_exception(exc, *cause, **named)
        if isinstance(exc, HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(exc)


def connection_pool() -> TCPConnector:
    pool = TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS)
    handler: type[ResponseHandler] = _ReplyHandler
    pool._factory = functools.partial(handler, loop=asyncio.get_running_loop())
    return pool


def _tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Trusts the system's authorities (or SSL_CERT_FILE), else certifi's, and `ca_file`."""
    context = ssl.create_default_context()
    paths = ssl.get_default_verify_paths()
    if not (paths.cafile or paths.capath):
        context.load_verify_locations(certifi.where())
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError as error:
        reason = (
            "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        )
        raise ModeltapError(f"Cannot use ca_file {ca_file}: {reason}.") from error
    context.set_alpn_protocols(["http/1.1"])
    return context


class Upstream:
    """Requests are written straight to a pooled connection.

    aiohttp's ClientSession would add and fold headers, requote the path, and double the CPU.
    """

    def __init__(
        self, name: str, config: UpstreamConfig, tls: ssl.SSLContext, connect_seconds: float
    ) -> None:
        self.name = name
        self.url = config.url
        self.timeout = ClientTimeout(connect=connect_seconds)
        url = URL(config.url)
        self.address = url.host_port_subcomponent or ""
        self.base_path = url.raw_path.rstrip("/").encode()
        self.own_headers = f"Host: {self.address}\r\n".encode()
        proxy, login = _outbound_proxy(url)
        if proxy and url.scheme == "http":
            # Plain HTTP is not tunnelled: each request names its destination to the proxy.
            self.base_path = str(url.origin()).encode() + self.base_path
            if login:
                self.own_headers += f"Proxy-Authorization: {login}\r\n".encode()
        self._destination = (url, tls, proxy, {"Proxy-Authorization": login} if login else None)
        self._request: ClientRequest | None = None

    def connection_request(self) -> ClientRequest:
        """Tells the pool where to connect. It is never sent."""
        if self._request is None:
            url, tls, proxy, proxy_headers = self._destination
            self._request = ClientRequest(
                "GET",
                url,
                loop=asyncio.get_running_loop(),
                ssl=tls,
                proxy=proxy,
                proxy_headers=proxy_headers,
            )
        return self._request


def configured_upstreams(config: Config) -> dict[str, Upstream]:
    context = functools.cache(_tls_context)
    seconds = config.proxy.connect_timeout_seconds
    return {
        name: Upstream(name, upstream, context(upstream.ca_file), seconds)
        for name, upstream in config.upstreams.items()
    }


def _outbound_proxy(url: URL) -> tuple[URL | None, str | None]:
    """What HTTPS_PROXY, HTTP_PROXY and NO_PROXY say of `url`, with the proxy's login apart."""
    proxies = urllib.request.getproxies_environment()
    address = proxies.get(url.scheme)
    is_local = url.scheme == "http" and is_loopback(url.host or "")
    if not address or is_local or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None, None
    proxy = URL(address if "://" in address else f"http://{address}")
    login = encode_basic_auth(proxy.user, proxy.password or "") if proxy.user else None
    return proxy.with_user(None), login
