"""The proxy's one handler: admits a request, flies it, and hands the exchange to the scribe."""

import asyncio
import time
from collections.abc import Mapping

from modeltap.config.tokens import Role
from modeltap.dialects import error_response, find_route
from modeltap.recording import Exchange, new_ids
from modeltap.recording.headers import label
from modeltap.tokens import Grant
from modeltap_proxy import wire
from modeltap_proxy.addressing import Refusal
from modeltap_proxy.caller import Caller
from modeltap_proxy.flight import Flight
from modeltap_proxy.health import Health
from modeltap_proxy.inbound import Server
from modeltap_proxy.scribe import Scribe
from modeltap_proxy.settings import Settings
from modeltap_proxy.upstreams import connection_pool

_OWN_PAGES = ("/healthz", "/metrics")
_HEALTHY = b'{"status": "ok", "role": "proxy"}'


class Relay:
    def __init__(self, settings: Settings, scribe: Scribe, health: Health) -> None:
        self.settings = settings
        self._scribe = scribe
        self._health = health
        self._pool = connection_pool()
        self._flights: set[Flight] = set()
        self._is_draining = False

    async def handle(self, caller: Caller) -> None:
        started_at, started = time.time(), time.perf_counter()
        settings, request = self.settings, caller.request
        caller.keep_alive &= not self._is_draining
        headers = {name.lower(): value for name, value in request.headers.items()}
        trace_id, span_id, parent_id = new_ids(headers.get("traceparent"))
        try:
            if request.path.startswith(_OWN_PAGES) and self._answer_own_page(caller, headers):
                return
            grant = self._require("call", headers.get("x-modeltap-token", ""))
            app, upstream, rest, target = settings.destination(request.method, request.path)
            if "x-modeltap-app" in headers:
                app = label(headers["x-modeltap-app"]) or app
            if not grant.covers(app := app or grant.default_app):
                raise Refusal(403, grant.app_refusal())
            is_tunnel = wire.wants_websocket(request.method, headers)
            if is_tunnel and rest.partition("?")[0].rstrip("/").endswith("/responses"):
                raise Refusal(426, "modeltap records the Responses API over HTTP only.")
        except Refusal as refusal:
            _refuse(caller, refusal, wire.id_lines(trace_id, span_id))
            return

        exchange = Exchange(trace_id, span_id, parent_id, app, target, headers, started_at, started)
        flight = Flight(caller, exchange)
        self._flights.add(flight)
        try:
            await flight.fly(self._pool, upstream, rest, settings.config.app(app))
        finally:
            self._flights.remove(flight)
            exchange.ended = time.perf_counter()
            if not (is_tunnel or exchange.is_replay):
                self._scribe.submit(exchange, settings.config)

    async def watch_idleness(self, server: Server) -> None:
        """One sweep for all calls costs less than a timer that every chunk resets."""
        while True:
            limit = self.settings.config.proxy.idle_timeout_seconds
            await asyncio.sleep(min(limit / 4, 5))
            for flight in list(self._flights):
                flight.time_out_if_idle(limit)
            for line in server.lines:
                line.close_if_stale()

    async def drain(self, server: Server) -> None:
        """Let open calls end. Those that outlast the drain period are cut short and recorded."""
        self._is_draining = True
        deadline = time.monotonic() + self.settings.config.proxy.drain_seconds
        while time.monotonic() < deadline:
            await asyncio.sleep(0.05)  # first, for requests that have come but are not yet read
            # A tunnel has no end to wait for.
            tunnels = {flight.caller.line for flight in self._flights if flight.is_tunnel}
            if len(tunnels) == len(self._flights) and not any(
                line.is_sending for line in server.lines if line not in tunnels
            ):
                return

    async def close(self, server: Server) -> None:
        """The pool goes last: a call that found it closed would blame the upstream."""
        for flight in list(self._flights):
            flight.caller.abort()
        await server.close_lines()
        while self._flights:
            await asyncio.sleep(0.01)
        await self._pool.close()

    def _answer_own_page(self, caller: Caller, headers: Mapping[str, str]) -> bool:
        path = caller.request.url.path
        if path == "/healthz":
            caller.answer(200, {"content-type": "application/json"}, _HEALTHY)
        elif path == "/metrics":
            bearer = headers.get("authorization", "").removeprefix("Bearer ")
            self._require("metrics", headers.get("x-modeltap-token", bearer))
            page = self._health.scrape(self.settings.spool_max_bytes)
            caller.answer(200, {"content-type": "text/plain; version=0.0.4"}, page)
        return caller.started

    def _require(self, role: Role, secret: str) -> Grant:
        grant = self.settings.tokens.grant(secret)
        if refusal := grant.refusal(role, hint="send it in the header x-modeltap-token"):
            raise Refusal(*refusal)
        return grant


def _refuse(caller: Caller, refusal: Refusal, id_lines: bytes) -> None:
    route = find_route(caller.request.method, caller.request.path.partition("?")[0])
    headers, body = error_response(route, refusal.status, "modeltap_refused", str(refusal))
    caller.answer(refusal.status, headers, body, id_lines)
