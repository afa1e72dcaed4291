"""Deals conversations into train, validation and test."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import get_args

from modeltap_evals.case import Split

SPLITS: tuple[Split, ...] = get_args(Split)
Shares = tuple[float, float, float]
USUAL_SHARES: Shares = (60, 20, 20)
_ROUNDING = 1e-9


def deal(
    categories: Mapping[str, str], frozen: Mapping[str, Split], shares: Shares, seed: int
) -> dict[str, Split]:
    """A split for each conversation in `categories`. Those in `frozen` keep theirs.

    New ones fill what each category lacks, so a set that grows a little at a time stays balanced.
    """

    def drawn(text: str) -> bytes:
        return hashlib.sha256(f"{seed}:{text}".encode()).digest()

    share = {split: part / sum(shares) for split, part in zip(SPLITS, shares, strict=True)}
    members = defaultdict(list)
    for conversation, category in categories.items():
        members[category].append(conversation)
    dealt = {each: frozen[each] for each in categories if each in frozen}
    overall = Counter(dealt.values())
    for category in sorted(members, key=drawn):
        held = Counter(dealt[each] for each in members[category] if each in dealt)
        lacking = {split: share[split] * len(members[category]) - held[split] for split in SPLITS}
        for conversation in sorted(set(members[category]) - frozen.keys(), key=drawn):
            # What does not divide evenly goes where the whole set lacks most.
            owed = [split for split in SPLITS if lacking[split] > 1 - _ROUNDING]
            owed = owed or [split for split in SPLITS if lacking[split] > _ROUNDING]
            split = max(owed, key=lambda each: share[each] * (len(dealt) + 1) - overall[each])
            dealt[conversation] = split
            lacking[split] -= 1
            overall[split] += 1
    return dealt
