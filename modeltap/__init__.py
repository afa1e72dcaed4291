"""Learn when a language-model feature silently gets worse, and why."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modeltap.middleware.feedback import feedback, flush
    from modeltap.middleware.logs import TraceIdFilter
    from modeltap.middleware.scopes import proxy_headers, task, tool, trace_id
    from modeltap.middleware.tap import instrument

__all__ = [
    "TraceIdFilter",
    "feedback",
    "flush",
    "instrument",
    "proxy_headers",
    "task",
    "tool",
    "trace_id",
]

# Loaded on first use, so that the command and the proxy do not pay for OpenTelemetry.
_MODULES = {
    "TraceIdFilter": "logs",
    "feedback": "feedback",
    "flush": "feedback",
    "instrument": "tap",
    "proxy_headers": "scopes",
    "task": "scopes",
    "tool": "scopes",
    "trace_id": "scopes",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'modeltap' has no attribute {name!r}")
        value = getattr(importlib.import_module(f"modeltap.middleware.{_MODULES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
