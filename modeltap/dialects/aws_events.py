"""AWS's binary event stream: a prelude, typed headers, a payload and a checksum per frame."""

import struct
from collections.abc import Mapping
from functools import lru_cache
from zlib import crc32

import msgspec

from modeltap.dialects.errors import error_event

_PRELUDE = struct.Struct(">III")  # frame length, headers length, checksum of those two
_CHECKSUM_SIZE = 4
_STRING = 7
# By header type. The others, bytes and strings, start with their length.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_USUAL_HEADERS_SIZE = 256


def is_aws_events(content_type: str) -> bool:
    return "vnd.amazon.eventstream" in content_type.lower()


def encode_frame(headers: Mapping[str, str], payload: bytes) -> bytes:
    block = b""
    for name, value in headers.items():
        key, text = name.encode(), value.encode()
        block += bytes([len(key)]) + key + struct.pack(">BH", _STRING, len(text)) + text
    size = _PRELUDE.size + len(block) + len(payload) + _CHECKSUM_SIZE
    lengths = struct.pack(">II", size, len(block))
    frame = lengths + crc32(lengths).to_bytes(4) + block + payload
    return frame + crc32(frame).to_bytes(4)


def encode_exception(kind: str, message: str) -> bytes:
    headers = {
        ":message-type": "exception",
        ":exception-type": kind,
        ":content-type": "application/json",
    }
    return encode_frame(headers, msgspec.json.encode({"message": message}))


class AwsFraming:
    """Gives each event as `{"eventType": payload}`, and each exception as `{"error": ...}`."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._lost = False

    @property
    def pending(self) -> int:
        return len(self._rest)

    def feed(self, data: bytes) -> list[bytes]:
        if self._lost:
            return []
        rest = self._rest
        rest += data
        payloads = []
        start = 0
        while len(rest) - start >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(rest, start)
            payload_start = _PRELUDE.size + headers_size
            if checksum != crc32(rest[start : start + 8]) or size < payload_start + _CHECKSUM_SIZE:
                # Without a length there is no finding the next frame; clients give up here too.
                self._lost = True
                start = len(rest)
            elif len(rest) - start < size:
                break
            else:
                frame = bytes(rest[start : start + size - _CHECKSUM_SIZE])
                start += size
                if crc32(frame) == int.from_bytes(rest[start - _CHECKSUM_SIZE : start]):
                    payloads.append(
                        _event(frame[_PRELUDE.size : payload_start], frame[payload_start:])
                    )
        del rest[:start]
        return payloads

    def end(self) -> list[bytes]:
        self._rest.clear()
        return []


def _event(block: bytes, payload: bytes) -> bytes:
    headers = _usual_headers(block) if len(block) <= _USUAL_HEADERS_SIZE else _headers(block)
    if headers.get(":message-type") in ("exception", "error"):
        kind = headers.get(":exception-type") or headers.get(":error-code")
        return error_event(payload or headers.get(":error-message", "").encode(), kind)
    return b"{%b:%b}" % (msgspec.json.encode(headers.get(":event-type", "")), payload or b"{}")


def _headers(block: bytes) -> dict[str, str]:
    headers = {}
    start = 0
    while start < len(block) and (type_at := start + 1 + block[start]) < len(block):
        name, kind = block[start + 1 : type_at], block[type_at]
        start = type_at + 1
        size = _VALUE_SIZES.get(kind)
        if size is None:
            size = int.from_bytes(block[start : start + 2])
            start += 2
        if kind == _STRING:
            value = block[start : start + size]
            headers[name.decode(errors="replace")] = value.decode(errors="replace")
        start += size
    return headers


# A stream repeats the same few header blocks.
_usual_headers = lru_cache(maxsize=64)(_headers)
