"""Binds the ports before any child starts, so that a busy one is a single clear error."""

import errno
import socket
import sys
import time

from modeltap.errors import ModeltapError

_BACKLOG = 4096
# The children of a server that was just killed take a moment to let go.
_PATIENCE_SECONDS = 1.5


def listen(host: str, port: int, option: str, count: int = 1) -> list[socket.socket]:
    """A socket for each of `count` processes. They outlive a worker, so no call is refused."""
    first = _bind_patiently(host, port, option)
    if count == 1 or sys.platform != "linux":
        return [first] * count
    # Linux spreads connections evenly over sockets that share a port. Sharing from the start
    # would have hidden another modeltap on it.
    port = first.getsockname()[1]
    first.close()
    return [_bind(host, port, shared=True) for _ in range(count)]


def _bind_patiently(host: str, port: int, option: str) -> socket.socket:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return _bind(host, port, shared=False)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                reason = str(error.strerror).partition(" (while")[0]
                raise ModeltapError(f"Cannot listen on {host} port {port}: {reason}.") from None
            if time.monotonic() > deadline:
                raise ModeltapError(
                    f"Port {port} is already in use: stop what holds it, or choose another "
                    f"with {option}."
                ) from None
        time.sleep(0.05)


def _bind(host: str, port: int, *, shared: bool) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=_BACKLOG, reuse_port=shared)
