"""Compares an app's traffic with a reference set of the team's own inputs."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from msgspec import Struct

from modeltap.errors import ModeltapError
from modeltap_collector.drift.findings import Example
from modeltap_collector.shift.coverage import coverage
from modeltap_collector.shift.samples import Traffic
from modeltap_collector.shift.terms import packed, words_of

_FEWEST_INPUTS = 20
_FEWEST_CONVERSATIONS = 20
_TRAFFIC_SAMPLE = 4000
_EXAMPLES = 10


class Comparison(Struct, kw_only=True):
    summary: str
    unlike: float | None = None  # the share of the traffic; None where there is too little
    low: float | None = None  # its 95% interval
    high: float | None = None
    inputs: int  # distinct ones in the reference
    sampled: int  # conversations
    examples: list[Example] = []


def compare(traffic: Traffic, since: datetime, inputs: Sequence[str]) -> Comparison:
    reference = list(dict.fromkeys(filter(None, (packed(words_of(text)) for text in inputs))))
    if len(reference) < _FEWEST_INPUTS:
        raise ModeltapError(
            f"A reference set needs at least {_FEWEST_INPUTS} different inputs with words in "
            f"them, and this one has {len(reference)}."
        )
    _, drawn = traffic.draw(since, _TRAFFIC_SAMPLE)
    sample = [each for each in drawn if each.terms]
    result = Comparison(summary="", inputs=len(reference), sampled=len(sample))
    if len(sample) < _FEWEST_CONVERSATIONS:
        result.summary = (
            f"Too little traffic to compare: it takes {_FEWEST_CONVERSATIONS} conversations whose "
            f"first message is kept, one a user and day, and this period has {len(sample)}."
        )
        return result
    found = coverage([each.terms for each in sample], reference)
    result.unlike, result.low, result.high = found.unlike, found.low, found.high
    interval = f"95% interval {found.low:.0%} to {found.high:.0%}"
    result.summary = f"{found.unlike:.0%} of the traffic is unlike anything in the reference set"
    if not found.low:
        result.summary += f" ({interval}), which chance could explain."
        return result
    result.summary += f" ({interval})."
    # From across the surer half, because the very least alike tend to be on one subject.
    surest = found.ranked[: max(round(found.unlike * len(sample) / 2), _EXAMPLES)]
    distinct = list({sample[n].terms: sample[n] for n in surest}.values())
    places = np.unique(np.linspace(0, len(distinct) - 1, _EXAMPLES).astype(int))
    result.examples = traffic.texts([distinct[n] for n in places])
    return result
