"""One call's content in full: a part of a message, or the raw request and reply."""

import shlex

import msgspec
from msgspec import Struct
from pydantic import Field

from modeltap.call import ContentKind, hashes_of
from modeltap.dialects import dialect_named, join_request
from modeltap.transcript import read_stored
from modeltap_collector.api import ApiError, Arguments
from modeltap_collector.calls.contents import load_contents
from modeltap_collector.calls.view import CallView
from modeltap_collector.collector import Collector
from modeltap_collector.pages.pieces import Piece, whole_piece

# Keys are never recorded. The command names no maker's own variable, which would hand that
# maker's key to whichever upstream speaks its API.
_KEY_HEADERS = {
    "anthropic": "x-api-key: $API_KEY",
    "gcp.gemini": "x-goog-api-key: $API_KEY",
    "azure.ai.openai": "api-key: $API_KEY",
}
_BEARER = "authorization: Bearer $API_KEY"
_RESENT_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")


class OneCall(Arguments):
    span_id: str = Field(pattern="^[0-9a-fA-F]{16}$")


class OnePiece(OneCall):
    hash: str = Field(max_length=100)
    position: int = Field(ge=0)


class RawExchange(Struct):
    """JSON as text, so that no number is rounded. Null where it is not kept in full."""

    request: str | None
    reply: str | None  # a stream's events, put together
    curl: str | None


def install(collector: Collector) -> None:
    def one_call(span_id: str) -> CallView:
        for call in collector.catalog.require(span_id, "none").calls:
            if call.span_id == span_id.lower():
                return call
        raise ApiError(404, "No call has this span id.")

    @collector.api.get("/api/calls/{span_id}/pieces/{hash}/{position}")
    def piece(wanted: OnePiece) -> Piece:
        """Give the whole of a part that /api/trace cut short."""
        call = one_call(wanted.span_id)
        kinds: dict[str, ContentKind] = dict.fromkeys(call.message_hashes, "message")
        kinds |= {call.system_hash: "system", call.reply_hash: "reply"}
        bodies = load_contents(collector.store, [call], lambda _: kinds.keys() & {wanted.hash})
        for content_hash, body in bodies.items():
            message = read_stored(call, kinds[content_hash], body)
            if message and wanted.position < len(message.parts):
                return whole_piece(message.parts[wanted.position])
        raise ApiError(404, "This part of the call is not in the store.")

    @collector.api.get("/api/calls/{span_id}/raw")
    def raw(wanted: OneCall) -> RawExchange:
        """Give a call's request and reply as recorded, and a command that sends it again."""
        call = one_call(wanted.span_id)
        bodies = load_contents(collector.store, [call])
        request = _request(call, bodies)
        return RawExchange(request, bodies.get(call.reply_hash), request and _curl(call, request))


def _request(call: CallView, bodies: dict[str, str]) -> str | None:
    needed = set(hashes_of(call)) - {call.reply_hash}
    if not call.options_hash or not needed <= bodies.keys():
        return None
    system, tools = (
        bodies[piece].encode() if piece else None for piece in (call.system_hash, call.tools_hash)
    )
    history = [bodies[message].encode() for message in call.message_hashes]
    options = bodies[call.options_hash].encode()
    try:
        dialect = dialect_named(call.dialect)
        return join_request(dialect, history, call.history_is_list, system, tools, options).decode()
    except (LookupError, msgspec.DecodeError):
        return None


def _curl(call: CallView, request: str) -> str | None:
    """Every recorded value is quoted, and the body goes by a pipe, which takes any length."""
    url = call.upstream_url + call.path
    if not url.startswith(("http://", "https://")):
        return None
    headers = {name: call.request_headers.get(name) for name in _RESENT_HEADERS}
    lines = [
        f"printf %s {shlex.quote(request)} |\n  curl --globoff {shlex.quote(url)}",
        f'-H "{_KEY_HEADERS.get(call.provider, _BEARER)}"',
        *(f"-H {shlex.quote(f'{name}: {value}')}" for name, value in headers.items() if value),
        "-H 'content-type: application/json' --data-binary @-",
    ]
    return " \\\n  ".join(lines)
