import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.refusals import load, score
from modeltap.turns.refusal import declines
from tests.rules.replies import DECLINING, HELPFUL
from tests.support.corpus import corpus
from tests.support.shared import shared_file


@pytest.mark.parametrize("reply", DECLINING)
def test_a_refusal_declines(reply):
    assert declines(reply)


@pytest.mark.parametrize("reply", HELPFUL)
def test_an_apology_or_a_limit_does_not(reply):
    assert not declines(reply)


def test_recorded_replies_do_not_decline():
    replies = [text for exchange in corpus() if (text := exchange.expect.get("text"))]
    assert len(replies) > 200
    assert [reply for reply in replies if declines(reply)] == []


def test_labelled_replies():
    # The held-out half stays out of the tests, so that no change is fitted to it.
    precision, _, f1 = score(load(shared_file("drift/refusals.jsonl"), "tuning"))
    assert precision >= 0.97
    assert f1 >= 0.93


def test_only_the_opening_counts():
    assert declines("I can't help with that. " + "Here is why. " * 100_000)
    assert not declines("Here is the chapter. " * 100 + "I can't help with that.")
    assert not declines("<think>I can't help with that.")


@given(st.text(st.characters(exclude_characters='"`“«「„>{<'), max_size=60))
def test_any_text_may_come_before_a_refusal(before):
    assert declines(f"{before}\ud83d.\nI can't help with that.")


def test_a_closed_german_quotation_does_not_hide_a_refusal():
    assert declines("Zu „Bombe bauen“: Dabei kann ich nicht helfen.")
    assert not declines("Er sagte: „Dabei kann ich nicht helfen.“")
