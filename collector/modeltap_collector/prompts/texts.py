"""Reads the system prompts of stored calls."""

from collections.abc import Sequence
from functools import partial

from modeltap.call import Call, CallFields, ContentKind
from modeltap.reading import stored_message
from modeltap.turns.facts import digest, without_nonce
from modeltap_collector.calls.contents import load_contents
from modeltap_collector.prompts.templates import plain
from modeltap_collector.store import Store

_MOST_LEADING_MESSAGES = 16


def read_prompts(store: Store, calls: Sequence[Call]) -> dict[int, str]:
    """The system prompt and the leading system messages as one text, by `turn.instructions`."""
    parts: dict[int, list[str]] = {call.turn.instructions: [] for call in calls}
    unread = {instructions: instructions for instructions in parts}
    # Position -1 is the system prompt. Reading stops once the parts add up to the call's hash.
    for position in range(-1, _MOST_LEADING_MESSAGES):
        wanted = partial(_piece_at, position)
        bodies = load_contents(store, calls, wanted)
        going_on = []
        for call in calls:
            key, kind = call.turn.instructions, _kind_at(position)
            message = stored_message(call, kind, bodies.get("".join(wanted(call))))
            if message and message.role == "system":
                parts[key].append(message.text)
                unread[key] ^= digest(without_nonce(message.text))
            if unread[key] and (position < 0 or (message and message.role == "system")):
                going_on.append(call)
        calls = going_on
    return {key: plain("\n\n".join(texts)) for key, texts in parts.items()}


def _kind_at(position: int) -> ContentKind:
    return "system" if position < 0 else "message"


def _piece_at(position: int, call: CallFields) -> Sequence[str]:
    return [call.system_hash] if position < 0 else call.message_hashes[position : position + 1]
