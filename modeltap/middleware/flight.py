"""One attempt of a call, from the HTTP client's request to the end of its reply."""

import functools
import re
import time
from typing import Any
from urllib.parse import unquote

from opentelemetry import trace
from opentelemetry.trace import SpanKind

from modeltap.gate import Gate, gate_for
from modeltap.middleware.courier import courier
from modeltap.middleware.packer import Observed
from modeltap.middleware.proxies import Destination
from modeltap.middleware.safety import harmless
from modeltap.middleware.scopes import current_labels, traceparent
from modeltap.middleware.settings import APP, Labels, Settings, replay_labels
from modeltap.middleware.tracing import tracing
from modeltap.privacy.content_policy import HEADER
from modeltap.recording import Ending, Exchange, Target, new_ids
from modeltap.recording.exchange import REPLAY_HEADER
from modeltap.recording.headers import PREFIX, label

_TOKEN = f"{PREFIX}token"
# They keep text off the proxy's disk and name nobody, so they go to whatever may be the proxy.
_RESTRAINTS = (HEADER, REPLAY_HEADER)
_APP_IN_PATH = re.compile(r"/app/([^/?]+)/")
_SIGNED_HEADERS = re.compile(r"SignedHeaders=([^,]*)")


class Flight:
    """It lives in the request's "trace" extension, where the transport reports what it does.

    So it learns of a failed connection, for which HTTP clients have no hook. It must not refer to
    the request: being freed is how it learns of a failure in a transport that reports nothing.
    """

    def __init__(
        self,
        request: Any,
        target: Target,
        destination: Destination,
        settings: Settings,
        earlier: Any,
    ) -> None:
        self.added: list[str] = []  # headers of ours, which must not follow a redirect
        self.earlier_trace = earlier
        self.exchange: Exchange
        self._destination, self._settings, self._target = destination, settings, target
        self._span_id = ""
        headers = header_dict(request.headers)
        is_proxy = settings.proxied
        if is_proxy is None:
            is_proxy = destination.is_proxy or _TOKEN in headers
        self._is_proxied = is_proxy and not destination.is_provider
        labels = self._labels(request)
        self._headers = labels | headers
        self._begin(request)
        if self._is_proxied:
            context = {"traceparent": self._traceparent} if self._traceparent else {}
            self._add_headers(request, labels | context, headers)
        else:
            kept = _RESTRAINTS if destination.may_be_proxy and settings.proxied is None else ()
            _remove_own_headers(request, headers, kept)
            if restraints := {name: labels[name] for name in kept if name in labels}:
                self._add_headers(request, restraints, headers)

    def __del__(self) -> None:
        if self._span_id in courier.in_flight and self.exchange.status is None:
            self.fail(None)

    def __call__(self, event: str, details: dict[str, Any]) -> Any:
        # A failed write is not the end: the client goes on to read an early answer.
        if event.endswith(".failed") and self.exchange.status is None:
            error = details.get("exception")
            if type(error).__name__ != "WriteError":
                self.fail(error)
        return self.earlier_trace(event, details) if self.earlier_trace else None

    def take_head(self, response: Any) -> Gate | None:
        if self._span_id not in courier.in_flight:
            self._begin(response.request)  # the transport failed, and tried again by itself
        exchange = self.exchange
        exchange.status = response.status_code
        exchange.response_headers = headers = header_dict(response.headers)
        if response.is_stream_consumed:
            headers.pop("content-encoding", None)  # only the decoded body is left
        has_proxy_ids = f"{PREFIX}span-id" in headers
        self._destination.learn(has_proxy_ids=has_proxy_ids, status=response.status_code)
        self._observed.is_ours &= not has_proxy_ids
        self._is_proxied = False  # whoever records it is settled now
        return gate_for(exchange, self._settings.config.app(exchange.app))

    def fail(self, error: BaseException | None) -> None:
        if self._span_id not in courier.in_flight:
            return
        kind = type(error).__name__
        is_unreachable = kind in ("ConnectError", "ConnectTimeout", "ProxyError") or error is None
        if self._is_proxied and not is_unreachable:
            self._observed.is_ours = False  # the proxy has the request, and records how it ended
        if error is not None and not isinstance(error, Exception):
            self.land("cancelled")
            return
        exchange = self.exchange
        if is_unreachable:
            exchange.error_type = "upstream_unreachable"
        else:
            exchange.error_type = (
                "upstream_timeout" if "Timeout" in kind else "upstream_disconnected"
            )
        # The exception's own text can hold a URL with a key.
        exchange.error_message = f"The HTTP client raised {kind}." if error else "No reply came."
        self.land("broken")

    def land(self, ending: Ending) -> None:
        if self._span_id in courier.in_flight:
            self.exchange.ending = ending
            if not (self._observed.is_ours or self._observed.span):
                courier.in_flight.pop(self._span_id, None)
            courier.land(self._span_id)

    def _labels(self, request: Any) -> Labels:
        in_path = _APP_IN_PATH.match(request.url.raw_path.decode()) if self._is_proxied else None
        named = {APP: unquote(in_path[1])} if in_path else {}
        labels = tracing.labels | named | self._settings.labels | current_labels()
        if not (policy := self._settings.policy(labels[APP])).is_verbatim:
            labels[HEADER] = policy.as_header()  # the proxy may not share our settings
        return labels | replay_labels()

    def _begin(self, request: Any) -> None:
        started_ns, started = time.time_ns(), time.perf_counter()
        target, settings = self._target, self._settings
        parent = trace.get_current_span().get_span_context()
        given = self._headers.get("traceparent") or (
            traceparent(parent) if parent.is_valid else None
        )
        trace_id, span_id, parent_id = new_ids(given)
        span = None
        with harmless:
            if REPLAY_HEADER not in self._headers:
                span = tracing.start_span(target.method, SpanKind.CLIENT, started_ns, None)
        ids = span.get_span_context() if span else None
        if ids and (not parent_id or ids.trace_id == int(trace_id, 16)):
            trace_id, span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
        self._traceparent = given or (ids and traceparent(ids))
        app = _app_name(self._headers[APP])
        self.exchange = exchange = Exchange(
            trace_id,
            span_id,
            parent_id,
            app,
            target,
            self._headers,
            started_ns / 1e9,
            started,
            source="middleware",
        )
        if target.route:
            exchange.request.add(_body_of(request))
        is_sampled = not exchange.is_replay and tracing.samples(int(trace_id, 16), target.method)
        if is_sampled and parent.is_valid:
            tracing.claim(parent.trace_id, app, settings.policy(app), caller=parent.span_id)
        recording = span if span and span.is_recording() else None
        self._observed = Observed(exchange, settings, tracing.resource, recording, is_sampled)
        if not tracing.is_disabled:
            courier.start()
        self._span_id = span_id
        courier.in_flight[span_id] = self._observed

    def _add_headers(self, request: Any, wanted: Labels, present: dict[str, str]) -> None:
        self.added = [name for name in wanted if name not in present]
        # As bytes, since the client would encode text as ASCII.
        lines = [(name.encode(), wanted[name].encode(errors="replace")) for name in self.added]
        request.headers = type(request.headers)([*request.headers.raw, *lines])


class AsyncFlight(Flight):
    async def __call__(self, event: str, details: dict[str, Any]) -> None:
        if waiting := super().__call__(event, details):
            await waiting


def header_dict(headers: Any) -> dict[str, str]:
    return {
        name.decode("latin-1").lower(): value.decode(errors="replace")
        for name, value in headers.raw
    }


@functools.lru_cache(maxsize=64)
def _app_name(given: str) -> str:
    return label(given) or "default"


def _body_of(request: Any) -> bytes:
    try:
        return bytes(request.content)
    except RuntimeError:
        # A redirect's body has not been read yet. Any other stream can be read only once.
        is_in_memory = type(request.stream).__name__ == "ByteStream"
        return b"".join(request.stream) if is_in_memory else b""


def _remove_own_headers(request: Any, headers: dict[str, str], kept: tuple[str, ...]) -> None:
    """Those that the application set itself, unless an AWS signature covers them."""
    if own := [name for name in headers if name.startswith(PREFIX) and name not in kept]:
        signed = _SIGNED_HEADERS.search(headers.get("authorization", ""))
        for name in set(own).difference(signed[1].split(";") if signed else ()):
            del request.headers[name]
