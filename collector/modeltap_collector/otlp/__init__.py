"""OpenTelemetry in and out."""

from modeltap_collector.collector import Collector
from modeltap_collector.otlp.duplicates import Duplicates
from modeltap_collector.otlp.lookup import SpanLookup
from modeltap_collector.otlp.privacy import PrivateTraces
from modeltap_collector.otlp.receiver import Receiver
from modeltap_collector.otlp.route import TracesRoute


def install(collector: Collector) -> None:
    private = PrivateTraces(collector.config, collector.store)
    collector.ingest.listeners.append(private.clear_around)
    receiver = Receiver(collector, private)
    collector.api.routes.post("/v1/traces")(TracesRoute(receiver, collector.registry).handle)
    collector.ingest.store_once = Duplicates(
        collector.store, collector.deriver.claiming, collector.write_gate
    ).store_once
    lookup = SpanLookup(collector.store)
    collector.catalog.resolvers.append(lookup.resolve)
    collector.catalog.span_sources.append(lookup.spans)
    if collector.config.export:
        # Loads the OpenTelemetry SDK, which most collectors never need.
        from modeltap_collector.otlp.forwarder import Forwarder

        forwarder = Forwarder(collector.config.export, collector.store, collector.registry)
        collector.jobs.append(collector.lease.while_held(forwarder.run))
