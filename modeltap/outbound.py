"""Whom a connection to an upstream trusts, and which HTTP proxy it goes through."""

import ssl
import urllib.request
from pathlib import Path

import certifi
from aiohttp import encode_basic_auth
from yarl import URL

from modeltap.errors import ModeltapError
from modeltap.network import is_loopback


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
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


def outbound_proxy(url: URL) -> tuple[URL | None, str | None]:
    """What HTTPS_PROXY, HTTP_PROXY and NO_PROXY say of `url`, with the proxy's login apart."""
    proxies = urllib.request.getproxies_environment()
    address = proxies.get(url.scheme)
    is_local = url.scheme == "http" and is_loopback(url.host or "")
    if not address or is_local or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None, None
    proxy = URL(address if "://" in address else f"http://{address}")
    login = encode_basic_auth(proxy.user, proxy.password or "") if proxy.user else None
    return proxy.with_user(None), login
