"""How an upstream failed, in our own words: an exception's text can hold a key or a login."""

import os
import ssl

from aiohttp import ClientResponseError

from modeltap_proxy.upstreams import Upstream


class UpstreamFailure(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def unreachable(upstream: Upstream, error: Exception) -> UpstreamFailure:
    message = f"modeltap could not reach {upstream.name} ({upstream.address}): {_cause(error)}."
    status = 504 if isinstance(error, TimeoutError) else 502
    return UpstreamFailure(status, "upstream_unreachable", message)


def broke_off(error: Exception | None = None) -> UpstreamFailure:
    if isinstance(error, TimeoutError):
        message = "modeltap gave up: the upstream was silent for longer than idle_timeout_seconds."
        return UpstreamFailure(504, "upstream_timeout", message)
    message = "modeltap lost the upstream's connection before the reply was complete."
    return UpstreamFailure(502, "upstream_disconnected", message)


def _cause(error: Exception) -> str:
    inner = error.__cause__ or error
    if isinstance(inner, ssl.SSLCertVerificationError):
        return f"its TLS certificate is not trusted ({inner.verify_message.rstrip('.')})"
    if isinstance(inner, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, ClientResponseError):
        return f"the outbound proxy answered {error.status}"
    if isinstance(error, TimeoutError):
        return "connecting timed out"
    if isinstance(inner, OSError) and inner.errno:
        return os.strerror(inner.errno).lower() if inner.errno > 0 else "its name did not resolve"
    return "the connection failed"
