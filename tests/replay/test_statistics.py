from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltap_evals.replay.confusion import confusion
from modeltap_evals.statistics import Estimate, sign, t_quantile, verdict_of
from tests.replay.simulation import simulate


def test_identical_variants_seldom_get_a_verdict_and_intervals_cover():
    verdicts, coverage = simulate(2000)
    assert verdicts["inconclusive"] >= 0.94
    assert 0.93 <= coverage <= 0.97


def test_a_ten_point_drop_in_one_metric_of_five_is_found():
    verdicts, coverage = simulate(2000, drop=0.1)
    assert verdicts["worse"] >= 0.9
    assert 0.93 <= coverage <= 0.97


def test_conversations_that_suit_one_variant_raise_no_false_alarm():
    verdicts, coverage = simulate(300, conversation=0.1, interaction=0.4, uneven=True)
    assert verdicts["inconclusive"] >= 0.94
    assert coverage >= 0.93


@pytest.mark.parametrize(
    ("alpha", "freedom", "tabled"),
    [
        (0.05, 1, 12.706),
        (0.05, 2, 4.303),
        (0.01, 10, 3.169),
        (0.001, 30, 3.646),
        (0.05, 10**6, 1.96),
    ],
)
def test_t_agrees_with_the_table(alpha, freedom, tabled):
    assert t_quantile(alpha, freedom) == pytest.approx(tabled, abs=0.001)


def test_one_turn_each_gives_the_usual_standard_error():
    values = np.random.default_rng(1).normal(size=30)
    found = Estimate.of(values, range(30))
    assert (found.error, found.freedom) == (pytest.approx(values.std(ddof=1) / 30**0.5), 29)


def test_repeating_turns_within_a_conversation_adds_no_evidence():
    values = np.random.default_rng(2).normal(size=20)
    repeated = Estimate.of(np.repeat(values, 9), np.repeat(range(20), 9))
    assert repeated.interval() == pytest.approx(Estimate.of(values, range(20)).interval())


def test_no_spread_is_not_certainty():
    low, high = Estimate.of([0] * 30, range(30)).difference_interval(span=1)
    assert -low == high == pytest.approx(0.116, abs=0.001)
    assert Estimate.of([1] * 30, range(30)).share_interval()[0] == pytest.approx(0.886, abs=0.001)
    assert Estimate.of([-1] * 9, [0] * 9).difference_interval(span=1) is None


@pytest.mark.parametrize("span", [1, None])
def test_it_takes_six_conversations_that_all_fall(span):
    moved = [sign(Estimate.of([-1] * n, range(n)).difference_interval(span)) for n in (5, 6)]
    assert moved == [0, -1]


def test_the_cases_said_to_settle_a_question_do_so_four_times_in_five():
    pilot = [-1] * 9 + [1] * 5 + [0] * 36
    needed = Estimate.of(pilot, range(50)).conversations_to_settle(1, 0.05, 0.05)
    random = np.random.default_rng(3)
    runs = [Estimate.of(random.choice(pilot, needed), range(needed)) for _ in range(400)]
    assert 0.74 <= np.mean([sign(each.difference_interval(1)) == -1 for each in runs]) <= 0.88


@given(
    st.lists(st.tuples(st.sampled_from([-1, -1 / 3, 0, 0.5, 1]), st.integers(0, 12)), min_size=1)
)
def test_an_interval_holds_its_mean_and_widens_with_more_metrics(rows):
    values, conversations = zip(*rows, strict=True)
    found = Estimate.of(values, conversations)
    if found.conversations > 1:
        (low, high), (lower, higher) = (found.difference_interval(1, a) for a in (0.05, 0.01))
        assert -1 <= lower <= low <= found.mean + 1e-9
        assert found.mean - 1e-9 <= high <= higher <= 1
        shares = Estimate.of(np.abs(values), conversations)
        least, most = shares.share_interval()
        assert least - 1e-9 <= shares.mean <= most + 1e-9


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ([None], "inconclusive"),
        (["changed", None], "changed"),
        (["changed", "better"], "better"),
        (["changed", "worse"], "worse"),
        (["better", "worse"], "mixed"),
    ],
)
def test_verdicts(changes, verdict):
    assert verdict_of(changes) == verdict


def test_precision_recall_and_specificity():
    pairs = Counter({("a", "a"): 8, ("a", "b"): 2, ("b", "b"): 6, ("b", "a"): 4, ("b", "c"): 10})
    a, _, c = confusion(pairs)
    assert (a.given, a.precision, a.recall, a.specificity) == ([8, 2, 0], 8 / 12, 0.8, 0.8)
    assert (c.precision, c.recall) == (0, None)


def test_rare_classes_are_taken_together():
    classes = confusion(Counter({(f"c{n}", f"c{n}"): n + 1 for n in range(100)}))
    assert len(classes) == 31
    assert sum(sum(each.given) for each in classes) == 5050
