"""The spool's format, on disk and on the way to the collector.

A segment is HEADER and then frames. A frame is a marker, the payload's length and CRC-32, and one
`Record` as MessagePack. Damage to one frame costs that record alone: the reader finds the next
marker. UTF-8 never holds the byte 0xFF, so recorded text cannot pose as a marker.
"""

import os
import struct
import zlib
from collections.abc import Iterator

import msgspec

from modeltap.call import Record

VERSION = 1
FAMILY = b"modeltap-spool "
HEADER = b"%b%d\n" % (FAMILY, VERSION)
MEDIA_TYPE = f"application/vnd.modeltap.spool.v{VERSION}"
MAX_PAYLOAD = 160 << 20
MAX_STRETCHES = 1000  # past this many in one batch, damage that runs together is one stretch

_MARKER = b"\xff\x00mt"
_PREFIX = struct.Struct("<4sII")
PREFIX_SIZE = _PREFIX.size
_encode = msgspec.msgpack.Encoder().encode
decode_record = msgspec.msgpack.Decoder(Record).decode


def frame(record: Record) -> bytes:
    payload = _encode(record)
    if len(payload) > MAX_PAYLOAD:
        raise ValueError("a reader would take so large a record for damage")
    return _PREFIX.pack(_MARKER, len(payload), zlib.crc32(payload)) + payload


def record_in(payload: bytes | memoryview, is_whole: bool) -> Record | None:
    """For what `payloads` gives. None: it is damaged, or no record."""
    try:
        return decode_record(payload) if is_whole else None
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def frame_size(data: bytes, offset: int = 0) -> int | None:
    """The size that the frame at `offset` declares, or None where no frame starts there."""
    if len(data) - offset < PREFIX_SIZE:
        return None
    marker, length, _ = _PREFIX.unpack_from(data, offset)
    return PREFIX_SIZE + length if marker == _MARKER and 0 < length <= MAX_PAYLOAD else None


def next_marker(data: bytes, offset: int) -> int:
    found = data.find(_MARKER, offset)
    return len(data) if found < 0 else found


def payloads(data: bytes) -> Iterator[tuple[memoryview, bool]]:
    """Each frame's payload with True, and each damaged stretch with False."""
    view, offset = memoryview(data), 0
    damaged_from, stretches = 0, 0
    # False markers could have the same bytes summed again and again. Once this much has been
    # summed in vain, only frames that hold no further marker are tried.
    patience = 4 * len(data)
    while offset < len(data):
        size = frame_size(data, offset)
        if size and offset + size <= (len(data) if patience > 0 else next_marker(data, offset + 1)):
            payload = view[offset + PREFIX_SIZE : offset + size]
            if zlib.crc32(payload) == _PREFIX.unpack_from(data, offset)[2]:
                if damaged_from < offset:
                    yield view[damaged_from:offset], False
                yield payload, True
                damaged_from = offset = offset + size
                continue
            patience -= size
        offset, stretches = next_marker(data, offset + 1), stretches + 1
        if stretches <= MAX_STRETCHES or offset == len(data):
            yield view[damaged_from:offset], False
            damaged_from = offset


def read_batch(descriptor: int, offset: int, size: int, limit: int, is_sealed: bool) -> bytes:
    """About `limit` bytes of a segment of `size`, never ending inside a sound frame.

    Damage goes too, to be counted. Only a checksum shows that a length can be trusted.
    """
    left = max(size - offset, 0)
    data = os.pread(descriptor, min(limit, left), offset)
    first = frame_size(data) or PREFIX_SIZE
    if len(data) < first <= left:
        data = os.pread(descriptor, first, offset)
    end = whole_until = 0
    for payload, is_whole in payloads(data):
        end += len(payload) + is_whole * PREFIX_SIZE
        whole_until = end if is_whole else whole_until
    if whole_until or (first > left and not is_sealed):  # the rest may still be being written
        return data[:whole_until]
    if (last := data.rfind(_MARKER)) > 0:
        return data[:last]
    return data if len(data) == left else data[: 1 - len(_MARKER)]  # a marker may be half here
