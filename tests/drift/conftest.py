import time

import pytest

from tests.drift.traffic import Traffic, hours_ago, store


class Story:
    """One app's traffic, which reaches the collector as far as a test tells it to."""

    def __init__(self, collector, app, *plants, days=6, seed=1, per_day=400, **options):
        self.collector, self.app = collector, app
        self.traffic = Traffic(app, seed, per_day, plants, **options)
        self.calls = []
        self._stored_until = hours_ago(24 * days)

    def until(self, hours=None):
        """Store the traffic up to some hours ago, or up to now."""
        end = time.time() - 120 if hours is None else hours_ago(hours)
        self.calls += store(self.collector, self.traffic.between(self._stored_until, end))
        self._stored_until = end
        return self

    def check(self, **wanted):
        return self.collector.post("/api/drift/check", {"app": self.app, **wanted})["alerts"]

    def states(self):
        [status] = self.collector.get("/api/drift", app=self.app)["apps"]
        return {signal["signal"]: signal["state"] for signal in status["signals"]}


@pytest.fixture
def story(collector):
    return lambda *plants, **options: Story(collector, "shop", *plants, **options)
