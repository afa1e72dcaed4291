"""`[apps.APP.tools.NAME]`: how one tool's results are read."""

from modeltap.config.section import Section
from modeltap.patterns import Pattern, compiled


class ToolConfig(Section):
    """Patterns are searched in the result's text or JSON, and outrank the provider's marker."""

    error_pattern: Pattern | None = None
    ok_pattern: Pattern | None = None  # outranks error_pattern
    read_text: bool = True  # False: no built-in reading where the API has no marker
    final: bool = False  # calling it is the task's answer, and no result follows

    def verdict(self, result: bytes) -> bool | None:
        """Whether the patterns call this result an error; None where neither matches."""
        for pattern, is_error in ((self.ok_pattern, False), (self.error_pattern, True)):
            if pattern is not None and compiled(pattern).search(result):
                return is_error
        return None
