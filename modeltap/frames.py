"""The spool's format, on disk and on the way to the collector.

A segment is HEADER and then frames. A frame is a marker, the payload's length and CRC-32, and one
`Record` as MessagePack. Damage to one frame costs that record alone: the reader finds the next
marker. UTF-8 never holds the byte 0xFF, so recorded text cannot pose as a marker.
"""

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

_MARKER = b"\xff\x00mt"
_PREFIX = struct.Struct("<4sII")
PREFIX_SIZE = _PREFIX.size
_encode = msgspec.msgpack.Encoder().encode
decode_record = msgspec.msgpack.Decoder(Record).decode


def frame(record: Record) -> bytes:
    payload = _encode(record)
    return _PREFIX.pack(_MARKER, len(payload), zlib.crc32(payload)) + payload


def frame_size(data: bytes, offset: int = 0) -> int | None:
    """The size that the frame at `offset` declares, or None where no frame starts there."""
    if len(data) - offset < PREFIX_SIZE:
        return None
    marker, length, _ = _PREFIX.unpack_from(data, offset)
    return PREFIX_SIZE + length if marker == _MARKER and length <= MAX_PAYLOAD else None


def next_marker(data: bytes, offset: int) -> int:
    found = data.find(_MARKER, offset)
    return len(data) if found < 0 else found


def payloads(data: bytes) -> Iterator[tuple[memoryview, bool]]:
    """Each frame's payload with True, and each damaged stretch with False."""
    view, offset = memoryview(data), 0
    while offset < len(data):
        size = frame_size(data, offset)
        if size is not None and offset + size <= len(data):
            payload = view[offset + PREFIX_SIZE : offset + size]
            if zlib.crc32(payload) == _PREFIX.unpack_from(data, offset)[2]:
                yield payload, True
                offset += size
                continue
        end = next_marker(data, offset + 1)
        yield view[offset:end], False
        offset = end
