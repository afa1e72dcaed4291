"""`GET /metrics` and `GET /api/status`."""

import asyncio
import math
from collections.abc import Iterable

import msgspec
import prometheus_client
from aiohttp import web
from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector as MetricSource

from modeltap.proxy_report import ProxyReport
from modeltap_collector.api import ApiError
from modeltap_collector.collector import Collector
from modeltap_collector.metrics.exposition import Scrapers, families
from modeltap_collector.metrics.health import Health, Status
from modeltap_collector.metrics.scores import RecentScores
from modeltap_collector.metrics.traffic import Headroom, TrafficStage

# Prometheus and its relatives send this; a person with curl sees true values at once.
_SCRAPER_HEADER = "X-Prometheus-Scrape-Timeout-Seconds"


class _Scrape(MetricSource):
    def __init__(self, collector: Collector, traffic: Iterable[Metric]) -> None:
        self._collector = collector
        self._traffic = traffic

    def collect(self) -> Iterable[Metric]:
        return [*self._traffic, *self._collector.registry.collect()]


def install(collector: Collector) -> None:
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    health, headroom, scrapers = Health(collector), Headroom(), Scrapers()
    collector.registry.register(health)
    collector.registry.register(headroom)
    collector.registry.register(RecentScores(collector.store))
    collector.deriver.stages.append(lambda: TrafficStage(headroom))

    @collector.api.routes.get("/metrics")
    async def metrics(request: web.Request) -> web.Response:
        counters, newest_seen = await asyncio.to_thread(collector.deriver.committed), math.inf
        if _SCRAPER_HEADER in request.headers:
            scraper = f"{request.remote} {request.headers.get('User-Agent', '')[:100]}"
            newest_seen = scrapers.visit(scraper, counters)
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = await asyncio.to_thread(encode, _Scrape(collector, families(counters, newest_seen)))
        return web.Response(body=body, headers={"Content-Type": content_type})

    @collector.api.get("/api/status")
    def status() -> Status:
        """The collector's version and health."""
        return health.status()

    @collector.api.routes.post("/api/proxies")
    async def proxies(request: web.Request) -> web.Response:
        try:
            health.note_proxy(msgspec.json.decode(await request.read(), type=ProxyReport))
        except (ValueError, RecursionError) as error:
            raise ApiError(400, f"This is not a proxy's report: {error}.") from None
        return web.json_response({})
