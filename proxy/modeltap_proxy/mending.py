"""Gives spooled records the content that they left out because earlier ones had carried it."""

from collections.abc import Iterator
from datetime import date

from modeltap import frames
from modeltap.call import Record, content_day, hashes_of


def with_all_content(data: bytes, earlier: bytes) -> bytes:
    """The frames of `data`, needing nothing from `earlier`. Damaged ones stay as they are."""
    carried = {c.hash: c for record, _ in _read(earlier) if record for c in record.contents}
    given: set[tuple[str, date, str]] = set()
    mended = []
    for record, as_it_is in _read(data):
        if record is None:
            mended.append(as_it_is)
            continue
        call = record.call
        app, day = call.app, content_day(call)
        given.update((app, day, content.hash) for content in record.contents)
        for each in hashes_of(call):
            if each in carried and (app, day, each) not in given:
                record.contents.append(carried[each])
                given.add((app, day, each))
        mended.append(frames.frame(record))
    return b"".join(mended)


def _read(data: bytes) -> Iterator[tuple[Record | None, bytes]]:
    end = 0
    for payload, is_whole in frames.payloads(data):
        start, end = end, end + len(payload) + is_whole * frames.PREFIX_SIZE
        record = frames.record_in(payload, is_whole)
        yield record, b"" if record else data[start:end]
