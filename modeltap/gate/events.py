"""What a Responses stream says on its way, which its last event need not repeat."""

from collections import defaultdict

from modeltap.dialects import Json, decode_json
from modeltap.dialects.sse import SseFraming

_PLACE = ("type", "output_index", "content_index", "summary_index")


def joined_events(stream: bytes) -> list[Json]:
    """Its events, with the deltas of each field joined into one."""
    framing, events = SseFraming(), []
    fragments: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for payload in (*framing.feed(stream), *framing.end()):
        if payload.strip() in (b"", b"[DONE]"):
            continue
        event = decode_json(payload)
        if type(event.get("delta")) is str:
            fragments[tuple([str(event.get(name)) for name in _PLACE])].append(event["delta"])
        else:
            events.append(event)
    return events + [{"type": at[0], "delta": "".join(each)} for at, each in fragments.items()]
