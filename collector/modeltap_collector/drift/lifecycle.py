"""How alerts open, gather into incidents, end, and take a person's decision."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

from modeltap_collector.drift.clock import hour_of
from modeltap_collector.drift.findings import Finding
from modeltap_collector.drift.ledger import Case, Memory
from modeltap_collector.drift.observations import Scope
from modeltap_collector.drift.views import Alert

Decision = Literal["accepted", "dismissed"]

_TOGETHER = timedelta(hours=24)  # onsets are estimates, and a quiet app's are rough
_ABANDONED_AFTER = timedelta(days=7)


def open_case(scope: Scope, finding: Finding, opened_at: datetime) -> Case:
    """The id follows from the facts, so a check that is redone cannot open an alert twice."""
    facts = msgspec.json.encode([scope, finding.signal, opened_at])
    name = hashlib.sha256(facts).hexdigest()[:12]
    alert = Alert(
        **msgspec.structs.asdict(finding),
        id=name,
        app=scope.app,
        environment=scope.environment,
        incident=name,
        opened_at=opened_at,
    )
    return Case(alert, Memory(extended_at=datetime.now(UTC)))


def restate(case: Case, finding: Finding) -> None:
    """Bring the alert up to date with a newer finding of the same move."""
    extend(case, finding.until)
    for name in Finding.__struct_fields__:
        setattr(case.alert, name, getattr(finding, name))


def extend(case: Case, until: datetime) -> None:
    if until > case.alert.until:
        case.alert.until, case.memory.extended_at = until, datetime.now(UTC)


def end(case: Case, at: datetime) -> None:
    case.alert.ended_at = at
    if case.alert.state == "open":
        case.alert.state = "resolved"
    for stretch in case.memory.stretches:
        if stretch.closed is None:
            stretch.closed = hour_of(at) + 1


def is_abandoned(case: Case) -> bool:
    """Traffic that has stopped cannot show a recovery."""
    return datetime.now(UTC) - case.memory.extended_at > _ABANDONED_AFTER


def join_incident(new: Alert, earlier: Iterable[Alert]) -> None:
    """Join the incident of an alert that began at about the same time, or for the same reason."""
    for other in earlier:
        is_beside = (other.app, other.environment) == (new.app, new.environment)
        overlaps = (other.ended_at or new.since) >= new.since
        overlaps &= (new.ended_at or other.since) >= other.since
        together = abs(other.since - new.since) <= _TOGETHER or _shares_cause(new, other)
        if is_beside and other.signal != new.signal and overlaps and together:
            new.incident = other.incident
            return


def decide(case: Case, decision: Decision) -> None:
    alert = case.alert
    alert.state, alert.decided_at = decision, datetime.now(UTC)
    case.memory.dismissed_move = abs(alert.after - alert.before)
    for stretch in case.memory.stretches:
        if stretch.closed is None:
            stretch.decided = max(hour_of(alert.until), stretch.opened) + 1
            # The new level is measured from here, so leave out hours that may hold the old one.
            stretch.since = max(stretch.since, min(hour_of(alert.since), stretch.opened))
    if decision == "accepted":
        end(case, alert.until)


def _shares_cause(one: Alert, other: Alert) -> bool:
    if not (one.causes and other.causes):
        return False
    first, second = one.causes[0], other.causes[0]
    is_same = (first.dimension, first.value) == (second.dimension, second.value)
    return is_same and first.first_seen is not None
