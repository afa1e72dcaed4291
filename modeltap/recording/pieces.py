"""Remembers the pieces of requests that were seen before.

An agent resends its whole history with every call. A piece that is remembered needs no parsing,
masking, hashing or storing again, which is most of the cost of recording.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

from msgspec import Raw, Struct
from xxhash import xxh3_64_intdigest

from modeltap.call import Content, ContentKind
from modeltap.dialects import decode_json, repair_json
from modeltap.privacy.masking import mask_fields, mask_json
from modeltap.recording.trails import Trails

MAX_RECENT_BYTES = 8 << 20
MAX_KNOWN = 20_000


class Piece(Struct, gc=False, eq=False):
    reading: Any  # what the recorder made of it, before personal data was masked
    masked: bool
    hash: str = ""  # empty until a record has carried its content


class Load(Struct):
    """Of all shelves. If they referred to their `Memory`, that cycle would keep a dropped one."""

    known: int = 0
    recent_bytes: int = 0


class Shelf:
    """The pieces of one kind, for one app, dialect and day."""

    def __init__(self, load: Load, kind: ContentKind, read: Callable[[Any], Any]) -> None:
        self._load = load
        self._kind: ContentKind = kind
        self._read = read
        self._known: dict[bytes, Piece] = {}
        # The quick hash only finds a candidate. Text can be made to collide in it, so the bytes
        # are compared too.
        self._recent: dict[int, tuple[Raw, Piece]] = {}
        self.trails = Trails[Piece]()

    def take(
        self, items: Sequence[Raw], credentials: Sequence[bytes], new: dict[Piece, Content]
    ) -> list[Piece]:
        """A piece for each item. The content of those not seen before is added to `new`."""
        recall = self._recent.get
        return [
            seen[1]
            if (seen := recall(key := xxh3_64_intdigest(item))) is not None and seen[0] == item
            else self._learn(key, bytes(item), credentials, new)
            for item in items
        ]

    def mark_trail(self, items: Sequence[Raw], pieces: Sequence[Piece], followed: int) -> None:
        """Of a history that was just taken. The first `followed` are on a trail already."""
        copies = [self._recent[xxh3_64_intdigest(item)] for item in items[followed:]]
        self.trails.learn(pieces[followed - 1] if followed else None, copies)
        self._load.recent_bytes += 300 * len(copies)

    def forget_recent(self) -> None:
        self._recent.clear()
        self.trails.clear()

    def _learn(
        self, key: int, data: bytes, credentials: Sequence[bytes], new: dict[Piece, Content]
    ) -> Piece:
        digest = sha256(data).digest()
        piece = self._known.get(digest)
        if piece is None:
            body, masked = clean(data, self._kind, credentials)
            body_hash = digest[:16].hex() if body is data else content_hash(body)
            piece = self._known[digest] = Piece(self._read(decode_json(body)), masked)
            new[piece] = Content(body_hash, self._kind, body)
            self._load.known += 1
        self._recent[key] = (Raw(data), piece)
        self._load.recent_bytes += len(data) + 200
        return piece


class Memory:
    def __init__(self) -> None:
        self.shelves: dict[object, dict[ContentKind, Shelf]] = {}
        self.load = Load()

    def forget(self) -> None:
        self.shelves.clear()
        self.load = Load()

    def trim(self) -> None:
        if self.load.known > MAX_KNOWN:
            self.forget()
        elif self.load.recent_bytes > MAX_RECENT_BYTES:
            for shelves in self.shelves.values():
                for shelf in shelves.values():
                    shelf.forget_recent()
            self.load.recent_bytes = 0


def content_hash(body: bytes) -> str:
    return sha256(body).hexdigest()[:32]


def clean(data: bytes, kind: ContentKind, credentials: Sequence[bytes]) -> tuple[bytes, bool]:
    """The piece as it may be stored, and whether anything in it was masked."""
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError:
            data = repair_json(data)
    body = mask_json(data if kind in ("message", "system") else mask_fields(data), credentials)
    return body, body is not data
