"""A conservative reading of a tool's result, for APIs that have no error marker.

Only a result that is an error as a whole counts. A page that mentions one, or a test run that
prints one, comes from a tool that worked.
"""

import re
from typing import Any

import msgspec

from modeltap.messages import ToolResult

_HEAD = 400
_LONGEST_OBJECT = 4096

# What Python, openai-agents, MCP servers and Claude Code put first when a tool raises.
_CRASH = re.compile(
    r"Traceback \(most recent call last\):\s+File "
    r"|An error occurred while (?:running|parsing|executing) "
    r"|Error (?:executing|calling|invoking|running) tool\b"
    r"|MCP error -?\d|<tool_use_error>"
)
# What pydantic-ai and LangGraph put last.
_RETRY_PROMPTS = ("Fix the errors and try again.", "Please fix your mistakes.")
_ERROR_LINE = re.compile(
    r"(?:[\w.]{0,80}(?:Error|Exception)|error|ERROR|Tool error)(?::\s|\(['\"])"
)
_STACK_FRAME = re.compile(r"\n\s+at \S.*:\d")
# Covers str() of a Python dict, and objects too long to be worth parsing.
_ERROR_FIRST = re.compile(r"""\{\s*["']error["']\s*:\s*(?:["'][^"']|\{\s*["']|[Tt]rue)""")
_WRAPPERS = frozenset({"result", "output", "content", "return_value"})
_ERROR_DETAILS = frozenset({"error", "errors", "detail", "details", "stack", "traceback"})


def has_failed(result: ToolResult) -> bool:
    """By the client's marker, and only without one by its text."""
    return reads_as_error(result.response) if result.is_error is None else result.is_error


def reads_as_error(result: Any) -> bool:
    if isinstance(result, str):
        return _is_error_text(result)
    if isinstance(result, dict):
        if len(result) == 1 and not _WRAPPERS.isdisjoint(result):
            (inner,) = result.values()
            return _is_error_object(inner) if isinstance(inner, dict) else reads_as_error(inner)
        return _is_error_object(result)
    return False


def _is_error_text(text: str) -> bool:
    head = text[:_HEAD].lstrip()
    if head[:1] == "{":
        return _is_error_json(text, head)
    if text.endswith(_RETRY_PROMPTS) or _CRASH.match(head):
        return True
    if ":" not in head[:100] and "(" not in head[:100]:
        return False
    if not _ERROR_LINE.match(head):
        return False
    # A document can open with an error's name too, but then goes on in prose.
    is_one_line = len(text) <= _HEAD and "\n" not in head.rstrip()
    return is_one_line or _STACK_FRAME.search(head) is not None


def _is_error_json(text: str, head: str) -> bool:
    if len(text) <= _LONGEST_OBJECT:
        try:
            return _is_error_object(msgspec.json.decode(text))
        except (ValueError, RecursionError):
            pass
    return _ERROR_FIRST.match(head) is not None


def _is_error_object(fields: dict[str, Any]) -> bool:
    if fields.get("isError") is True or fields.get("is_error") is True:
        return True
    if "exit_code" in fields or "returncode" in fields:
        return False  # the command ran; what it found is the answer
    error = fields.get("error") or (fields.get("errors") if len(fields) <= 2 else None)
    says_so = (
        error is True
        or (bool(error) and isinstance(error, str | dict | list))
        or fields.get("status") == "error"
        or fields.get("success") is False
        or fields.get("ok") is False
    )
    # Beside a payload, such fields describe the data rather than the tool.
    return says_so and not any(
        value and isinstance(value, dict | list) and name not in _ERROR_DETAILS
        for name, value in fields.items()
    )
