"""Holds a reply back until it is known to come from the model that was asked for."""

from modeltap.compression import Inflater
from modeltap.config import AppConfig
from modeltap.dialects import DECODE_ERRORS, Dialect, Options, decode_json
from modeltap.recording import Exchange, reading
from modeltap.recording.body import MAX_BODY

# SDKs retry 408, 409, 429 and 5xx, and Codex retries nearly all but 400.
REJECTION_STATUS = 400
HEAVY_BYTES = 1 << 20


class Rejection(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Gate:
    """Give it each chunk after adding that to `exchange.reply`, and send what it gives back.

    The reply's status and headers must wait for the first bytes that it lets through.
    """

    def __init__(self, exchange: Exchange, app: AppConfig, dialect: Dialect) -> None:
        self._exchange = exchange
        self._app = app
        self._dialect = dialect
        self._content_type = exchange.response_headers.get("content-type", "")
        self._encoding = exchange.response_headers.get("content-encoding", "")
        self._decoder = dialect.stream_decoder(self._content_type)
        self._named_in_headers = dialect.read_reply({}, exchange.response_headers).served_model
        self._inflater: Inflater | None = None
        self._options: Options | None = None
        self._held = bytearray()
        self._checked: str | None = None
        self._is_blind = False  # the reply cannot be read, so its model is unverified

    @property
    def is_stream(self) -> bool:
        return self._decoder is not None

    @property
    def may_take_long(self) -> bool:
        """Whether `finish` would stall an event loop."""
        return self._exchange.request.size + self._exchange.reply.size > HEAVY_BYTES

    def feed(self, chunk: bytes) -> bytes:
        self._held += chunk
        self._is_blind |= len(self._held) > MAX_BODY
        decoder = self._decoder
        if decoder is not None and not self._is_blind:
            try:
                self._inflater = self._inflater or Inflater(self._encoding, MAX_BODY)
                decoder.feed(self._inflater.feed(chunk))
            except DECODE_ERRORS:
                self._is_blind = True
        if self._is_blind:
            return self._release(0)
        if decoder is None:
            return b""
        self._check(self._named_in_headers or decoder.served_model)
        if not (self._checked or decoder.has_output):
            return b""
        # Whole events only, so that an error can follow them.
        return self._release(0 if self._encoding else decoder.pending)

    def finish(self) -> bytes:
        try:
            decoder = self._decoder
            body = (
                decoder.body()
                if decoder
                else reading.reply_body(self._exchange, self._dialect).value
            )
        except DECODE_ERRORS:
            return self._release(0)
        reply = self._dialect.read_reply(body, self._exchange.response_headers)
        self._check(reply.served_model, fell_back=reply.fallback)
        return self._release(0)

    def error_events(self, rejection: Rejection) -> bytes | None:
        """What fails a stream that has begun; None where only cutting it short can."""
        if self._encoding or not self.is_stream:
            return None
        return self._dialect.stream_error(self._content_type, rejection.code, rejection.message)

    def _release(self, keep: int) -> bytes:
        end = max(len(self._held) - keep, 0)
        released = bytes(self._held[:end])
        del self._held[:end]
        return released

    def _check(self, served: str | None, *, fell_back: bool = False) -> None:
        if not served or served == self._checked:
            return
        self._checked = served
        target, options = self._exchange.target, self._request_options()
        verdict = reading.model_verdict(target, options, self._app.models, served, fell_back)
        if verdict.result == "mismatch" and not verdict.fallback:
            asked = (target.route and target.route.deployment) or reading.requested_model(
                target, options
            )
            raise Rejection(
                "model_mismatch",
                f"modeltap rejected this reply: the call asked for {str(asked)[:200]} "
                f"but was served {served[:200]}.",
            )

    def _request_options(self) -> Options:
        if self._options is None:
            try:
                options = reading.request_parts(self._exchange, self._dialect).options
                self._options = self._dialect.read_options(decode_json(options))
            except DECODE_ERRORS:
                self._options = Options()
        return self._options
