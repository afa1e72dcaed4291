"""Runs retention and the disk guard, and answers `GET /api/retention`."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

from msgspec import Struct
from prometheus_client import Counter
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector as MetricSource

from modeltap.call import CONTENT_EXPIRED, Record
from modeltap_collector.collector import Collector
from modeltap_collector.erasure import rejected
from modeltap_collector.retention.cutoffs import NEVER, Cutoffs
from modeltap_collector.retention.disk import DiskGuard
from modeltap_collector.retention.sweeper import Sweeper
from modeltap_collector.store import StoreError
from modeltap_collector.store.transfers import current_transfer

_SWEEP_SECONDS = 600
_TABLE_BYTES = """
SELECT table, sum(bytes_on_disk) AS bytes FROM system.parts WHERE active AND database = database()
GROUP BY table ORDER BY bytes DESC"""
_DAYS = """
SELECT app, toDate(started_at) AS day, count() AS calls, countIf(content_kept) AS with_content
FROM calls GROUP BY app, day ORDER BY app, day"""


class Day(Struct):
    app: str
    day: date
    calls: int
    with_content: int


class Period(Struct):
    content_days: int | None
    figures_days: int | None


class Kept(Struct):
    defaults: Period
    apps: dict[str, Period]
    days: list[Day]
    table_bytes: dict[str, int]
    swept_at: datetime | None  # by this collector
    disk_reserve_bytes: int | None  # embedded only
    paused: list[str]  # why nothing new is stored: "disk", "restore" or "move"


class Retention(MetricSource):
    def __init__(self, collector: Collector, disk: DiskGuard | None) -> None:
        self._collector = collector
        self._disk = disk
        self._swept_at: datetime | None = None
        self._too_old = Counter(
            "modeltap_expired_records",
            "Records that were not stored, being older than figures_days on arrival.",
            registry=collector.registry,
        )

    def admit(self, records: Sequence[Record]) -> Sequence[Record]:
        """A record that comes after its time is not stored only to be deleted."""
        config, today = self._collector.config, _today()
        content, figures = Cutoffs.of_content(config, today), Cutoffs.of_figures(config, today)
        if content.latest == NEVER:
            return records
        wanted = [r for r in records if r.call.started_at >= figures.of_app(r.call.app)]
        self._too_old.inc(len(records) - len(wanted))
        for record in wanted:
            if record.call.started_at < content.of_app(record.call.app):
                record.call.gaps += (CONTENT_EXPIRED,) if record.call.content_kept else ()
                record.drop_content()
        return wanted

    async def sweep_store(self) -> None:
        sweeper = Sweeper(self._collector.store)
        try:
            while True:
                config = self._collector.config
                if Cutoffs.of_content(config, _today()).latest != NEVER:
                    await asyncio.to_thread(sweeper.sweep, config, _today())
                    self._swept_at = datetime.now(UTC)
                await asyncio.sleep(_SWEEP_SECONDS)
        except asyncio.CancelledError:
            sweeper.is_stopped = True
            self._swept_at = None  # another collector leads now
            raise

    async def sweep_rejected(self) -> None:
        """A damaged record names no app, so the shortest period counts."""
        while True:
            cutoff = Cutoffs.of_content(self._collector.config, _today()).latest.timestamp()
            for file in (self._collector.data_dir / rejected.FOLDER).glob("*"):
                with suppress(FileNotFoundError):
                    if file.stat().st_mtime < cutoff:
                        file.unlink()
            await asyncio.sleep(_SWEEP_SECONDS)

    def kept(self) -> Kept:
        config = self._collector.config
        return Kept(
            defaults=Period(**config.defaults.retention.model_dump()),
            apps={name: Period(**app.retention.model_dump()) for name, app in config.apps.items()},
            days=self._collector.store.rows(_DAYS, type=Day),
            table_bytes=self._table_bytes(),
            swept_at=self._swept_at,
            paused=self.pauses(),
            disk_reserve_bytes=self._disk.reserve if self._disk else None,
        )

    def collect(self) -> Iterator[Metric]:
        with suppress(StoreError):
            sizes = GaugeMetricFamily(
                "modeltap_table_bytes", "Size of a table on disk.", labels=("table",)
            )
            for table, size in self._table_bytes().items():
                sizes.add_metric((table,), size)
            yield sizes
        if self._disk:
            description = "Ingest pauses when less than this is free or held by the spool."
            yield GaugeMetricFamily("modeltap_disk_reserve_bytes", description, self._disk.reserve)
        if self._swept_at:
            yield GaugeMetricFamily(
                "modeltap_retention_swept_timestamp_seconds",
                "When retention last finished a sweep.",
                self._swept_at.timestamp(),
            )

    def describe(self) -> list[Metric]:
        return []

    def pauses(self) -> list[str]:
        if self._disk:
            self._disk.look()
        transfer = current_transfer(self._collector.store)
        return ["disk"] * bool(self._disk and self._disk.is_low) + (
            [transfer.reason] if transfer else []
        )

    def _table_bytes(self) -> dict[str, int]:
        return {row["table"]: row["bytes"] for row in self._collector.store.rows(_TABLE_BYTES)}


def _today() -> date:
    return datetime.now(UTC).date()


def install(collector: Collector) -> None:
    disk = DiskGuard(collector) if collector.store.embedded else None
    retention = Retention(collector, disk)
    collector.ingest.admissions.append(retention.admit)
    collector.ingest.pauses = retention.pauses
    if disk:
        collector.ingest.admissions.insert(0, disk.admit)
    collector.jobs += [collector.lease.while_held(retention.sweep_store), retention.sweep_rejected]
    collector.registry.register(retention)

    @collector.api.get("/api/retention")
    def kept() -> Kept:
        """What is stored for each app and day, how large it is, and how long it is kept."""
        return retention.kept()
