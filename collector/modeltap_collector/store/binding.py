"""Prepares a query's `{name:Type}` parameters."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from clickhouse_connect.driver.binding import format_bind_value, format_str

Parameters = Mapping[str, Any]

# A server takes 128 KB in one parameter, and what stands in front of it may take a far shorter URL.
_LONGEST_PARAMETER = 1000
_PLACEHOLDER = re.compile(r"\{(\w+):([^{}]+)\}")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def bind(sql: str, parameters: Parameters | None) -> tuple[str, dict[str, Any] | None]:
    """Long values become quoted literals in the query, which travels in the request's body."""
    short: dict[str, Any] = {}

    def place(found: re.Match[str]) -> str:
        name, sql_type = found.groups()
        if not parameters or name not in parameters:
            return found[0]
        value = _plain(parameters[name])
        text = format_bind_value(value) if isinstance(value, list | tuple) else value
        if isinstance(text, str) and len(text) > _LONGEST_PARAMETER:
            return f"CAST({format_str(text)}, {format_str(sql_type)})"
        short[name] = value
        return found[0]

    return _PLACEHOLDER.sub(place, sql), short or None


def each_number(name: str, sql_type: str = "UInt64") -> str:
    """SQL for each number of a parameter that joins them by commas: far faster than an array."""
    return f"to{sql_type}OrZero(arrayJoin(splitByChar(',', {{{name}:String}})))"


def microseconds(moment: datetime) -> int:
    """As `toUnixTimestamp64Micro` gives it. The store takes a time without a zone as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def _plain(value: Any) -> Any:
    """The client would cut a datetime to whole seconds, and fail on a lone surrogate."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, list | set | frozenset):
        return [_plain(item) for item in value]
    return value
