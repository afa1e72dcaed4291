"""The conversation that `show` prints."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import msgspec

from modeltap import figures
from modeltap.call import CONTENT_EXPIRED
from modeltap.messages import Media, Reasoning, Text, ToolCall, ToolResult
from modeltap.transcript import Item, Speech, Step
from modeltap.turns.tool_errors import has_failed
from modeltap_cli.showing.found import FoundCall
from modeltap_cli.showing.prose import Bound, hanging, quoted
from modeltap_cli.terminal import one_line, paint

_SYSTEM = Bound(lines=3, characters=220)
_BRIEF = Bound(lines=6, characters=450)
_MESSAGE = Bound(lines=15, characters=1200)
_REPLY = Bound(lines=60, characters=5000)
_OPENING, _CLOSING = 2, 18  # the messages shown of a long history
_ARGUMENTS_INLINE = 200
_TOOL_GUTTER = "    │ "


def step_lines(call: FoundCall, step: Step, *, everything: bool) -> Iterator[str]:
    for remark in _remarks(call, step):
        yield from hanging("", f"({remark})", "dim")
    request, left_out = step.request, len(step.request) - _OPENING - _CLOSING
    if left_out > 1 and not everything:
        yield from _speeches(request[:_OPENING], everything)
        yield paint(f"({left_out:,} messages left out; --all shows them)", "dim")
        request = request[-_CLOSING:]
    yield from _speeches(request, everything)
    if step.reply and step.reply.items:
        yield paint("assistant (the reply)", "bold")
        for item in step.reply.items:
            yield from _item(item, _REPLY, everything)
    elif call.content == "missing" and call.reply_hash and not step.reply:
        yield paint("(The reply is missing from the store.)", "dim")


def _remarks(call: FoundCall, step: Step) -> Iterator[str]:
    if call.operation == "side":
        yield "A side request: no model answered it, and it counts in no rate."
    elif call.not_sampled:
        yield "Not sampled: this app keeps the text of only some conversations."
    elif CONTENT_EXPIRED in call.gaps:
        yield "The message text of this call has expired."
    elif call.content == "not_kept":
        yield "No message text was kept for this call."
    elif call.content == "omitted":
        yield f"Too much to load at once; see `modeltap show {call.span_id}`."
    if call.previous_response_id:
        yield f"Continues {call.previous_response_id}, whose history the provider holds."
    if step.repeated:
        yield f"{figures.plural(step.repeated, 'message')} as above"
    if step.missing:
        yield f"{figures.plural(step.missing, 'message')} missing from the store"


def _speeches(speeches: Sequence[Speech], everything: bool) -> Iterator[str]:
    speaker = None
    for speech in speeches:
        # Some APIs make an item of each tool call; they read better under one heading.
        is_new_turn = speech.role != "system" and isinstance(speech.items[0].part, Text)
        if speech.role != speaker or is_new_turn:
            yield paint(speech.role, "bold")
        speaker = speech.role
        for item in speech.items:
            yield from _item(item, _SYSTEM if speech.role == "system" else _MESSAGE, everything)


def _item(item: Item, text_bound: Bound, everything: bool) -> Iterator[str]:
    part, brief = item.part, None if everything else _BRIEF
    if isinstance(part, Text):
        yield from quoted(part.content, None if everything else text_bound)
    elif isinstance(part, Reasoning):
        yield paint(f"  [reasoning{'' if part.content else ', encrypted'}]", "dim")
        yield from quoted(part.content, brief, _TOOL_GUTTER) if part.content else ()
    elif isinstance(part, ToolCall):
        yield from _tool_call(part, brief)
        for result in item.results:
            yield from _tool_result(cast(ToolResult, result.part), "", brief)
    elif isinstance(part, ToolResult):
        yield from _tool_result(part, f" of {part.name or part.id or 'a tool'}", brief)
    elif isinstance(part, Media):
        size = figures.size(part.size) if part.size else ""
        facts = (part.media_type, size, (part.uri or "")[:200])
        yield from hanging("  ", f"[{', '.join(filter(None, facts))}]", "dim")
    else:
        yield from hanging("  ", f"[{part.kind}]", "dim")
        yield from quoted(_as_text(part.value), None if everything else _SYSTEM, _TOOL_GUTTER)


def _tool_call(tool: ToolCall, bound: Bound | None) -> Iterator[str]:
    arguments = _as_text(tool.arguments)
    name = f"{tool.name} (malformed arguments)" if tool.malformed else tool.name
    if len(arguments) <= _ARGUMENTS_INLINE and one_line(arguments) == arguments:
        yield from hanging("  → ", f"{name} {arguments}", "accent")
    else:
        yield from hanging("  → ", name, "accent")
        yield from quoted(arguments, bound, _TOOL_GUTTER)


def _tool_result(result: ToolResult, whose: str, bound: Bound | None) -> Iterator[str]:
    failed = has_failed(result)
    kind = "error" if failed else "result"
    yield from hanging("  ← ", kind + whose, "bad" if failed else "accent")
    yield from quoted(_as_text(result.response), bound, _TOOL_GUTTER)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
