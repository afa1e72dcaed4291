"""What a run has cost so far."""

import threading
from collections import Counter, defaultdict

JUDGE = "judge"


class Spending:
    """By variant, and the judge's apart. Calls that an earlier attempt made count too."""

    def __init__(self) -> None:
        self.usd: defaultdict[str, float] = defaultdict(float)
        self.calls = Counter[str]()
        self.unpriced = Counter[str]()
        self._lock = threading.Lock()

    def add(self, spender: str, usd: float | None) -> None:
        with self._lock:
            self.calls[spender] += 1
            self.unpriced[spender] += usd is None
            self.usd[spender] += usd or 0

    @property
    def known_usd(self) -> float:
        with self._lock:
            return sum(self.usd.values())

    def of(self, spender: str) -> float | None:
        return None if self.unpriced[spender] or not self.calls[spender] else self.usd[spender]
