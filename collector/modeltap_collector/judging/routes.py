"""The routes that the judge works through."""

from modeltap_collector.collector import Collector
from modeltap_collector.judging.costs import Costs, Usages, cost_of


def install(collector: Collector) -> None:
    @collector.api.post("/api/cost")
    def cost(given: Usages) -> Costs:
        """What each usage costs at today's prices. Nothing is recorded."""
        return Costs([cost_of(usage, collector.prices) for usage in given.usages])
