"""A stream that is one JSON array of objects, as Gemini sends without `alt=sse`."""

import re

# Everything up to the next quote, or to a backslash whose partner has yet to arrive.
_STRING_BODY = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
# Everything up to the next brace, or to a string whose end has yet to arrive.
_NO_BRACES = re.compile(rb'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
_QUOTE, _OPENING_BRACE = b'"{'


class JsonArrayFraming:
    """Gives each outermost object, whatever stands between them."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._scanned = 0
        self._depth = 0
        self._in_string = False
        self._start = 0  # of the open object

    @property
    def pending(self) -> int:
        return len(self._rest)

    def feed(self, data: bytes) -> list[bytes]:
        rest = self._rest
        rest += data
        payloads: list[bytes] = []
        while True:
            if self._depth == 0:
                start = rest.find(b"{", self._scanned)
                if start < 0:
                    self._scanned = len(rest)
                    return payloads
                self._start, self._scanned, self._depth = start, start + 1, 1
            if not self._scan():
                return payloads
            payloads.append(bytes(rest[self._start : self._scanned]))
            del rest[: self._scanned]
            self._scanned = 0

    def end(self) -> list[bytes]:
        self._rest.clear()
        self._scanned, self._depth, self._in_string = 0, 0, False
        return []

    def _scan(self) -> bool:
        """Move on through the open object, and say whether it has closed."""
        rest = self._rest
        while self._depth:
            skipped = (_STRING_BODY if self._in_string else _NO_BRACES).match(rest, self._scanned)
            assert skipped is not None  # both patterns match nothing, too
            self._scanned = at = skipped.end()
            if at == len(rest) or (self._in_string and rest[at] != _QUOTE):
                return False
            if rest[at] == _QUOTE:
                self._in_string = not self._in_string
            else:
                self._depth += 1 if rest[at] == _OPENING_BRACE else -1
            self._scanned += 1
        return True
