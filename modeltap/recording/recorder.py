"""Makes the record of an exchange: decode, assert, mask."""

import logging
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from modeltap.call import Call, Content, ContentKind, Record
from modeltap.checks import Subject, run_check
from modeltap.compression import TooLarge
from modeltap.config import AppConfig, Config
from modeltap.dialects import (
    DECODE_ERRORS,
    Dialect,
    Options,
    Reply,
    RequestParts,
    decode_json,
    read_error,
)
from modeltap.recording import headers, reading, trails
from modeltap.recording.exchange import Exchange
from modeltap.recording.pieces import Memory, Piece, Shelf, clean, content_hash
from modeltap.turns import MessageFacts, describe_message, describe_turn, opening_of
from modeltap.turns.refusal import declines

log = logging.getLogger(__name__)

_encode = msgspec.json.Encoder().encode
_NO_OPTIONS = Options()
_LONGEST_NAME = 512


class Recorder:
    """Not for several threads at once. A record holds only the content that earlier ones lack."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._memory = Memory()

    def forget(self) -> None:
        """Call this when earlier records may not reach the store with the next one."""
        self._memory.forget()

    def record(self, exchange: Exchange) -> Record:
        draft = _Draft(exchange, self._config.app(exchange.app))
        if route := exchange.target.route:
            self._memory.trim()
            try:
                draft.read(route.dialect, self._shelves(draft, route.dialect))
            except Exception as error:
                # The text of an exception could quote the call.
                log.error("Call %s could not be read: %s.", exchange.span_id, type(error).__name__)
                self.forget()
                draft = _Draft(exchange, draft.app)
                draft.call.gaps = ("request_undecoded", "reply_undecoded")
        return draft.finish()

    def _shelves(self, draft: "_Draft", dialect: Dialect) -> dict[ContentKind, Shelf]:
        # The store keeps content per app and day.
        key = (
            draft.call.app,
            dialect.name,
            draft.exchange.started_at // 86400,
            draft.policy.masker,
        )
        if (shelves := self._memory.shelves.get(key)) is None:
            tools = draft.app.tools
            readers: dict[ContentKind, Any] = {
                "message": lambda item: describe_message(dialect.read_message(item), tools),
                "system": lambda value: describe_message(dialect.read_system(value), tools),
                "tools": lambda value: None,
                "options": dialect.read_options,
            }
            load = self._memory.load
            shelves = {kind: Shelf(load, kind, read) for kind, read in readers.items()}
            self._memory.shelves[key] = shelves
        return shelves


class _Request(Struct, gc=False):
    parts: RequestParts
    options: Piece
    system: Piece | None
    tools: Piece | None
    history: list[Piece]


class _Draft:
    """One record in the making."""

    def __init__(self, exchange: Exchange, app: AppConfig) -> None:
        self.exchange = exchange
        self.app = app
        self.policy = exchange.policy(app)
        self._is_kept = False
        self._learned: dict[Piece, Content] = {}
        self._contents: dict[str, Content] = {}
        self._options = _NO_OPTIONS
        self._system: MessageFacts | None = None
        self._history: list[MessageFacts] = []
        self._finished = False
        target = exchange.target
        self._credentials = secrets = headers.credentials_in(exchange.request_headers)
        secrets += target.credentials
        reply_headers = headers.kept(exchange.response_headers, headers.KEPT_REPLY, secrets)
        dialect = target.route and target.route.dialect
        self.call = Call(
            trace_id=exchange.trace_id,
            span_id=exchange.span_id,
            parent_span_id=exchange.parent_span_id,
            source=exchange.source,
            started_at=datetime.fromtimestamp(exchange.started_at, UTC),
            duration_seconds=exchange.ended - exchange.started,
            app=exchange.app,
            upstream=target.upstream,
            upstream_url=target.upstream_url,
            provider=target.provider,
            api=dialect.api if dialect else "other",
            dialect=dialect.name if dialect else "",
            operation=dialect.operation if dialect else "side",
            method=target.method,
            path=target.path,
            request_headers=headers.kept(exchange.request_headers, headers.KEPT_REQUEST, secrets),
            response_headers=reply_headers,
            request_id=headers.request_id(reply_headers),
            status=exchange.own_status or exchange.status,
            outcome="unknown",
            content_kept=True,
        )
        headers.add_labels(self.call, exchange.request_headers, secrets)
        self.record = Record(self.call, [], list(exchange.scores))

    def read(self, dialect: Dialect, shelves: dict[ContentKind, Shelf]) -> None:
        call, exchange = self.call, self.exchange
        request = None
        try:
            request = self._read_request(dialect, shelves)
        except DECODE_ERRORS as error:
            call.gaps += (_gap("request", error),)
        self._take_options()
        self._is_kept = self._is_sampled()
        if request and self._is_kept:
            self._keep_request(request)
        reply = None
        try:
            if exchange.status is not None and exchange.status >= 400:
                self._read_failure()
            elif exchange.status is not None and exchange.status < 300:
                reply = self._read_reply(dialect)
        except DECODE_ERRORS as error:
            if exchange.ending == "whole" and call.status == 200:
                call.gaps += (_gap("reply", error),)
        call.turn = describe_turn(self._system, self._history, reply, call.request_headers)

    def finish(self) -> Record:
        call, exchange, record = self.call, self.exchange, self.record
        if call.operation == "side":
            call.stream = "event-stream" in exchange.response_headers.get("content-type", "")
            call.outcome, call.content_kept = "complete", False
        self._settle_outcome()
        if self._is_kept:
            record.contents = list(self._contents.values())
        elif not (call.content_kept and self.policy.keeps_all):
            scores, record.scores = record.scores, []  # they quote nothing, so their reasons stay
            self.policy.leave_out(record)
            record.scores, call.error_message = scores, self._own_message()
        if self.policy.masker:
            self.policy.masker.figures(record)
        return record

    def _is_sampled(self) -> bool:
        self.record.opening = opening_of(self._history)
        if not self.policy.keeps_all:  # a coding agent's session names the conversation
            self.call.turn = describe_turn(None, [], None, self.call.request_headers)
        return self.policy.keeps(self.record)

    def _read_request(self, dialect: Dialect, shelves: dict[ContentKind, Shelf]) -> _Request:
        data = reading.whole_body(self.exchange.request, self.exchange.request_headers)
        messages, is_long = shelves["message"], len(data) >= trails.LEAST_BYTES
        followed = is_long and messages.trails.split(dialect, data)
        parts, trail = followed or (reading.split_repairing(dialect, data), [])
        options = self._take(shelves["options"], parts.options)
        self._options = options.reading
        system = tools = None
        if parts.system is not None:
            system = self._take(shelves["system"], parts.system)
            self._system = system.reading
        if parts.tools is not None:
            tools = self._take(shelves["tools"], parts.tools)
        later = parts.history[len(trail) :]
        history = trail + messages.take(later, self._credentials, self._learned)
        if is_long and parts.history_is_list:
            messages.mark_trail(parts.history, history, len(trail))
        self.call.history_is_list = parts.history_is_list
        self._history = [piece.reading for piece in history]
        return _Request(parts, options, system, tools, history)

    def _take(self, shelf: Shelf, data: bytes) -> Piece:
        return shelf.take([Raw(data)], self._credentials, self._learned)[0]

    def _keep_request(self, request: _Request) -> None:
        call, parts, history = self.call, request.parts, request.history
        call.options_hash = self._hash_of(request.options, parts.options, "options")
        if request.system and parts.system is not None:
            call.system_hash = self._hash_of(request.system, parts.system, "system")
        if request.tools and parts.tools is not None:
            call.tools_hash = self._hash_of(request.tools, parts.tools, "tools")
        call.message_hashes = tuple(
            [
                piece.hash or self._send(piece, item, "message")
                for piece, item in zip(history, parts.history, strict=True)
            ]
        )
        call.masked = call.masked or any([piece.masked for piece in history])  # noqa: C419
        # Search must find this call by what it added, even if others said the same before.
        for position in range(len(history) - 1, -1, -1):
            piece = history[position]
            if piece.reading.role in ("assistant", "system"):
                break
            if piece.hash not in self._contents:
                self._keep(self._cleaned(parts.history[position], "message"))

    def _hash_of(self, piece: Piece, data: bytes, kind: ContentKind) -> str:
        piece_hash = piece.hash or self._send(piece, data, kind)
        self.call.masked |= piece.masked
        return piece_hash

    def _send(self, piece: Piece, data: Raw | bytes, kind: ContentKind) -> str:
        """Put in this record a piece that none has carried. One may have read it, and kept none."""
        content = self._learned.get(piece) or self._cleaned(data, kind)
        piece.hash = self._keep(content)
        piece.masked |= piece.hash != content.hash
        return piece.hash

    def _cleaned(self, data: Raw | bytes, kind: ContentKind) -> Content:
        body, masked = clean(bytes(data), kind, self._credentials)
        self.call.masked |= masked
        return Content(content_hash(body), kind, body)

    def _keep(self, content: Content) -> str:
        """Gives the hash that it is stored under."""
        masker = self.policy.masker
        if masker and (body := masker.body(content.body, content.kind)) is not content.body:
            content = Content(content_hash(body), content.kind, body)
            self.call.masked = True
        self._contents[content.hash] = content
        return content.hash

    def _take_options(self) -> None:
        call, options, target = self.call, self._options, self.exchange.target
        call.requested_model = _name(reading.requested_model(target, options))
        call.stream = options.stream or bool(target.route and target.route.stream)
        call.parameters = options.parameters
        call.user = call.user or _name(options.user)
        call.caller_conversation_id = call.caller_conversation_id or _name(options.conversation_id)
        call.previous_response_id = _name(options.previous_response_id)

    def _read_failure(self) -> None:
        if self.exchange.reply_withheld:  # an error can hold the model's output
            return
        raw = reading.whole_body(self.exchange.reply, self.exchange.response_headers)
        kind, message = read_error(raw)
        kind = kind or self.exchange.response_headers.get("x-amzn-errortype", "").partition(":")[0]
        self.call.error_type = kind and headers.label(kind, self._credentials)
        if message and self.policy.masker:  # what is cut in two is no longer recognised
            message = self.policy.masker.text(message)
        self.call.error_message = message and headers.label(message, self._credentials)
        self._keep_reply(_encode(decode_json(raw)))

    def _read_reply(self, dialect: Dialect) -> MessageFacts | None:
        call, exchange = self.call, self.exchange
        body = reading.reply_body(exchange, dialect)
        value = dialect.stored_reply(body.value)
        data = body.raw if body.raw is not None and value is body.value else _encode(value)
        if not exchange.reply_withheld and (stored := self._keep_reply(data)) is not data:
            value = decode_json(stored)
        reply = dialect.read_reply(value, call.response_headers)
        self._take_reply(reply)
        self._finished = body.finished
        if body.first_output_at is not None:
            call.first_token_seconds = body.first_output_at - exchange.started
        if body.capped:
            call.gaps += ("reply_too_large",)
        elif not body.finished and exchange.ending == "whole":
            call.outcome, call.error_type = "error", call.error_type or "incomplete_stream"
        if call.outcome == "refused":
            call.refusal = "provider"
        elif call.outcome == "complete" and declines(reply.message.text):
            call.refusal = "text"
        if exchange.reply_withheld:
            call.error_message = None
        if call.outcome == "error" or exchange.reply_withheld:
            return None
        is_scored_here = self.app.checks and (self.policy.masker or not self._is_kept)
        if is_scored_here and body.finished and call.operation != "embeddings":
            self._score(reading.subject(exchange, dialect, body.value))
        return describe_message(reply.message, self.app.tools)

    def _score(self, subject: Subject) -> None:
        """The collector runs the checks that guard nothing, unless it will not see the text."""
        guarded = {score.name for score in self.record.scores}
        due = [check for check in self.app.checks if check.name not in guarded]
        # A quote can be part of a value, too short to be recognised again.
        quote = self._is_kept and not self.call.masked
        self.record.scores += [run_check(check, subject).score(quote=quote) for check in due]

    def _keep_reply(self, data: bytes) -> bytes:
        """Gives it without its secrets, which is what figures are taken from."""
        content = self._cleaned(data, "reply")
        if self._is_kept:
            self.call.reply_hash = self._keep(content)
        return content.body

    def _take_reply(self, reply: Reply) -> None:
        call = self.call
        verdict = reading.model_verdict(
            self.exchange.target, self._options, self.app.models, reply.served_model, reply.fallback
        )
        call.model_check, call.fallback = verdict.result, verdict.fallback
        # LiteLLM writes its own name for the route over the model that the provider reported.
        echoed = self.exchange.response_headers.get("x-litellm-model-group")
        if verdict.result == "match" and reply.served_model == echoed:
            call.model_check = "unverified"
        call.served_model = _name(reply.served_model)
        call.outcome = reply.outcome
        call.finish_reason = _name(reply.finish_reason)
        call.response_id = _name(reply.response_id)
        call.error_type = _name(reply.error_type)
        call.error_message = reply.error_message
        call.input_tokens = reply.input_tokens
        call.output_tokens = reply.output_tokens
        call.cache_read_tokens = reply.cache_read_tokens
        call.cache_write_tokens = reply.cache_write_tokens
        call.cache_write_1h_tokens = reply.cache_write_1h_tokens
        call.reasoning_tokens = reply.reasoning_tokens
        call.price_context = reply.price_context
        call.charges = reply.charges

    def _settle_outcome(self) -> None:
        call, exchange = self.call, self.exchange
        if exchange.ending == "rejected":
            call.outcome, call.refusal = "rejected", None
        elif exchange.status is not None and exchange.status >= 400:
            call.outcome, call.error_type = "error", call.error_type or str(exchange.status)
        elif exchange.ending == "whole" or self._finished:
            return  # some clients hang up on a stream's last event
        else:
            call.outcome = "cancelled" if exchange.ending == "cancelled" else "error"
            call.refusal = None
        call.error_type = exchange.error_type or call.error_type
        call.error_message = self._own_message() or call.error_message

    def _own_message(self) -> str | None:
        message = self.exchange.error_message
        return message and headers.label(message, self._credentials)


def _name(value: str | None) -> str | None:
    return value[:_LONGEST_NAME] if value else None


def _gap(part: str, error: Exception) -> str:
    return f"{part}_too_large" if isinstance(error, TooLarge) else f"{part}_undecoded"
