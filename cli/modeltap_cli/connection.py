"""How a command reaches its collector, and with which token."""

import os
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from modeltap.client import Client
from modeltap.network import is_loopback


class Connection(Client):
    def __init__(self, url: str | None, token: str | None, **patience: float) -> None:
        super().__init__(url, token, **patience)
        self._token = token

    def with_timeout(self, seconds: float) -> Client:
        return Connection(self.url, self._token, timeout=seconds)


def connect(url: str | None, config: Path | None) -> Connection:
    """With MODELTAP_TOKEN, else with the `token` in the settings."""
    has_variable = os.environ.get("MODELTAP_TOKEN", "").strip()
    return Connection(url, None if has_variable else _token_for(Client(url).url, _settings(config)))


def _settings(path: Path | None) -> dict[str, Any]:
    """Not by `load_config`, which is slow to import and stops at a mistake in any table."""
    path = path or Path(os.environ.get("MODELTAP_CONFIG") or "modeltap.toml")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError):
        return {}


def _token_for(url: str, settings: dict[str, Any]) -> str | None:
    """It is an admin's secret, so it does not follow --url to somebody else's collector."""
    is_own = url in (Client().url, str(settings.get("public_url")).rstrip("/"))
    with suppress(ValueError):
        is_own = is_own or is_loopback(urlsplit(url).hostname or "")
    token = settings.get("token")
    return token if is_own and isinstance(token, str) else None
