"""Keeps the middleware's own failures away from the application."""

import logging
import traceback
from types import TracebackType

log = logging.getLogger("modeltap")


class _Harmless:
    """Swallows an exception, and logs each kind once."""

    def __init__(self) -> None:
        self._logged: set[tuple[str, str]] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> bool:
        if kind is None or not issubclass(kind, Exception):
            return False
        # Its text could quote a call or a key, so only its place is shown.
        frame = traceback.extract_tb(trace)[-1]
        fault = (kind.__name__, f"{frame.filename}:{frame.lineno}")
        if fault not in self._logged:
            self._logged.add(fault)
            log.error("modeltap could not record something: %s at %s.", *fault)
        return True


harmless = _Harmless()
