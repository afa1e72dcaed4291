"""Checks of a reply's JSON."""

import json
from functools import lru_cache
from typing import Any

import msgspec

from modeltap.checks.subject import Subject
from modeltap.checks.verdict import NO_ANSWER_YET, Verdict, failed_on
from modeltap.config.checks import JsonSchema, ToolArguments

_BACKTRACK_LIMIT = 100_000


@lru_cache(maxsize=256)
def validator_of(schema: str | bytes) -> Any:
    """Raises ValueError for a bad schema. A tool's comes from the caller, so nothing is fetched."""
    import jsonschema_rs

    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=_BACKTRACK_LIMIT)
    return jsonschema_rs.validator_for(json.loads(schema), pattern_options=patterns, offline=True)


def fits_schema(check: JsonSchema, subject: Subject) -> Verdict:
    if subject.outcome == "tool_call":
        return NO_ANSWER_YET
    faults = []
    for choice in subject.choices:
        try:
            value = msgspec.json.decode(choice.text)
        except (ValueError, RecursionError) as error:
            return Verdict(False, "The reply is not JSON", str(error))
        faults += _faults(check.json_schema, value)
    return failed_on(faults, "The reply does not fit the schema")


def valid_tool_arguments(check: ToolArguments, subject: Subject) -> Verdict:
    calls = subject.tool_calls
    if not calls:
        return Verdict(None, "The reply calls no tool")
    schemas, faults = subject.prompt.tools, []
    for call in calls:
        if call.malformed:
            faults.append(f"{call.name}: the arguments are not JSON")
        elif schemas and call.name not in schemas:  # none: the provider holds the tools
            faults.append(f"{call.name}: no such tool was offered")
        elif schema := schemas.get(call.name):
            faults += [f"{call.name}: {fault}" for fault in _faults(schema, call.arguments)]
    return failed_on(faults, "A tool call is not valid")


def _faults(schema: dict[str, Any], value: Any) -> list[str]:
    validator = validator_of(msgspec.json.encode(schema))
    if validator.is_valid(value):
        return []
    error = next(validator.iter_errors(value))
    path = "/".join(map(str, error.instance_path))
    return [f"at /{path}: {error.message}"]
