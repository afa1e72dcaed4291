"""Input shift as drift's lifecycle sees it."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from modeltap_collector.drift.findings import Finding
from modeltap_collector.metrics.counters import DEFAULT_ENVIRONMENT
from modeltap_collector.shift import category_mix, new_topic
from modeltap_collector.shift.samples import Period, Traffic
from modeltap_collector.shift.windows import Sampler
from modeltap_collector.store import Store


class Shifts(Struct):
    findings: list[Finding] = []  # at most one for each signal
    judged: set[str] = set()  # the signals with enough traffic to tell


def find_shifts(
    store: Store,
    app: str,
    environment: str,
    at: datetime,
    *,
    learn_from: Mapping[str, datetime] | None = None,
    skip: Mapping[str, Sequence[Period]] | None = None,
    false_alarm_rate: float,
) -> Shifts:
    """Compare the conversations just before `at` with the app's own past.

    By signal, the baseline starts at `learn_from` and leaves out the periods in `skip`.
    """
    sampler = Sampler(Traffic(store, app, environment or DEFAULT_ENVIRONMENT, at))
    mix, topic = (
        sampler.windows((learn_from or {}).get(signal), (skip or {}).get(signal, ()))
        for signal in (category_mix.SIGNAL, new_topic.SIGNAL)
    )
    found: dict[str, Finding | None] = {}
    if mix and (given := category_mix.labelled(mix)):
        found[category_mix.SIGNAL] = category_mix.find(mix, given, false_alarm_rate)
    if topic and new_topic.can_judge(topic):
        found[new_topic.SIGNAL] = new_topic.find(topic, false_alarm_rate)
    return Shifts([finding for finding in found.values() if finding], set(found))
