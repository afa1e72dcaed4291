"""`[apps.APP.tools.NAME]`: how one tool's results are read."""

from functools import cache
from typing import Any

from pydantic import field_validator

from modeltap.config.section import Section


@cache
def _compile(pattern: str) -> Any:
    # RE2 runs in linear time, so no pattern can stall the proxy. Most processes never load it.
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"not an RE2 pattern: {reason}") from None


class ToolConfig(Section):
    """Patterns are searched in the result's text or JSON, and outrank the provider's marker."""

    error_pattern: str | None = None
    ok_pattern: str | None = None  # outranks error_pattern
    read_text: bool = True  # False: no built-in reading where the API has no marker
    final: bool = False  # calling it is the task's answer, and no result follows

    @field_validator("error_pattern", "ok_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            _compile(pattern)
        return pattern

    def verdict(self, result: bytes) -> bool | None:
        """Whether the patterns call this result an error; None where neither matches."""
        for pattern, is_error in ((self.ok_pattern, False), (self.error_pattern, True)):
            if pattern is not None and _compile(pattern).search(result):
                return is_error
        return None
