"""When the deriver's next pass is due. Most of what one costs is the same for few calls as many."""

from math import inf

PASS_SECONDS = 4
FLOWING_PASS_SECONDS = 8  # counters are to lag by under 15 s
IDLE_PASS_SECONDS = 60
_FLOW_GAP_SECONDS = 2.5  # longer than a busy proxy waits between shipments


class Pace:
    """All times are by `time.monotonic`."""

    def __init__(self) -> None:
        self._passed_at = self._wanted_after = self._shipped_at = -inf
        self._shipments = 0

    def want(self, now: float, wait_seconds: float = 0) -> None:
        """There is work, which a pass can take only after `wait_seconds`."""
        self._wanted_after = max(self._wanted_after, now + wait_seconds)

    def note_shipment(self, now: float) -> None:
        """A proxy's calls have waited for nothing else, so they can wait for more to come."""
        self._shipments, self._shipped_at = self._shipments + 1, now

    def start_if_due(self, now: float) -> bool:
        is_flowing = self._shipments > 1 and now - self._shipped_at < _FLOW_GAP_SECONDS
        if self._wanted_after > self._passed_at or (self._shipments and not is_flowing):
            pause = PASS_SECONDS
        else:
            pause = FLOWING_PASS_SECONDS if is_flowing else IDLE_PASS_SECONDS
        if now - self._passed_at < pause:
            return False
        self._passed_at, self._shipments = now, 0
        return True
