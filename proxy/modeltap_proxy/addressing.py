"""Reads `/NAME/REST` and `/app/APP/NAME/REST`."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from modeltap.recording.headers import label
from modeltap_proxy.upstreams import Upstream

_PATH = re.compile(r"(?:/app/([^/?]+))?/([^/?]*)(.*)", re.DOTALL)
# An upstream would resolve these, and so leave the path that was configured for it.
_DOT_SEGMENT = re.compile(r"(?:[/\\]|%2f|%5c)(?:\.|%2e){1,2}(?:[/\\;#]|%2f|%5c|$)", re.IGNORECASE)


class Refusal(Exception):
    """The proxy answers the request itself, and forwards nothing."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def read_address(raw_path: str, upstreams: Mapping[str, Upstream]) -> tuple[str, Upstream, str]:
    """The app (empty if none is named), the upstream, and the raw path and query for it."""
    found = _PATH.fullmatch(raw_path)
    if found is None or found[2] not in upstreams:
        raise Refusal(
            404,
            "modeltap knows no such upstream. The path must start with /NAME or /app/APP/NAME, "
            f"where NAME is one of: {', '.join(upstreams)}.",
        )
    app, name, rest = found.groups("")
    if _DOT_SEGMENT.search(rest.partition("?")[0]):
        raise Refusal(400, "modeltap does not forward a path with . or .. in it.")
    return label(unquote(app)), upstreams[name], rest
