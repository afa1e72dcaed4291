"""An app's input shift in the API."""

from collections import Counter
from datetime import UTC, datetime

from msgspec import Struct
from pydantic import Field

from modeltap.errors import ModeltapError
from modeltap.references import MAX_INPUTS, read_reference
from modeltap_collector.api import ApiError, Period, require_order
from modeltap_collector.collector import Collector
from modeltap_collector.shift.category_mix import has_categories
from modeltap_collector.shift.reference import Comparison, compare
from modeltap_collector.shift.samples import DAY, Sampled, Traffic
from modeltap_collector.shift.terms import Bags
from modeltap_collector.shift.topics import Topics

_DEFAULT_SPAN = 7 * DAY
_SAMPLE = 4000
_MOST_SHARES = 100


class Scope(Period):
    app: str
    environment: str | None = None


class Inputs(Scope):
    inputs: list[str] = Field(max_length=MAX_INPUTS)


class Share(Struct):
    name: str | None  # None: the conversations that have none
    share: float
    before: float | None  # in the period of the same length before; None if that had no traffic


class Overview(Struct):
    since: datetime
    until: datetime
    conversations: int
    sampled: int
    dimension: str  # "category" where the caller gives enough conversations one, else "topic"
    mix: list[Share]
    reference: Comparison | None  # where the app's settings name one


def install(collector: Collector) -> None:
    def period(scope: Scope) -> tuple[Traffic, datetime]:
        until = scope.until or datetime.now(UTC)
        since = scope.since or until - _DEFAULT_SPAN
        require_order(since, until)
        return Traffic(collector.store, scope.app, scope.environment, until), since

    @collector.api.get("/api/apps/{app}/shift")
    def shift(scope: Scope) -> Overview:
        """Show what an app's users ask about, by default in the last week and the one before."""
        traffic, since = period(scope)
        overview = _overview(traffic, since)
        if path := collector.config.app(scope.app).reference:
            try:
                overview.reference = compare(traffic, since, read_reference(path))
            except ModeltapError as error:
                raise ApiError(409, f"The app's reference setting: {error}") from None
        return overview

    @collector.api.post("/api/apps/{app}/shift")
    def shift_from_inputs(given: Inputs) -> Overview:
        """The same, and how much of the traffic is unlike these inputs."""
        traffic, since = period(given)
        try:
            comparison = compare(traffic, since, given.inputs)
        except ModeltapError as error:
            raise ApiError(400, str(error)) from None
        overview = _overview(traffic, since)
        overview.reference = comparison
        return overview


def _overview(traffic: Traffic, since: datetime) -> Overview:
    past = Traffic(traffic.store, traffic.app, traffic.environment, since)
    earliest = max(since - (traffic.end - since), datetime.fromtimestamp(0, UTC))
    (conversations, now), (_, before) = traffic.draw(since, _SAMPLE), past.draw(earliest, _SAMPLE)
    dimension = "category" if has_categories(now) else "topic"
    topics = Topics.load(traffic.store, traffic.app)

    def counted(sample: list[Sampled]) -> Counter[str]:
        if dimension == "category":
            return Counter(each.category for each in sample)
        return Counter(topics.names(Bags.of([each.terms for each in sample])))

    recent, earlier = counted(now), counted(before)
    names = sorted(recent | earlier, key=lambda name: (-recent[name], -earlier[name], name))
    mix = [
        Share(
            name or None, recent[name] / len(now), earlier[name] / len(before) if before else None
        )
        for name in (names[:_MOST_SHARES] if now else ())
    ]
    return Overview(since, traffic.end, conversations, len(now), dimension, mix, None)
