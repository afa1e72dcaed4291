"""A call's messages as the conventions' opt-in attributes."""

from collections.abc import Mapping

import msgspec

from modeltap.call import CallFields, ContentKind
from modeltap.messages import Message
from modeltap.otel import names
from modeltap.reading import read_content


def content_attributes(call: CallFields, bodies: Mapping[str, bytes | str]) -> dict[str, str]:
    """`bodies` are by hash. A message that is not among them is left out."""

    def read(kind: ContentKind, *hashes: str) -> list[Message]:
        messages = (read_content(call, kind, bodies[each]) for each in hashes if each in bodies)
        return [message for message in messages if message is not None]

    values = {
        names.SYSTEM_INSTRUCTIONS: [p for m in read("system", call.system_hash) for p in m.parts],
        names.INPUT_MESSAGES: read("message", *call.message_hashes),
        names.OUTPUT_MESSAGES: read("reply", call.reply_hash),
    }
    return {name: msgspec.json.encode(value).decode() for name, value in values.items() if value}
