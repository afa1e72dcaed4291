"""Judging and replay. It reaches the collector through the JSON API alone."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modeltap_evals.replay.run import Watcher, run_replay
    from modeltap_evals.replay.settings import Settings, Variant
    from modeltap_evals.replay.summary import Summary

__all__ = ["Settings", "Summary", "Variant", "Watcher", "run_replay"]

# Loaded on first use, so that the judge and datasets do not pay for numpy and aiohttp.
_MODULES = {
    "Settings": "settings",
    "Summary": "summary",
    "Variant": "settings",
    "Watcher": "run",
    "run_replay": "run",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.replay.{_MODULES[name]}"), name)
