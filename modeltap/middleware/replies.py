"""Copies a reply's bytes as the application reads them, through the gate where there is one."""

import functools
import importlib
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from types import ModuleType
from typing import Any

from modeltap.dialects import error_response
from modeltap.gate import REJECTION_STATUS, Gate, Rejection
from modeltap.middleware.flight import Flight


class _Tee:
    """The logic of a reply's stream, without the reading."""

    def __init__(self, response: Any, flight: Flight, gate: Gate | None) -> None:
        self.rejection: Rejection | None = None
        self._flight, self._gate = flight, gate
        self._stream = response.stream
        self._http = _library_of(response)
        self._exchange = flight.exchange
        # A side request's body is not kept: it may be a file, or a token.
        self._keeps = self._exchange.target.route is not None
        self._has_passed = False
        self._first = b""
        self._failure: Exception | None = None

    def __del__(self) -> None:
        self._flight.land("cancelled")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def take_whole(self, body: bytes) -> None:
        try:
            self._take(body)
            self._finish()
        except Rejection as rejection:
            self._has_passed = False
            self._reject(rejection)

    def _take(self, chunk: bytes) -> bytes:
        if self._keeps:
            self._exchange.reply.add(chunk)
        if self._gate is None:
            return chunk
        passed = self._gate.feed(chunk)
        self._has_passed |= bool(passed)
        return passed

    def _finish(self) -> bytes | None:
        rest = self._gate.finish() if self._gate else b""
        self._flight.land("whole")
        return rest

    def _stop(self, error: BaseException) -> bytes | None:
        """The stream's last bytes, or None where the error is the application's to see."""
        if isinstance(error, Rejection):
            return self._reject(error)
        self._flight.fail(error)
        return None

    def _reject(self, rejection: Rejection) -> bytes:
        """What ends a stream that has begun. One that has not is replaced as a whole."""
        assert self._gate is not None
        exchange = self._exchange
        exchange.error_type, exchange.error_message = rejection.code, rejection.message
        if not self._has_passed:
            exchange.own_status, self.rejection = REJECTION_STATUS, rejection.with_traceback(None)
        self._flight.land("rejected")
        events = self._gate.error_events(rejection) if self._has_passed else b""
        if events is None:
            raise self._http.ReadError(rejection.message) from None
        return events


class _SyncTee(_Tee):
    _rest: Iterator[bytes] | None = None

    def __iter__(self) -> Iterator[bytes]:
        if self._failure:
            raise self._failure
        if self._first:
            yield self._first
        yield from self._rest or self._chunks()

    def close(self) -> None:
        self._rest = None
        self._flight.land("cancelled")
        self._stream.close()

    def hold(self) -> None:
        """Read until the gate lets something through."""
        self._rest = self._chunks()
        try:
            self._first = next(self._rest, b"")
        except Exception as error:
            self._failure = error

    def _chunks(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                if passed := self._take(chunk):
                    yield passed
            last = self._finish()
        except BaseException as error:
            if (last := self._stop(error)) is None:
                raise
        if last:
            yield last


class _AsyncTee(_Tee):
    _rest: AsyncGenerator[bytes, None] | None = None

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._resumed(self._rest) if self._rest else self._chunks()

    async def aclose(self) -> None:
        self._rest = None
        self._flight.land("cancelled")
        await self._stream.aclose()

    async def hold(self) -> None:
        self._rest = self._chunks()
        try:
            self._first = await anext(self._rest, b"")
        except Exception as error:
            self._failure = error

    async def _resumed(self, rest: AsyncGenerator[bytes, None]) -> AsyncIterator[bytes]:
        async with aclosing(rest):
            if self._failure:
                raise self._failure
            yield self._first
            async for chunk in rest:
                yield chunk

    async def _chunks(self) -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(aiter(self._stream)) as chunks:
                async for chunk in chunks:
                    if passed := self._take(chunk):
                        yield passed
            if self._gate and self._gate.may_take_long:
                last = await async_library().to_thread.run_sync(self._finish)
            else:
                last = self._finish()
        except BaseException as error:
            if (last := self._stop(error)) is None:
                raise
        if last:
            yield last


def tee(response: Any, flight: Flight, *, is_async: bool) -> Any:
    """Start copying. Gives the new stream if it is gated, and so must be held first."""
    gate = flight.take_head(response)
    stream = _tee_class(_library_of(response), is_async)(response, flight, gate)
    if not response.is_stream_consumed:
        response.stream = stream
        return stream if gate else None
    # A mock transport or an earlier hook has read it all.
    stream.take_whole(response.content)
    if stream.rejection:
        replace(response, flight, stream.rejection)
    return None


def replace(response: Any, flight: Flight, rejection: Rejection) -> None:
    """Turn the response into the proxy's rejection. A hook cannot return another one."""
    route = flight.exchange.target.route
    headers, body = error_response(route, REJECTION_STATUS, rejection.code, rejection.message)
    headers["x-should-retry"] = "false"
    library = _library_of(response)
    own = library.Response(
        REJECTION_STATUS, headers=headers, content=body, request=response.request
    )
    response.__dict__ = own.__dict__


def async_library() -> ModuleType:
    """The SDKs also run under trio, through anyio, which they bring along."""
    importlib.import_module("anyio.to_thread")
    return sys.modules["anyio"]


def _library_of(response: Any) -> ModuleType:
    """httpx2 or httpx: the SDKs take either, and neither is a dependency of ours."""
    return sys.modules[type(response).__mro__[-2].__module__.partition(".")[0]]


@functools.cache
def _tee_class(library: ModuleType, is_async: bool) -> type:
    bases = (_AsyncTee, library.AsyncByteStream) if is_async else (_SyncTee, library.SyncByteStream)
    return type("RecordedStream", bases, {})
