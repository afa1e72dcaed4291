"""Records large exchanges in a process of its own.

One step on a 30 MB body holds Python's lock for tens of milliseconds. On the scribe's thread, that
would stall every open stream.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from modeltap import frames
from modeltap.compression import Inflater, TooLarge, Undecodable
from modeltap.config import Config
from modeltap.recording import Exchange, Recorder
from modeltap.recording.body import Body

LARGE_BYTES = 1 << 20
_BEST_GZIP_RATIO = 1032


def is_large(exchange: Exchange) -> bool:
    return (
        exchange.request.size + exchange.reply.size > LARGE_BYTES
        or _inflates_large(exchange.request, exchange.request_headers)
        or _inflates_large(exchange.reply, exchange.response_headers)
    )


def _inflates_large(body: Body, headers: Mapping[str, str]) -> bool:
    encoding = headers.get("content-encoding")
    if not encoding or (encoding == "gzip" and body.size * _BEST_GZIP_RATIO < 2 * LARGE_BYTES):
        return False
    try:
        Inflater(encoding, LARGE_BYTES).feed(body.joined())
    except (TooLarge, Undecodable) as error:
        return isinstance(error, TooLarge)
    return False


class Porter:
    """The process starts with the first large call, and ends when they stop coming."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._config: Config | None = None  # that of the recorder which the process has

    def frame(self, exchange: Exchange, config: Config) -> bytes:
        """A call gets two live processes: it may be what kills them."""
        if self._process is not None and self._process.poll() is not None:
            self.rest()
        try:
            return self._ask(exchange, config)
        except (OSError, EOFError, pickle.PickleError):
            self.rest()
            return self._ask(exchange, config)

    def forget(self) -> None:
        self._config = None

    def rest(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process:
                self._process.kill()
        self._process = self._config = None

    def _ask(self, exchange: Exchange, config: Config) -> bytes:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # out of reach of Ctrl-C; it ends with its input
            )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        pickle.dump((None if config is self._config else config, exchange), self._process.stdin)
        self._process.stdin.flush()
        frame: bytes = pickle.load(self._process.stdout)
        self._config = config
        return frame


def _serve() -> None:
    # A user's check must neither read from the worker nor print to it.
    with open(os.dup(0), "rb") as jobs, open(os.dup(1), "wb") as results:  # noqa: PTH123
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        while True:
            config, exchange = pickle.load(jobs)
            if config is not None:
                recorder = Recorder(config)
            pickle.dump(frames.frame(recorder.record(exchange)), results)
            results.flush()


if __name__ == "__main__":
    # No traceback: it could quote the call.
    with suppress(Exception):
        _serve()
