"""Decides when two observations are of one call, and which of them stands. Never by content."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from urllib.parse import urlsplit

from msgspec import Struct

from modeltap.call import Call
from modeltap.models.providers import provider_of

# Clocks of two machines, and the time that a reply takes from one to the other.
_SKEW_SECONDS = 0.5
_RANKS = {"otlp": 0, "middleware": 1, "proxy": 2}
_MAX_DEPTH = 6
# Shorter ids come from mocks and small servers, which repeat them.
_DISTINCTIVE_ID = 20
# A server that gives every reply one id must not make the work grow with the square.
_MAX_COMPARED = 32

SpanKey = tuple[str, str]  # a trace id and a span id


class Sighting(Struct, eq=False, gc=False):
    call: Call
    stored: bool
    start: float
    end: float
    observer: str
    # The observer of each span that gave way to this one in an earlier batch, by its span id.
    stands_for: dict[str, str] = {}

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


Pair = tuple[Sighting, Sighting]


def sighting(call: Call, *, stored: bool) -> Sighting:
    start = call.started_at.timestamp()
    observer = call.source + instrumentation_of(call)
    return Sighting(call, stored, start, start + call.duration_seconds, observer)


def instrumentation_of(call: Call) -> str:
    return call.request_headers.get("user-agent", "") if call.source == "otlp" else ""


def lacks_id(call: Call) -> bool:
    """Providers give these no response id, so only model and time can pair them."""
    return call.outcome == "error" or call.operation == "embeddings"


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


def _pairs(sightings: Sequence[Sighting], parents: Mapping[SpanKey, str]) -> Iterator[Pair]:
    """An observer reports a call once, so a likeness pairs a span with at most one of its."""
    partners: defaultdict[SpanKey, set[str]] = defaultdict(set)  # their observers
    for each in sightings:
        if each.stands_for:
            partners[each.key].update(each.stands_for.values())

    def join(one: Sighting, other: Sighting) -> Pair:
        partners[one.key].add(other.observer)
        partners[other.key].add(one.observer)
        return one, other

    for pair in _certain_pairs(sightings, parents):
        yield join(*pair)
    for one, other in sorted(_likely_pairs(sightings), key=_misfit):
        if other.observer not in partners[one.key] and one.observer not in partners[other.key]:
            yield join(one, other)


def _misfit(pair: Pair) -> float:
    return abs(pair[0].start - pair[1].start) + abs(pair[0].end - pair[1].end)


def _certain_pairs(sightings: Sequence[Sighting], parents: Mapping[SpanKey, str]) -> Iterator[Pair]:
    """Those with one span id, those that were paired before, and those that are nested."""
    standing = {span_id: each for each in sightings for span_id in each.stands_for}
    by_span: dict[SpanKey, Sighting] = {}
    for each in sightings:
        if (first := by_span.setdefault(each.key, each)) is not each:
            yield first, each
        if each.call.span_id in standing:
            yield standing[each.call.span_id], each
    for inner in sightings:
        if inner.call.parent_span_id:
            for outer in islice(_enclosing(inner, by_span, parents), _MAX_DEPTH):
                if outer is not None and _wraps(outer.call, inner.call):
                    yield outer, inner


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


def _likely_pairs(sightings: Sequence[Sighting]) -> Iterator[Pair]:
    groups: defaultdict[str | tuple[str | None, bool], list[Sighting]] = defaultdict(list)
    for each in sightings:
        call = each.call
        for provider_id in (call.response_id, call.request_id):
            if provider_id:
                groups[provider_id].append(each)
        if lacks_id(call):
            groups[call.requested_model, call.outcome == "error"].append(each)
    for shared, group in groups.items():
        if len(group) > 1:
            provider_id = shared if isinstance(shared, str) else ""
            traces: defaultdict[str, list[Sighting]] = defaultdict(list)
            for each in group:
                traces[each.call.trace_id].append(each)
            for trace in traces.values():
                if len(trace) > 1:
                    yield from _pairs_in_trace(trace, provider_id)
            if len(traces) > 1 and len({each.observer for each in group}) > 1:
                yield from _pairs_across_traces(group, provider_id)


def _pairs_in_trace(group: list[Sighting], provider_id: str) -> Iterator[Pair]:
    """Of those that share an id of the provider's, or else a model and the lack of an id."""
    repeats = _most_by_one_observer(group)
    for one, other in _neighbours(group):
        if one.observer != other.observer:
            if (provider_id and repeats == 1) or _coincide(one, other):
                yield one, other
        # An instrumentation may be installed twice. A third report shows a mock's one id.
        elif provider_id and repeats == 2 and one.call.source == "otlp" and _overlap(one, other):
            yield one, other


def _pairs_across_traces(group: list[Sighting], provider_id: str) -> Iterator[Pair]:
    """Most instrumentations send no traceparent, so the proxy's trace is not theirs."""
    if 0 < len(provider_id) < _DISTINCTIVE_ID:
        return
    is_unique = bool(provider_id) and _most_by_one_observer(group) == 1
    for one, other in _neighbours(group):
        if one.observer != other.observer and (
            _overlap(one, other)
            if is_unique
            else _coincide(one, other) and _could_be_one(one.call, other.call)
        ):
            yield one, other


def _most_by_one_observer(group: list[Sighting]) -> int:
    reports = {(each.call.span_id, each.observer) for each in group}
    reports.update(*(each.stands_for.items() for each in group))
    return max(Counter(observer for _, observer in reports).values())


def _neighbours(group: list[Sighting]) -> Iterator[Pair]:
    group.sort(key=lambda each: each.end)
    for position, one in enumerate(group, 1):
        for other in group[position : position + _MAX_COMPARED]:
            if one.call.span_id != other.call.span_id and not (one.stored and other.stored):
                yield one, other


def _overlap(one: Sighting, other: Sighting) -> bool:
    return one.start <= other.end and other.start <= one.end


def _coincide(one: Sighting, other: Sighting) -> bool:
    """Whether an instrumentation's span and another end together, and one encloses the other."""
    if "otlp" not in (one.call.source, other.call.source):
        return False  # the middleware leaves a proxied call to the proxy
    inner, outer = sorted((one, other), key=lambda each: each.call.duration_seconds)
    slack = min(inner.call.duration_seconds / 4, _SKEW_SECONDS)
    return outer.start - slack <= inner.start and -slack <= outer.end - inner.end <= _SKEW_SECONDS


def _could_be_one(one: Call, other: Call) -> bool:
    """With no id to go by. Were a failure kept twice, one app would seem to do nothing else."""
    return (
        not (one.parent_span_id and other.parent_span_id)
        and len({one.input_tokens, other.input_tokens} - {None}) < 2
        and (one.app == other.app or "default" in (one.app, other.app))
        and (one.status == other.status or "error" not in (one.outcome, other.outcome))
        and not (_bypassed(one, other) or _bypassed(other, one))
    )


def _bypassed(call: Call, proxied: Call) -> bool:
    """Whether the call went straight to a provider's own host, and so not through the proxy."""
    host = urlsplit(call.upstream_url).hostname or ""
    return proxied.source == "proxy" and bool(provider_of(host, ""))
