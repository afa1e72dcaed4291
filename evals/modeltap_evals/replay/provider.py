"""A variant that answers through a provider's API, by the recorded request with its changes."""

import time
from typing import Any
from urllib.parse import urlsplit

from msgspec import Raw
from msgspec.structs import replace

from modeltap.checks import Prompt
from modeltap.config import AppConfig, Config
from modeltap.config.servers import BUILT_IN_UPSTREAMS
from modeltap.dialects import decode_json, find_route
from modeltap.dialects.shapes import objects
from modeltap.errors import ModeltapError
from modeltap.models.prices import Prices
from modeltap.recording import Exchange, Recorder, new_ids, target_of
from modeltap_evals.case import Request
from modeltap_evals.replay.answers import Failure, Response
from modeltap_evals.replay.changes import changed
from modeltap_evals.replay.destinations import Destination, Destinations
from modeltap_evals.replay.neutral import addressed, maker_of, usual_upstream
from modeltap_evals.replay.playing import Caller, Outgoing
from modeltap_evals.replay.scenes import UNRECORDED, Cue, Scene, read_prompt
from modeltap_evals.replay.settings import Settings, Variant
from modeltap_evals.replay.spending import BYTES_A_TOKEN
from modeltap_evals.replay.transport import Received, Transport

_REPLAYABLE = ("chat", "generate_content", "text_completion")
_VENDORS = {urlsplit(url).hostname: name for name, url in BUILT_IN_UPSTREAMS.items()}


class ProviderCaller(Caller):
    def __init__(self, variant: Variant, settings: Settings, config: Config) -> None:
        self._variant = variant
        self._settings = settings
        self._config = config
        self._destinations = Destinations(config)
        self._prices = Prices(config.prices)
        # A reply is read as live traffic is. Checks run later, and content is always wanted.
        apps = {name: AppConfig(models=app.models) for name, app in config.apps.items()}
        self._recorder = Recorder(
            Config(defaults=AppConfig(models=config.defaults.models), apps=apps)
        )

    def prepare(self, scene: Scene, cue: Cue) -> Outgoing:
        request = self._changed(cue.request)
        destination = self._destination(scene, request)
        # A call within a stored conversation would add to it, and only its own upstream has it.
        must_spell = request.options.get("conversation") or not destination.is_as_recorded
        spelt_out = cue.spelt_out and self._changed(cue.spelt_out)
        if spelt_out and must_spell:
            request = spelt_out
        elif request.options.get("conversation"):
            raise Failure("unreplayable", "The request would add to a stored conversation.")
        if _has_mcp(request) and not self._settings.allow_mcp:
            raise Failure(
                "unreplayable", "The provider would run real tools over MCP; pass --allow-mcp."
            )
        is_same = self._variant.system is None and self._variant.tools is None
        prompt = cue.prompt if is_same else read_prompt(spelt_out or request)
        outgoing = self._outgoing(scene, request, destination, prompt)
        if spelt_out and request is not spelt_out:
            outgoing.if_expired = self._outgoing(scene, spelt_out, destination, prompt)
        return outgoing

    def _changed(self, request: Request) -> Request:
        variant = self._variant
        if request.endpoint is UNRECORDED:
            if variant.model is None:
                raise Failure("unreplayable", "The case has no recorded request, and so no model.")
            upstream = variant.upstream or usual_upstream(variant.model, self._config)
            name = upstream.partition("=")[0]
            request = addressed(request, "openai" if "://" in name else name)
        return changed(request, variant)

    def _destination(self, scene: Scene, request: Request) -> Destination:
        if request.dialect.api == "otel" or request.dialect.operation not in _REPLAYABLE:
            raise Failure("unreplayable", "No provider's request was recorded; use --entry.")
        destination = self._destinations.find(request.endpoint, self._variant)
        path = urlsplit(destination.url).path + destination.path.partition("?")[0]
        route = find_route("POST", path)
        if route is None or route.dialect.api != request.dialect.api:
            raise ModeltapError(
                f"Case {scene.case.id} would go to {path}, "
                f"which is no path of {request.dialect.api}."
            )
        model, host = self._variant.model or "", urlsplit(destination.url).hostname
        vendor = _VENDORS.get(host)
        if vendor and maker_of(model) not in (None, vendor):
            raise ModeltapError(
                f"Case {scene.case.id} would ask {host} for {model}. Replay does not translate "
                "between APIs: make a dataset of one provider's calls, or give --upstream."
            )
        return destination

    def _outgoing(
        self, scene: Scene, request: Request, destination: Destination, prompt: Prompt
    ) -> Outgoing:
        try:
            body = request.body()
        except (ValueError, RecursionError):
            raise Failure("unreplayable", "The request cannot be rebuilt.") from None

        async def send(transport: Transport) -> tuple[Response, Any]:
            try:
                received = await transport.post(url, body, destination.headers, destination.tls)
            except Failure as failure:
                if failure.kind != "auth" or destination.has_key:
                    raise
                raise Failure(
                    "auth",
                    f"{failure} No key was sent to {destination.url}: name the variable that "
                    "holds one with --api-key-env, or --baseline-api-key-env for the baseline.",
                ) from None
            return self._read(scene.app, request, body, destination, received)

        url = destination.url + destination.path
        route = find_route("POST", urlsplit(url).path)
        model = (route and route.model) or request.dialect.read_options(request.options).model
        return Outgoing(url, body, prompt, send, model)

    def _read(
        self, app: str, request: Request, body: bytes, destination: Destination, received: Received
    ) -> tuple[Response, Any]:
        target = target_of(destination.name, destination.url, "POST", destination.path)
        exchange = Exchange(*new_ids(None), app, target, destination.headers, time.time(), 0)
        exchange.request.add(body)
        exchange.status, exchange.response_headers = received.status, received.headers
        exchange.reply, exchange.ending = received.body, "whole"
        record = self._recorder.record(exchange)
        call = record.call
        stored = next((each.body for each in record.contents if each.kind == "reply"), None)
        if stored is None or call.outcome == "error":
            cause = call.error_message or call.error_type or call.finish_reason
            raise Failure("server", f"The reply failed: {cause or 'it cannot be read'}.")
        message = request.dialect.read_reply(decode_json(stored), call.response_headers).message
        if call.outcome == "unknown" and not message.parts:
            raise Failure("server", "The reply holds neither an answer nor a reason to stop.")
        response = Response(
            message=message,
            outcome=call.outcome,
            model=call.served_model or call.requested_model,
            wrong_model=call.model_check == "mismatch" or call.fallback,
            input_tokens=call.input_tokens,
            output_tokens=call.output_tokens,
            cost_usd=self._prices.cost(call),
            seconds=received.seconds,
        )
        if call.output_tokens is None:
            guess = replace(
                call,
                input_tokens=call.input_tokens or len(body) // BYTES_A_TOKEN,
                output_tokens=len(stored) // BYTES_A_TOKEN,
            )
            response.guessed_usd = self._prices.cost(guess)
        # A line of calls.jsonl cannot hold the line ends of indented JSON.
        return response, Raw(stored.replace(b"\n", b" ").replace(b"\r", b" "))


def _has_mcp(request: Request) -> bool:
    tools = objects(request.tools)
    return bool(request.options.get("mcp_servers")) or any(
        tool.get("type") == "mcp" or "mcpServers" in tool or "mcp_servers" in tool for tool in tools
    )
