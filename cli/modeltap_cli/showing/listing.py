"""A call as one row."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, cast

from modeltap import figures
from modeltap.call import Billed, CallFields, billed
from modeltap_cli.terminal import Tone

Call = Mapping[str, Any]

_ORDINARY = ("complete", "tool_call")


def model(call: Call) -> str:
    return str(call["served_model"] or call["requested_model"] or call["path"])


def verdict(call: Call) -> tuple[str, Tone | None]:
    """The outcome, or what is wrong with a call that ended in the ordinary way."""
    outcome, status = call["outcome"], call["status"] or 0
    if call["operation"] == "side":
        return ("side" if status < 400 else f"side {status}"), "dim"
    if outcome == "error" and status >= 400:
        return f"error {status}", "bad"
    words = [] if outcome in _ORDINARY else [outcome]
    if call["refusal"] == "text":
        words.append("declined")
    if call["fallback"]:
        words.append("fallback")
    elif call["model_check"] == "mismatch" and outcome != "rejected":
        words.append("mismatch")
    if not words:
        return outcome, None
    return "+".join(words), "bad" if outcome in ("error", "rejected") else "warn"


def cost(call: Call) -> str:
    return "" if call["operation"] == "side" else figures.cost(_billed(call).cost_usd)


def tokens(call: Call) -> str:
    if call["operation"] == "side":
        return ""
    bill = _billed(call)
    counts = bill.input_tokens, bill.output_tokens
    if counts == (None, None):
        return figures.UNKNOWN
    return "→".join("?" if count is None else figures.count(count) for count in counts)


def _billed(call: Call) -> Billed:
    return billed(cast(CallFields, SimpleNamespace(**call)))
