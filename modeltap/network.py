"""Addresses and ports."""

import ipaddress

PROXY_PORT = 4100
CONSOLE_PORT = 4101
DEFAULT_URL = f"http://127.0.0.1:{CONSOLE_PORT}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def local_url(host: str, port: int) -> str:
    """How this machine reaches a server that is bound to `host`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
