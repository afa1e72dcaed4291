"""Traffic counters and histograms. They live in the deriver's checkpoint, so they never fall."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from msgspec import Struct

OTHER = "other"
DEFAULT_ENVIRONMENT = "default"
MAX_SERIES = 50_000
# How many values each label that callers control may take: apps in all, the others per app.
LABEL_CAPS = {
    "app": 200,
    "environment": 10,
    "upstream": 30,
    "model": 50,
    "requested": 50,
    "served": 50,
    "tool": 100,
    "name": 50,
}
_LONGEST_LABEL = 120
# A series left alone for this long goes, which frees its labels' places under the caps.
_EXPIRY_SECONDS = 30 * 86400

Labels = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Metric:
    """A counter, or with `buckets` a histogram. Its first labels are app and environment."""

    name: str  # without "modeltap_", and for a counter without "_total"
    description: str
    labels: Labels = ()
    buckets: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        METRICS[self.name] = self

    @property
    def all_labels(self) -> Labels:
        return ("app", "environment", *self.labels)


METRICS: dict[str, Metric] = {}


class Series(Struct, array_like=True):
    total: float = 0  # a counter's value, or the sum of a histogram's observations
    counts: list[int] = []  # per bucket, not cumulative
    born_at: float = 0
    changed_at: float = 0
    exemplars: dict[int, tuple[str, float]] = {}  # by bucket: a trace id and its value


class Tally:
    """What one pass adds. `labels` starts with the app and the environment, which may be None."""

    def __init__(self, admitted: dict[tuple[str, str], set[str]], room: int) -> None:
        self.series: dict[tuple[str, Labels], Series] = {}
        self._admitted = admitted
        self._room = room
        self._by_given: dict[tuple[Metric, tuple[str | None, ...]], Series] = {}

    def count(
        self, metric: Metric, labels: tuple[str | None, ...], amount: float = 1, trace_id: str = ""
    ) -> None:
        """An amount of 0 creates the series, so that `increase()` sees its first event."""
        series = self._by_given.get((metric, labels)) or self._find(metric, labels)
        series.total += amount
        if trace_id:
            series.exemplars[0] = (trace_id, amount)

    def observe(
        self, metric: Metric, labels: tuple[str | None, ...], value: float, trace_id: str = ""
    ) -> None:
        series = self._by_given.get((metric, labels)) or self._find(metric, labels)
        bucket = bisect_left(metric.buckets, value)
        series.total += value
        series.counts[bucket] += 1
        if trace_id:
            series.exemplars[bucket] = (trace_id, value)

    def unproven(self, app: str, label: str, value: str) -> str:
        """A value that may be junk gets only the first third of the label's places."""
        values = self._admitted.get((app, label), ())
        return value if value in values or len(values) < LABEL_CAPS[label] // 3 else OTHER

    def capped(self, metric: Metric, given: tuple[str | None, ...]) -> Labels:
        app = self._admit("", "app", given[0] or "")
        values = (given[1] or DEFAULT_ENVIRONMENT, *given[2:])
        pairs = zip(metric.all_labels[1:], values, strict=True)
        return (app, *(self._admit(app, name, value or "") for name, value in pairs))

    def _find(self, metric: Metric, given: tuple[str | None, ...]) -> Series:
        key = (metric.name, self.capped(metric, given))
        if key not in self.series:
            counts = [0] * (len(metric.buckets) + 1) if metric.buckets else []
            self.series[key] = Series(counts=counts)
        self._by_given[metric, given] = self.series[key]
        return self.series[key]

    def _admit(self, app: str, label: str, value: str) -> str:
        if label not in LABEL_CAPS:
            return value
        value = value[:_LONGEST_LABEL]
        values = self._admitted.setdefault((app, label), set())
        if value not in values:
            if len(values) >= LABEL_CAPS[label] or len(self.series) >= self._room:
                return OTHER
            values.add(value)
        return value


class Counters:
    """A committed state. It is never changed, so a scrape can read it while a pass runs."""

    def __init__(self, series: dict[tuple[str, Labels], Series] | None = None) -> None:
        self._series = series or {}

    @classmethod
    def restored(cls, serialised: str) -> "Counters":
        rows = msgspec.json.decode(serialised or "[]", type=list[tuple[str, Labels, Series]])
        return cls({(name, labels): series for name, labels, series in rows})

    def serialised(self) -> str:
        return msgspec.json.encode([(*key, value) for key, value in self._series.items()]).decode()

    def __iter__(self) -> Iterator[tuple[Metric, Labels, Series]]:
        for (name, labels), series in self._series.items():
            metric = METRICS.get(name)
            if metric and _fits(series, metric) and len(labels) == len(metric.all_labels):
                yield metric, labels, series

    def tally(self) -> Tally:
        admitted: dict[tuple[str, str], set[str]] = {}
        for metric, labels, _ in self:
            for name, value in zip(metric.all_labels, labels, strict=True):
                if name in LABEL_CAPS:
                    scope = "" if name == "app" else labels[0]
                    admitted.setdefault((scope, name), set()).add(value)
        return Tally(admitted, MAX_SERIES - len(self._series))

    def including(self, tally: Tally) -> "Counters":
        now = time.time()
        merged = {k: s for k, s in self._series.items() if now - s.changed_at < _EXPIRY_SECONDS}
        for key, added in tally.series.items():
            old = merged.get(key)
            if old is None or not _fits(old, METRICS[key[0]]):
                old = Series(counts=[0] * len(added.counts), born_at=now)
            counts = [a + b for a, b in zip(old.counts, added.counts, strict=True)]
            exemplars = old.exemplars | added.exemplars
            merged[key] = Series(old.total + added.total, counts, old.born_at, now, exemplars)
        return Counters(merged)


def _fits(series: Series, metric: Metric) -> bool:
    """False for a stored histogram whose buckets a later release changed."""
    return len(series.counts) == (len(metric.buckets) + 1 if metric.buckets else 0)
