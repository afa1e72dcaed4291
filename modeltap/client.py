"""A client of the collector's JSON API."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec
import urllib3

from modeltap.errors import ModeltapError
from modeltap.network import DEFAULT_URL

_CONNECT_SECONDS = 5
_LINK = re.compile(r"(?:https?://|[\w.-]+:\d+)[^?#]*?/(?:trace|alert)/([^?#]+)")


class CollectorError(ModeltapError):
    """`status` is None where the collector could not be reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def segment(name: str) -> str:
    """An id or an app's name, as one segment of a route's path."""
    return quote(name, safe="", errors="replace")


def id_in(typed: str) -> str:
    """The id that was typed, or the one in a link to a trace's or an alert's page."""
    link = _LINK.match(typed.strip())
    return unquote(link[1].rstrip("/")) if link else typed.strip()


class Client:
    """Safe to share between threads. It defaults to MODELTAP_URL and MODELTAP_TOKEN."""

    def __init__(
        self, url: str | None = None, token: str | None = None, timeout: float = 300
    ) -> None:
        url = (url or os.environ.get("MODELTAP_URL") or DEFAULT_URL).strip().rstrip("/")
        self.url = url if "://" in url else f"http://{url}"
        # A secret that was saved to a file often ends with a newline.
        self._token = token = (token or os.environ.get("MODELTAP_TOKEN", "")).strip()
        self._is_token_sendable = token.isascii() and token.isprintable()
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        patience = urllib3.Timeout(connect=min(timeout, _CONNECT_SECONDS), read=timeout)
        self._pool = urllib3.PoolManager(retries=False, timeout=patience, maxsize=8)

    def with_timeout(self, seconds: float) -> "Client":
        return Client(self.url, self._token, seconds)

    def get(self, path: str, parameters: Mapping[str, Any] | None = None) -> Any:
        """Parameters that are None are left out."""
        given = {name: value for name, value in (parameters or {}).items() if value is not None}
        query = f"?{urlencode(given, errors='replace')}" if given else ""
        return self._decode(self.request("GET", path + query))

    def post(self, path: str, value: Any = None) -> Any:
        body = b"" if value is None else msgspec.json.encode(value)
        return self._decode(self.request("POST", path, body, "application/json"))

    def request(
        self, method: str, path: str, body: bytes | None = None, content_type: str | None = None
    ) -> bytes:
        if not self._is_token_sendable:
            raise CollectorError("The token has a character that is not plain ASCII text.", 401)
        headers = self._headers | ({"Content-Type": content_type} if content_type else {})
        try:
            reply = self._pool.request(method, self.url + path, body=body, headers=headers)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            is_slow = isinstance(error, urllib3.exceptions.ReadTimeoutError)
            raise CollectorError(
                f"The collector at {self.url} did not answer in time."
                if is_slow
                else f"No collector answers at {self.url}: start one with `modeltap serve`, "
                "or point --url or MODELTAP_URL at yours."
            ) from error
        if reply.status >= 300:
            raise CollectorError(self._complaint(reply.status, reply.data), reply.status)
        return reply.data

    def _decode(self, body: bytes) -> Any:
        try:
            return msgspec.json.decode(body)
        except msgspec.DecodeError:
            raise CollectorError(f"{self.url} does not answer as a collector does.") from None

    def _complaint(self, status: int, body: bytes) -> str:
        try:
            return msgspec.json.decode(body, type=dict[str, str])["error"]
        except (msgspec.DecodeError, KeyError):
            return f"{self.url} answered HTTP {status}, and not as a collector does."
