from datetime import UTC, datetime

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from modeltap_collector.drift.causes import FAILED_TOOL, Slice, Tally, rank

EARLIER, LEAD_IN, WINDOW = range(3)
SEEN = datetime(2027, 1, 1, tzinfo=UTC)
PERIOD = np.repeat([EARLIER, LEAD_IN, WINDOW], [10_000, 2000, 1000])
POSITION = np.arange(len(PERIOD))


def ranked(rng, rates, direction=1, **dimensions):
    """The causes of a rate whose baseline is 2%."""
    distance = (rng.random(len(PERIOD)) < rates) - 0.02
    dimensions.setdefault("upstream", np.full(len(PERIOD), "only"))
    dimensions.setdefault("tag", rng.choice(list("abcde"), len(PERIOD)))
    dimensions.setdefault("user", rng.integers(0, 40, len(PERIOD)))

    def part(dimension, value, is_in):
        held = [distance[is_in & (period == PERIOD)] for period in range(3)]
        tallies = [Tally(len(d), d.sum(), (d**2).sum(), len(d)) for d in held]
        return Slice(dimension, str(value), *tallies, SEEN)

    parts = [part(name, v, all_ == v) for name, all_ in dimensions.items() for v in set(all_)]
    return rank(part("", "", POSITION >= 0), parts, direction)


def firsts(make, trials=40):
    """The first cause of each trial, as a dimension and a value."""
    results = [make(np.random.default_rng(seed)) for seed in range(trials)]
    return [(found[0].dimension, found[0].value) if found else None for found in results]


def test_a_move_of_everything_has_no_cause():
    found = firsts(lambda rng: ranked(rng, np.where(PERIOD == WINDOW, 0.1, 0.02)))
    assert found.count(None) >= 39


def test_a_move_within_one_old_value_is_blamed_on_it():
    def make(rng):
        tool = rng.choice(["search", "refund", "status"], len(PERIOD))
        return ranked(rng, np.where((PERIOD == WINDOW) & (tool == "refund"), 0.3, 0.02), tool=tool)

    assert set(firsts(make)) == {("tool", "refund")}
    [cause] = make(np.random.default_rng(0))
    assert cause.share > 0.85
    assert (cause.first_seen, cause.replaces) == (None, None)


def test_a_value_that_came_with_the_move_outranks_the_release_that_brought_it():
    labels = np.where(PERIOD == WINDOW, "new", "old")
    rates = np.where(PERIOD == WINDOW, 0.1, 0.02)
    causes = ranked(np.random.default_rng(0), rates, release=labels, prompt_version=labels)
    assert [(c.dimension, c.value, c.share, c.replaces, c.first_seen) for c in causes] == [
        ("prompt_version", "new", 1.0, "old", SEEN),
        ("release", "new", 1.0, "old", SEEN),
    ]


def test_a_release_that_was_fine_at_first_is_not_blamed():
    release = np.where(POSITION >= 10_500, "new", "old")
    rates = np.where(PERIOD == WINDOW, 0.1, 0.02)
    assert set(firsts(lambda rng: ranked(rng, rates, release=release))) <= {None}


def test_a_canary_outranks_a_release_of_the_same_hour():
    def make(rng):
        is_canary = (PERIOD == WINDOW) & (rng.random(len(PERIOD)) < 0.2)
        release = np.where(PERIOD == WINDOW, "new", "old")
        return ranked(rng, np.where(is_canary, 0.3, 0.02), release=release, category=is_canary)

    assert set(firsts(make)) == {("category", "True")}


def test_more_traffic_of_a_kind_that_was_always_bad_is_blamed_on_that_kind():
    def make(rng):
        is_hard = rng.random(len(PERIOD)) < np.where(PERIOD == WINDOW, 0.4, 0.05)
        return ranked(rng, np.where(is_hard, 0.3, 0.005), category=is_hard)

    assert set(firsts(make)) == {("category", "True")}


def test_a_kind_that_is_as_bad_as_ever_is_not_blamed_for_anothers_move():
    def make(rng):
        kind = rng.choice(["bad", "moved", "rest"], len(PERIOD), p=[0.04, 0.2, 0.76])
        moved = np.where((PERIOD == WINDOW) & (kind == "moved"), 0.2, 0.0)
        return ranked(rng, np.where(kind == "bad", 0.5, moved), category=kind)

    assert set(firsts(make)) == {("category", "moved")}


def test_a_tool_that_every_task_uses_is_blamed_for_the_tasks_in_which_it_fails():
    rng = np.random.default_rng(0)
    fails = rng.random(len(PERIOD)) < np.where(PERIOD == WINDOW, 0.5, 0.02)
    tools = {"tool": np.full(len(PERIOD), "forecast"), FAILED_TOOL: np.where(fails, "forecast", "")}
    [cause] = ranked(rng, np.where(fails, 0.5, 0.01), **tools)
    assert (cause.dimension, cause.value, cause.first_seen) == ("tool", "forecast", None)


sums = st.floats(-1e6, 1e6)
tallies = st.builds(
    lambda weight, mean, extra: Tally(weight, weight * mean, weight * (mean**2 + extra), 1),
    st.sampled_from([0.0, 0.5, 1.0, 30.0, 1e6]),
    sums,
    st.sampled_from([0.0, 1.0]),
)


@given(st.lists(st.tuples(tallies, tallies, tallies), min_size=1), st.sampled_from([1, -1]))
def test_shares_stay_shares_whatever_the_sums(periods, direction):
    parts = [Slice("tag", str(n), *each, SEEN) for n, each in enumerate(periods)]
    whole = [
        Tally(*(sum(getattr(t, name) for t in column) for name in Tally.__struct_fields__))
        for column in zip(*periods, strict=True)
    ]
    assert all(0 < c.share <= 1 for c in rank(Slice("", "", *whole, SEEN), parts, direction))
