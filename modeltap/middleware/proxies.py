"""Tells modeltap's proxy from a provider, since only the proxy may be sent labels."""

import functools
import os
import re
import threading
import time
from urllib.parse import urlsplit

import urllib3

from modeltap.models.providers import provider_of

# How long a call may wait for the answer, which has nearly always come before the first call.
PATIENCE_SECONDS = 0.5
_ASK_AGAIN_SECONDS = 5
# The proxy's base URLs begin with an upstream's name or /app. These begin the providers' own.
_NOT_THE_PROXY = re.compile(
    r"/(?:v\d\w*|api|model|chat|responses|embeddings|openai/(?:deployments|responses)?)?(?:/|$)"
)


class Destination:
    def __init__(self, url: str) -> None:
        self._url = url
        self.is_provider = bool(provider_of(urlsplit(url).hostname or "", "other"))
        self.is_proxy: bool | None = False if self.is_provider else None
        self.may_be_proxy = False  # its path fits, and no reply has said otherwise
        self._asked_at = float("-inf")
        self._answered = threading.Event()
        self._answered.set()

    def ask(self, path: str) -> None:
        """Find out in the background, if the path could be the proxy's at all."""
        if self.is_proxy is not None or _NOT_THE_PROXY.match(path):
            return
        self.may_be_proxy = True  # under a path prefix, the proxy is not who answers the probe
        if time.monotonic() - self._asked_at > _ASK_AGAIN_SECONDS:
            self._asked_at = time.monotonic()
            self._answered.clear()
            threading.Thread(target=self._probe, name="modeltap-probe", daemon=True).start()

    @property
    def is_being_asked(self) -> bool:
        return not self._answered.is_set() and time.monotonic() - self._asked_at < PATIENCE_SECONDS

    def wait(self) -> None:
        self._answered.wait(self._asked_at + PATIENCE_SECONDS - time.monotonic())

    def learn(self, *, has_proxy_ids: bool, status: int) -> None:
        """From a reply. An error may be a load balancer's, from in front of the proxy."""
        if not self.is_provider and (has_proxy_ids or status < 300):
            self.is_proxy = self.may_be_proxy = has_proxy_ids

    def _probe(self) -> None:
        try:
            with urllib3.PoolManager(retries=False, timeout=2) as pool:
                reply = pool.request("GET", f"{self._url}/healthz", preload_content=False)
                is_proxy = re.search(rb'"role": ?"proxy"', reply.read(200)) is not None
                reply.close()
            if self.is_proxy is None:
                self.is_proxy = is_proxy
        except (urllib3.exceptions.HTTPError, OSError, ValueError):
            pass  # a later reply or probe will tell
        finally:
            self._answered.set()


def destination_of(origin: str, path: str) -> Destination:
    """One host may serve the proxy under one path, and pass another to a provider."""
    return _destination(origin, path[1:].partition("/")[0])


@functools.lru_cache(maxsize=1024)
def _destination(origin: str, first_segment: str) -> Destination:
    return Destination(origin)


os.register_at_fork(after_in_child=_destination.cache_clear)  # a probe does not survive a fork
