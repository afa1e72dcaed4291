"""Reading JSON whose shape nobody promises: a value of the wrong type counts as absent."""

from typing import Any

from modeltap.dialects.base import Json

# No call comes near this, and sums of a few such counts still fit 32 bits.
MAX_TOKEN_COUNT = 500_000_000


def as_object(value: Any) -> Json:
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else []


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def as_name(value: Any) -> str | None:
    """A model, id or reason. Providers send an empty string where they have none."""
    return value if type(value) is str and value else None


def as_index(value: Any, default: int = 0) -> int:
    return value if type(value) is int else default


def as_count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value <= MAX_TOKEN_COUNT else None
    if type(value) is float and value.is_integer():
        return as_count(int(value))
    return None


def header_count(value: str | None) -> int | None:
    return as_count(int(value)) if value and len(value) < 12 and value.isdecimal() else None


def total(*counts: int | None) -> int | None:
    """The sum of the counts that were reported, or None if none was."""
    result = None
    for count in counts:
        if count is not None:
            result = count if result is None else result + count
    return result


def objects(value: Any) -> list[Json]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def first_object(value: Any) -> Json:
    return value[0] if type(value) is list and value and type(value[0]) is dict else {}


def without(value: Json, *keys: str) -> Json:
    return {key: item for key, item in value.items() if key not in keys}


def update_reported(target: Json, source: Json) -> None:
    """Overwrite with the fields that hold a value: in a stream, null means "no news"."""
    for key, value in source.items():
        if (value is not None and value != "") or key not in target:
            target[key] = value
