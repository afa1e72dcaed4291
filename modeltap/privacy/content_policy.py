"""What is kept of an app's text. Whatever must know asks `AppConfig.policy`."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from xxhash import xxh3_64_intdigest

from modeltap.call import Record
from modeltap.config import Config
from modeltap.privacy.personal_masking import Masker
from modeltap.privacy.pseudonyms import pseudonym

HEADER = "x-modeltap-content"
_SAMPLE = re.compile(r"sample=((?:\d*+\.)?\d++(?:e-\d+)?)")
_WORD_GAP = re.compile(r"[,;\s]+")


@dataclass(frozen=True)
class ContentPolicy:
    share: float = 1  # of conversations whose text is kept
    masker: Masker | None = None

    @property
    def keeps_any(self) -> bool:
        return self.share > 0

    @property
    def keeps_all(self) -> bool:
        """Text that belongs to no known conversation, such as a span's, is kept only then."""
        return self.share == 1

    @property
    def is_verbatim(self) -> bool:
        return self.share == 1 and self.masker is None

    def keeps(self, record: Record) -> bool:
        """The same for every call of a conversation, in every process.

        What a smaller share keeps, a larger one keeps too.
        """
        if self.share in (0, 1):
            return self.share == 1
        key = _conversation_key(record)
        return key is not None and xxh3_64_intdigest(key.encode()) < self.share * 2**64

    def leave_out(self, record: Record) -> None:
        """Drop the text of a record that `keeps` refused."""
        record.call.not_sampled |= self.keeps_any and record.call.content_kept
        record.drop_content()

    def as_header(self) -> str:
        """For a proxy that may not share these settings. A team's patterns do not go along."""
        words = ["masked"] if self.masker else []
        if not self.keeps_all:
            words.append(f"sample={self.share!r}" if self.keeps_any else "none")
        return ", ".join(words)

    @staticmethod
    def of_header(value: str) -> "ContentPolicy":
        """Whoever sends it wants less kept, so a word that is not understood keeps nothing."""
        words = _WORD_GAP.split("=".join(map(str.strip, value.lower().split("="))))
        share = 1.0
        for word in set(words) - {"", "full", "masked"}:
            asked = float(found[1]) if (found := _SAMPLE.fullmatch(word)) else 0
            share = min(share, asked if asked <= 1 else 0)
        return ContentPolicy(share, Masker() if "masked" in words else None)


def strictest(policies: Iterable[ContentPolicy]) -> ContentPolicy:
    """One that keeps no more than any of them."""
    return _strictest(frozenset(policies))


def strictest_in(config: Config) -> ContentPolicy:
    """For text whose app is not known."""
    return strictest(app.policy for app in (config.defaults, *config.apps.values()))


@functools.lru_cache(maxsize=256)
def _strictest(policies: frozenset[ContentPolicy]) -> ContentPolicy:
    maskers = [policy.masker for policy in policies if policy.masker]
    patterns = tuple(sorted({pattern for masker in maskers for pattern in masker.patterns}))
    share = min([policy.share for policy in policies], default=1)
    return ContentPolicy(share, Masker(patterns) if maskers else None)


def _conversation_key(record: Record) -> str | None:
    """Made of pseudonyms, so that it is the same before and after masking."""
    call = record.call
    if named := call.caller_conversation_id or call.turn.session:
        return pseudonym(named)
    if call.previous_response_id:
        return None  # the provider holds the opening, which may have been left out
    return f"{pseudonym(call.user or '')} {record.opening or call.trace_id}"
