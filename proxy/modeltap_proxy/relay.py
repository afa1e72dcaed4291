"""The proxy's one handler: admits a request, flies it, and hands the exchange to the scribe."""

import asyncio
import functools
import hmac
import time
from collections.abc import Mapping

from aiohttp import web

from modeltap.config import Config
from modeltap.dialects import error_response, find_route
from modeltap.recording import Exchange, Target, new_ids, target_of
from modeltap.recording.headers import label
from modeltap_proxy import wire
from modeltap_proxy.addressing import Refusal, read_address
from modeltap_proxy.flight import Flight
from modeltap_proxy.health import Health
from modeltap_proxy.scribe import Scribe
from modeltap_proxy.upstreams import Upstream, configured_upstreams, connection_pool

DEFAULT_APP = "default"


class Relay:
    def __init__(self, config: Config, scribe: Scribe, health: Health, token: str | None) -> None:
        self._config = config
        self._scribe = scribe
        self._health = health
        self._token = token
        self._upstreams = configured_upstreams(config)
        self._pool = connection_pool()
        self._flights: set[Flight] = set()
        self._is_draining = False
        self._destination = functools.lru_cache(maxsize=256)(self._find_destination)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        started_at, started = time.time(), time.perf_counter()
        headers = {name.lower(): value for name, value in request.headers.items()}
        trace_id, span_id, parent_id = new_ids(headers.get("traceparent"))
        try:
            if (
                request.raw_path.startswith(("/healthz", "/metrics"))
                and (own := self._own_page(request, headers)) is not None
            ):
                return own
            if self._token:
                self._require_token(headers.get("x-modeltap-token", ""))
            app, upstream, rest, target = self._destination(request.method, request.raw_path)
            is_tunnel = wire.wants_websocket(request.method, headers)
            if is_tunnel and rest.partition("?")[0].rstrip("/").endswith("/responses"):
                raise Refusal(426, "modeltap records the Responses API over HTTP only.")
        except Refusal as refusal:
            return _refuse(request, refusal, wire.id_lines(trace_id, span_id))

        if "x-modeltap-app" in headers:
            app = label(headers["x-modeltap-app"]) or app
        exchange = Exchange(trace_id, span_id, parent_id, app, target, headers, started_at, started)
        flight = Flight(request, exchange)
        flight.caller.keep_alive &= not self._is_draining
        self._flights.add(flight)
        try:
            await flight.fly(self._pool, upstream, rest, self._config.app(app))
        finally:
            self._flights.remove(flight)
            exchange.ended = time.perf_counter()
            if not (is_tunnel or exchange.is_replay):
                self._scribe.submit(exchange)
        return flight.caller.response

    async def watch_idleness(self) -> None:
        """One sweep for all calls costs less than a timer that every chunk resets."""
        limit = self._config.proxy.idle_timeout_seconds
        while True:
            await asyncio.sleep(min(limit / 4, 5))
            for flight in list(self._flights):
                flight.time_out_if_idle(limit)

    async def drain(self) -> None:
        """Let open calls end. Those that outlast the drain period are cut short and recorded."""
        self._is_draining = True
        deadline = time.monotonic() + self._config.proxy.drain_seconds
        # A tunnel has no end to wait for.
        while any(not flight.is_tunnel for flight in self._flights):
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.05)

    async def close(self) -> None:
        for flight in list(self._flights):
            flight.caller.abort()
        while self._flights:
            await asyncio.sleep(0.01)
        await self._pool.close()

    def _find_destination(self, method: str, raw_path: str) -> tuple[str, Upstream, str, Target]:
        app, upstream, rest = read_address(raw_path, self._upstreams)
        target = target_of(upstream.name, upstream.url, method, rest)
        return app or DEFAULT_APP, upstream, rest, target

    def _own_page(
        self, request: web.BaseRequest, headers: Mapping[str, str]
    ) -> web.Response | None:
        if request.path == "/healthz":
            return web.json_response({"status": "ok", "role": "proxy"})
        if request.path != "/metrics":
            return None
        if self._token:
            bearer = headers.get("authorization", "").removeprefix("Bearer ")
            self._require_token(headers.get("x-modeltap-token", bearer))
        return self._health.scrape()

    def _require_token(self, given: str) -> None:
        if not hmac.compare_digest(given.encode(errors="replace"), (self._token or "").encode()):
            raise Refusal(401, "modeltap needs its token in the header x-modeltap-token.")


def _refuse(request: web.BaseRequest, refusal: Refusal, id_lines: bytes) -> web.StreamResponse:
    route = find_route(request.method, request.raw_path.partition("?")[0])
    headers, body = error_response(route, refusal.status, "modeltap_refused", str(refusal))
    caller = wire.Caller(request)
    wire.send_own(caller, refusal.status, headers, body, id_lines)
    return caller.response
