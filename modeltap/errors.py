"""The failure that users can fix."""

from collections.abc import Mapping
from typing import Any

# pydantic names these in Python's words.
_EXPECTED = {
    **dict.fromkeys(("tuple_type", "list_type"), "Expected a list"),
    **dict.fromkeys(
        ("model_type", "dict_type", "model_attributes_type"), "Expected keys and values"
    ),
}


class ModeltapError(Exception):
    """Its message is a sentence that names the cause; the command prints it without a traceback."""


def reason_of(fault: Mapping[str, Any]) -> str:
    """What one of a pydantic error's `errors()` says, to go inside a sentence."""
    if fault["type"] == "too_short":
        return f"Expected at least {fault['ctx']['min_length']} in the list"
    said = str(fault["msg"]).removeprefix("Value error, ").rstrip(".")
    return _EXPECTED.get(fault["type"], said)
