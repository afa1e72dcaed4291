"""Vertex can stream a function call's arguments as values, each at a JSON path."""

import re
from typing import Any

from modeltap.dialects.base import Json
from modeltap.dialects.shapes import as_text

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\['([^'\[]*)'\]|\["([^"\[]*)"\]""")
_MAX_DEPTH = 32


def join_arguments(partial_arguments: list[Json]) -> Json:
    by_path: dict[str, list[Any]] = {}
    for partial in partial_arguments:
        values = by_path.setdefault(as_text(partial.get("jsonPath")), [])
        values += [value for key, value in partial.items() if key.endswith("Value")]
        if "nullValue" in partial:
            values[-1] = None
    arguments: Json = {}
    for path, values in by_path.items():
        steps = [int(i) if i else a or b or c for a, i, b, c in _STEP.findall(path)]
        if values and 0 < len(steps) <= _MAX_DEPTH:
            is_text = all(type(value) is str for value in values)
            _place(arguments, steps, "".join(values) if is_text else values[-1])
    return arguments


def _place(target: Any, steps: list[Any], value: Any) -> None:
    """Set a value, making what leads to it. A path that skips list items is dropped."""
    containers: list[Any] = [[] if type(step) is int else {} for step in steps[1:]]
    for step, new in zip(steps, [*containers, value], strict=True):
        if type(target) is dict and type(step) is str:
            target = target.setdefault(step, new)
        elif type(target) is list and type(step) is int and step <= len(target):
            if step == len(target):
                target.append(new)
            target = target[step]
        else:
            return
