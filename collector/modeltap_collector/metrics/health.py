"""The collector's own health, as metrics and as `GET /api/status`."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version

from msgspec import Struct
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector as MetricSource

from modeltap.pauses import PAUSES
from modeltap.proxy_report import ProxyReport
from modeltap_collector.collector import Collector
from modeltap_collector.metrics.proxies import Proxies
from modeltap_collector.store import StoreError

_SERVER_DISKS = "SELECT free_space, total_space FROM system.disks WHERE NOT is_remote"
_STORE_SIZE = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = database()"


class Status(Struct):
    version: str
    public_url: str
    data_dir: str
    embedded: bool
    leader: bool  # of the collectors that share the store, this one derives
    config_refused: bool  # changed settings are not in force
    store_up: bool
    store_error: str | None
    store_bytes: int | None
    disk_free_bytes: int
    disk_total_bytes: int
    paused: list[str] | None  # why nothing new is stored: "disk", "restore" or "move"
    rejected_records: int  # since this collector started
    ingest_lag_seconds: float | None
    derive_lag_seconds: float
    proxies: list[ProxyReport]


class Health(MetricSource):
    def __init__(self, collector: Collector, proxies: Proxies) -> None:
        self._collector = collector
        self._version = version("modeltap")
        self._proxies = proxies

    def status(self) -> Status:
        collector = self._collector
        try:
            size, trouble = collector.store.value(_STORE_SIZE), None
            paused = collector.ingest.pauses()
        except StoreError as error:
            size, paused, trouble = None, None, str(error)
        ask_server = trouble is None and not collector.store.embedded
        free, total = self._fullest_disk(ask_server=ask_server)
        return Status(
            version=self._version,
            public_url=collector.public_url,
            data_dir=str(collector.data_dir),
            embedded=collector.store.embedded,
            leader=collector.lease.held,
            config_refused=collector.config_status.is_refused,
            store_up=trouble is None,
            store_error=trouble,
            store_bytes=size,
            disk_free_bytes=free,
            disk_total_bytes=total,
            paused=paused,
            rejected_records=collector.ingest.rejected,
            ingest_lag_seconds=collector.ingest.lag_seconds,
            derive_lag_seconds=collector.deriver.lag_seconds,
            proxies=self._proxies.live(ask_server=ask_server),
        )

    def _fullest_disk(self, *, ask_server: bool) -> tuple[int, int]:
        """Free and total bytes, of the data directory's disk or one of the server's."""
        own = shutil.disk_usage(self._collector.data_dir)
        disks = [(own.free, own.total)]
        if ask_server:
            with suppress(StoreError):  # the account may not be allowed to see them
                disks += [tuple(row.values()) for row in self._collector.store.rows(_SERVER_DISKS)]
        return min(disks)

    def collect(self) -> Iterator[Metric]:
        status = self.status()
        for name, description in (
            ("leader", "1 on the collector that derives, of those that share a store."),
            ("store_up", "1 while ClickHouse answers."),
            ("store_bytes", "Size of the store on disk."),
            (
                "disk_free_bytes",
                "Free space on the fuller of the collector's and the store's disk.",
            ),
            ("disk_total_bytes", "Size of that disk."),
            ("ingest_lag_seconds", "Age on arrival of the newest call of the last batch."),
            ("derive_lag_seconds", "How long stored calls have waited to be counted."),
        ):
            if (value := getattr(status, name)) is not None:
                yield GaugeMetricFamily(f"modeltap_{name}", description, float(value))
        for name, value, description in self._collector.config_status.gauges():
            yield GaugeMetricFamily(f"modeltap_{name}", description, value)
        if status.paused is not None:
            description = "1 while new records are refused on purpose, and wait in the spool."
            paused = GaugeMetricFamily("modeltap_ingest_paused", description, labels=("reason",))
            for reason in PAUSES:
                paused.add_metric((reason,), reason in status.paused)
            yield paused
        yield CounterMetricFamily(
            "modeltap_rejected_records",
            "Spooled records that were damaged or that the store refused.",
            status.rejected_records,
        )
        yield CounterMetricFamily(
            "modeltap_ingested_calls",
            "Records stored, resent ones included.",
            self._collector.ingest.calls,
        )
        yield CounterMetricFamily(
            "modeltap_derive_failures",
            "Batches that a stage of the deriver failed on.",
            self._collector.deriver.stage_failures,
        )
        info = GaugeMetricFamily("modeltap_info", "Where links lead.", labels=("public_url",))
        info.add_metric((status.public_url,), 1)
        yield info
