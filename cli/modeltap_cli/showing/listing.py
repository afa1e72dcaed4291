"""A call as one row, and the filters that `calls` and `tail` share."""

from collections.abc import Mapping
from typing import Any

import click

from modeltap import figures
from modeltap_cli.options import with_options
from modeltap_cli.terminal import Tone

Call = Mapping[str, Any]

_ORDINARY = ("complete", "tool_call")

# Each is named as its parameter of /api/calls, which checks the value.
filter_options = with_options(
    click.option("--app", metavar="NAME", help="Only this application."),
    click.option("--environment", metavar="NAME", help="Only this environment."),
    click.option("--release", metavar="NAME", help="Only this release."),
    click.option("--upstream", metavar="NAME", help="Only this upstream."),
    click.option("--model", metavar="NAME", help="The served or the requested model."),
    click.option(
        "--outcome",
        type=str.lower,
        metavar="WORD",
        help="complete, tool_call, truncated, refused, paused, error, cancelled, rejected or "
        "unknown.",
    ),
    click.option(
        "--model-check",
        type=str.lower,
        metavar="WORD",
        help="match, mismatch, unverified or fallback.",
    ),
    click.option("--refusal", type=str.lower, metavar="WORD", help="provider, text or any."),
    click.option("--user", metavar="ID", help="Only this end user."),
    click.option("--tag", metavar="TAG", help="Only calls with this tag."),
    click.option("-q", "--search", "q", metavar="WORDS", help="Words that the call introduced."),
)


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
    return "" if call["operation"] == "side" else figures.cost(call["cost_usd"])


def tokens(call: Call) -> str:
    counts = call["input_tokens"], call["output_tokens"]
    if counts == (None, None):
        return "" if call["operation"] == "side" else figures.UNKNOWN
    return "→".join("?" if count is None else figures.count(count) for count in counts)
