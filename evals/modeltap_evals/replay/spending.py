"""What a run has cost so far."""

import threading
from collections import Counter, defaultdict

from modeltap import figures

BYTES_A_TOKEN = 4  # for what nobody has counted
JUDGE = "judge"


class Spending:
    """By variant, and the judge's apart. Calls that an earlier attempt made count too."""

    def __init__(self) -> None:
        self.usd: defaultdict[str, float] = defaultdict(float)
        self.calls = Counter[str]()
        self.unpriced = Counter[str]()
        self._guessed = 0
        self._lock = threading.Lock()

    def add(self, spender: str, usd: float | None, guessed_usd: float | None = None) -> None:
        with self._lock:
            self.calls[spender] += 1
            self.unpriced[spender] += usd is None
            self.usd[spender] += usd or guessed_usd or 0
            self._guessed += guessed_usd is not None

    @property
    def warnings(self) -> list[str]:
        if not self._guessed:
            return []
        return [
            f"{figures.plural(self._guessed, 'call')} reported no tokens, so the cost is unknown "
            "and the cap went by their length. An OpenAI stream needs stream_options.include_usage."
        ]

    @property
    def known_usd(self) -> float:
        with self._lock:
            return sum(self.usd.values())

    def of(self, spender: str) -> float | None:
        return None if self.unpriced[spender] or not self.calls[spender] else self.usd[spender]
