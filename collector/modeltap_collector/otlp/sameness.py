"""Decides when two observations are of one call, and which of them stands. Never by content."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec import Struct

from modeltap.call import Call

# Clocks of two machines, and the time that a reply takes from one to the other.
SKEW_SECONDS = 0.5
_RANKS = {"otlp": 0, "middleware": 1, "proxy": 2}
_MAX_DEPTH = 6
# Shorter ids come from mocks and small servers, which repeat them.
_DISTINCTIVE_ID = 20
# A server that gives every reply one id must not make the work grow with the square.
_MAX_COMPARED = 16

SpanKey = tuple[str, str]  # a trace id and a span id


class Sighting(Struct, eq=False, gc=False):
    call: Call
    stored: bool
    start: float
    end: float
    observer: str

    @property
    def key(self) -> SpanKey:
        return self.call.trace_id, self.call.span_id

    @property
    def quality(self) -> tuple[int, bool]:
        """The order of `calls.version`."""
        return _RANKS[self.call.source], self.call.content_kept

    @property
    def rank(self) -> tuple[object, ...]:
        """The highest stands. Of equals, the first to arrive, and then the nearest to the wire."""
        return self.quality, self.stored, self.start, self.call.span_id, id(self)


def sighting(call: Call, *, stored: bool) -> Sighting:
    start = call.started_at.timestamp()
    instrumentation = call.request_headers.get("user-agent", "") if call.source == "otlp" else ""
    observer = call.source + instrumentation
    return Sighting(call, stored, start, start + call.duration_seconds, observer)


def second_sightings(
    sightings: Sequence[Sighting], parents: Mapping[SpanKey, str]
) -> dict[Sighting, Sighting]:
    """Each that gives way, with the one that stands for it. `parents` is of the other spans."""
    better: dict[Sighting, Sighting] = {}
    for pair in _pairs(sightings, parents):
        loser, winner = sorted(pair, key=lambda each: each.rank)
        if loser.call.source == "proxy" or (loser.stored and winner.stored):
            continue
        if loser not in better or winner.rank > better[loser].rank:
            better[loser] = winner
    for loser, winner in better.items():
        while winner in better:
            winner = better[winner]
        better[loser] = winner
    return better


def _pairs(
    sightings: Sequence[Sighting], parents: Mapping[SpanKey, str]
) -> Iterator[tuple[Sighting, Sighting]]:
    by_span: dict[SpanKey, Sighting] = {}
    for each in sightings:
        if (first := by_span.setdefault(each.key, each)) is not each:
            yield first, each
    for inner in sightings:
        if inner.call.parent_span_id:
            for outer in islice(_enclosing(inner, by_span, parents), _MAX_DEPTH):
                if outer is not None and _wraps(outer.call, inner.call):
                    yield outer, inner

    groups: defaultdict[object, list[Sighting]] = defaultdict(list)
    for each in sightings:
        call = each.call
        for provider_id in (call.response_id, call.request_id):
            if provider_id:
                groups[provider_id].append(each)
        if call.outcome == "error":
            groups[call.outcome, call.requested_model].append(each)
    for shared, group in groups.items():
        if len(group) > 1:
            for one, other in _neighbours(group):
                if _is_one_call(one, other, shared if isinstance(shared, str) else ""):
                    yield one, other


def _enclosing(
    inner: Sighting, by_span: Mapping[SpanKey, Sighting], parents: Mapping[SpanKey, str]
) -> Iterator[Sighting | None]:
    """Each span above, nearest first; None for one that is no call."""
    trace_id, parent = inner.call.trace_id, inner.call.parent_span_id
    while parent and parent != inner.call.span_id:
        outer = by_span.get((trace_id, parent))
        yield outer
        parent = outer.call.parent_span_id if outer else parents.get((trace_id, parent), "")


def _wraps(outer: Call, inner: Call) -> bool:
    """A model call makes no other, so what it encloses is itself, or an attempt that it retried."""
    if any(
        (outer.operation == kind) != (inner.operation == kind) for kind in ("side", "embeddings")
    ):
        return False
    if outer.response_id and inner.response_id and outer.response_id != inner.response_id:
        # A framework may make an id up. Otherwise this is a second call.
        return outer.source != inner.source or outer.request_headers != inner.request_headers
    was_retried = inner.outcome in ("error", "cancelled") and not inner.response_id
    return not (was_retried and outer.outcome not in ("error", "cancelled", "unknown"))


def _neighbours(group: list[Sighting]) -> Iterable[tuple[Sighting, Sighting]]:
    group.sort(key=lambda each: each.end)
    return (
        (one, other)
        for position, one in enumerate(group, 1)
        for other in group[position : position + _MAX_COMPARED]
        if one is not other
    )


def _is_one_call(one: Sighting, other: Sighting, provider_id: str) -> bool:
    """Of two that share an id of the provider's, or else a model and a failure."""
    is_distinctive = len(provider_id) >= _DISTINCTIVE_ID
    same_trace = one.call.trace_id == other.call.trace_id
    if one.observer == other.observer:
        # The proxy and the middleware see each request once.
        overlap = one.start < other.end and other.start < one.end
        by_id = bool(provider_id) and (is_distinctive or overlap)
        return one.call.source == "otlp" and same_trace and by_id
    if provider_id and same_trace:
        return True
    # Most instrumentations send no traceparent, so the proxy's trace is not theirs.
    is_alike = is_distinctive if provider_id else same_trace or _fail_alike(one.call, other.call)
    return is_alike and abs(one.end - other.end) <= SKEW_SECONDS


def _fail_alike(one: Call, other: Call) -> bool:
    """A failure has no response id. Were it kept twice, one app would seem to do nothing else."""
    return (
        not (one.parent_span_id and other.parent_span_id)
        and (one.app == other.app or "default" in (one.app, other.app))
        and one.status == other.status
    )
