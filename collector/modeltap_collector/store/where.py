"""Builds the conditions of a query, keeping values out of its text."""

from typing import Any

from modeltap.privacy.pseudonyms import stored_forms

KEYS_TYPE = "Array(Tuple(DateTime64(6), String))"  # of rows keyed by a start and a span id


class Where:
    """Conditions that all must hold, with the values that they compare against."""

    def __init__(self) -> None:
        self.conditions: list[str] = []
        self.parameters: dict[str, Any] = {}
        self.join = ""  # set by a sort that needs another table

    def bind(self, value: Any, sql_type: str = "String") -> str:
        """The placeholder to write into a condition in place of `value`."""
        name = f"p{len(self.parameters)}"
        self.parameters[name] = value
        return f"{{{name}:{sql_type}}}"

    def bind_label(self, value: str) -> str:
        """A list, as an app that masks personal data may have stored a pseudonym for it."""
        return self.bind(stored_forms(value), "Array(String)")

    def add(self, condition: str) -> "Where":
        self.conditions.append(f"({condition})")
        return self

    def keyed_in(self, query: str, *, negated: bool = False) -> None:
        """Rows whose `started_at` and `span_id` the query gives, under those names."""
        # A set of two numbers is probed twice as fast as one with a string.
        key = "started_at, cityHash64(span_id)"
        self.add(f"({key}) {'NOT IN' if negated else 'IN'} (SELECT {key} FROM ({query}))")

    def between(self, column: str, since: Any, until: Any) -> None:
        for operator, moment in ((">=", since), ("<", until)):
            if moment is not None:
                self.add(f"{column} {operator} {self.bind(moment, 'DateTime64(6)')}")

    def __str__(self) -> str:
        return " AND ".join(self.conditions) or "1"
