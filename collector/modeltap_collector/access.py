"""Who may talk to the collector. Any web page can make a browser call a loopback port."""

import ipaddress
from urllib.parse import urlsplit

from aiohttp import BasicAuth, web
from yarl import URL

from modeltap.config import Config
from modeltap.network import is_loopback
from modeltap.tokens import Tokens
from modeltap_collector.api import GRANT, VISIBLE_APPS, ApiError
from modeltap_collector.permissions import ANY_ROLE, Need, need_of


class Access:
    def __init__(self, config: Config, bound_host: str) -> None:
        self._tokens = Tokens(config)
        self._any_address = not is_loopback(bound_host)
        self._public_origin = config.public_url and str(URL(config.public_url).origin())
        names = (*config.allowed_hosts, bound_host, self._public_origin)
        self._hosts = {_host_name(name.strip().rpartition("://")[2]) for name in names if name}
        self._hosts.discard("")

    def check(self, request: web.Request) -> None:
        if request.path == "/healthz":
            return
        if not self._is_our_host(_host_name(request.host)):
            raise ApiError(403, "This Host is not allowed: add it to allowed_hosts.")
        origin = request.headers.get("Origin")
        if origin is not None and not self._is_our_origin(origin, request.host):
            raise ApiError(403, "Requests from other origins are refused.")
        self._authorize(request)

    def _authorize(self, request: web.Request) -> None:
        request[GRANT] = grant = self._tokens.grant(secret := _presented(request))
        need = _need(request)
        hint = "the one sent is wrong; see MODELTAP_TOKEN" if secret else "set MODELTAP_TOKEN"
        if refusal := grant.refusal(*need.roles, hint=hint):
            status, reason = refusal
            # Only a 401 makes a browser ask for another password.
            raise ApiError(
                401 if "text/html" in request.headers.get("Accept", "") else status, reason
            )
        if grant.apps is not None and need.limited == "refused":
            raise ApiError(403, f"{grant.app_refusal()} This route concerns every app.")
        if grant.apps is not None and need.limited == "rows":
            request[VISIBLE_APPS] = grant.apps

    def _is_our_host(self, name: str) -> bool:
        # DNS rebinding needs a name, so a bare address is safe wherever we listen on it.
        return name in self._hosts or is_loopback(name) or (self._any_address and _is_address(name))

    def _is_our_origin(self, origin: str, host: str) -> bool:
        host = host.lower()
        return origin.lower() in (f"http://{host}", f"https://{host}", self._public_origin)


def shows_records(request: web.Request) -> bool:
    """Whether it is for a route of those who read. The pages themselves hold no record."""
    return request.path.startswith("/api/") and _need(request).roles in (("read",), ("review",))


def _need(request: web.Request) -> Need:
    resource = request.match_info.route.resource
    # With no route, whoever is let in at all learns that from a 404.
    return need_of(request.method, resource.canonical) if resource else ANY_ROLE


def _host_name(host: str) -> str:
    if _is_address(host):
        return host
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _presented(request: web.Request) -> str:
    """The token as a bearer token, or as the password that a browser asks for."""
    header = request.headers.get("Authorization", "")
    scheme, _, token = header.partition(" ")
    if scheme.lower() == "basic":
        try:
            token = BasicAuth.decode(header, "utf-8").password
        except ValueError:
            token = ""
    return request.headers.get("x-modeltap-token", token)
