"""How a command reaches its collector, and with which token."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from modeltap.client import Client
from modeltap.config_file import find_config, read_config
from modeltap.errors import ModeltapError
from modeltap.network import is_loopback


def connect(url: str | None, config: Path | None) -> Client:
    """With MODELTAP_TOKEN, else with the `token` in the settings."""
    has_variable = os.environ.get("MODELTAP_TOKEN", "").strip()
    return Client(url, None if has_variable else _token_for(Client(url).url, _settings(config)))


def _settings(path: Path | None) -> dict[str, Any]:
    """Not by `load_config`, which is slow to import and stops at a mistake in any table."""
    try:
        return read_config(found) if (found := find_config(path)) else {}
    except ModeltapError:
        return {}


def _token_for(url: str, settings: dict[str, Any]) -> str | None:
    """It is an admin's secret, so it does not follow --url to somebody else's collector."""
    is_own = url in (Client().url, str(settings.get("public_url")).rstrip("/"))
    with suppress(ValueError):
        is_own = is_own or is_loopback(urlsplit(url).hostname or "")
    token = settings.get("token")
    return token if is_own and isinstance(token, str) else None
