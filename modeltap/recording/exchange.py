"""What was seen on the wire of one request and its reply."""

import functools
import os
import random
import re
from collections.abc import Mapping
from typing import Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from msgspec import Struct, field

from modeltap.call import Source
from modeltap.config import AppConfig
from modeltap.dialects import Route, find_route
from modeltap.models.providers import provider_of
from modeltap.privacy.content_policy import HEADER, ContentPolicy, strictest
from modeltap.privacy.masking import mask_text
from modeltap.recording.body import Body
from modeltap.scores import Score

Ending = Literal[
    "whole",  # the reply's last byte arrived
    "cancelled",  # the caller hung up
    "broken",  # the upstream failed; `Exchange.error_type` says how
    "rejected",  # modeltap failed the call
]

REPLAY_HEADER = "x-modeltap-replay"
_KEPT_QUERY = frozenset({"alt", "api-version", "beta"})
_SECRET_QUERY = re.compile("key|token|sig|credential|secret|password|code", re.IGNORECASE)
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-..")
_LONGEST_PATH = 1000

# Ids need not be secret. A generator of our own is safe from an application's random.seed().
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


class Target(Struct, frozen=True):
    """What an upstream, a method and a URL say about a request."""

    upstream: str
    upstream_url: str
    method: str
    path: str  # after the upstream's URL, with no credentials
    route: Route | None  # None: a side request
    provider: str
    credentials: tuple[bytes, ...]  # from the query


class Exchange(Struct, gc=False):
    trace_id: str
    span_id: str
    parent_span_id: str
    app: str
    target: Target
    request_headers: Mapping[str, str]  # all of them, with lower-case names
    started_at: float  # by time.time
    started: float  # by perf_counter, as are `ended` and the bodies' times
    ended: float = 0
    source: Source = "proxy"
    request: Body = field(default_factory=Body)
    status: int | None = None  # the upstream's
    response_headers: Mapping[str, str] = {}
    reply: Body = field(default_factory=Body)
    ending: Ending = "cancelled"
    own_status: int | None = None  # where modeltap answered in the upstream's place
    error_type: str | None = None
    error_message: str | None = None
    reply_withheld: bool = False  # a guard has not passed it, so none of its text may be stored
    scores: list[Score] = []  # from the guards

    @property
    def is_replay(self) -> bool:
        """A replayed call is not recorded: it must stay out of production's signals."""
        return self.request_headers.get(REPLAY_HEADER) == "1"

    def policy(self, app: AppConfig) -> ContentPolicy:
        """A caller can ask for less to be kept, but never for more."""
        asked = self.request_headers.get(HEADER)
        return strictest((app.policy, ContentPolicy.of_header(asked))) if asked else app.policy


def new_ids(traceparent: str | None) -> tuple[str, str, str]:
    """A trace id, a span id and the parent's span id, which is empty for a new trace."""
    fresh = _random.randbytes(24).hex()
    if traceparent and (parent := _TRACEPARENT.match(traceparent)):
        return parent[1], fresh[32:], parent[2]
    return fresh[:32], fresh[32:], ""


@functools.lru_cache(maxsize=256)
def target_of(upstream: str, upstream_url: str, method: str, rest: str) -> Target:
    """`rest` is the raw path and query that follow `upstream_url`."""
    base = urlsplit(upstream_url)
    path, _, query = rest.partition("?")
    pairs = parse_qsl(query)
    credentials = tuple(utf8(value).encode() for name, value in pairs if _SECRET_QUERY.search(name))
    route = find_route(method, utf8(base.path + path))
    if kept := urlencode([(name, utf8(value)) for name, value in pairs if name in _KEPT_QUERY]):
        path = f"{path}?{kept}"
    return Target(
        upstream=upstream,
        upstream_url=mask_text(upstream_url),
        method=method,
        path=mask_text(utf8(path), credentials)[:_LONGEST_PATH],
        route=route,
        provider=provider_of(base.hostname or "", route.dialect.api if route else "other"),
        credentials=credentials,
    )


def utf8(text: str) -> str:
    """Without the lone surrogates that stand for undecodable bytes."""
    return text if text.isascii() else text.encode(errors="replace").decode()
