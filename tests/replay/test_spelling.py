"""Which differences of spelling make another answer."""

import pytest

from modeltap_evals import Variant
from modeltap_evals.words import holds, words
from tests.replay.stage import means, replay


@pytest.mark.parametrize(
    ("expected", "said", "is_right"),
    [
        ("-5", "5", False),
        ("5", "It is -5.", False),
        ("5", ".5", False),
        ("C++", "C#", False),
        ("A", "A-", False),
        ("1.000", "1,000", False),
        ("15", "1,5", False),
        ("-5", "**\u22125**", True),
        ("-5", "温度是-5", True),
        ("-5", "-$5", True),
        ("-0.5", "-.5", True),
        ("1000", "1,000", True),
        ("1,234,567.5", "$1234567.5.", True),
        ("c++", "Use C++17.", True),
        ("5", "- 5", True),
        ("10", "5%-10%", True),
        ("ORD 123", "ord-123", True),
        ("e mail", "e-mail", True),
    ],
)
def test_an_expected_answer_keeps_its_signs(expected, said, is_right):
    assert holds(words(said), words(expected)) == is_right


@pytest.mark.parametrize("form", ["{}", "I would say {}.", '{{"label": "{}"}}'])
@pytest.mark.parametrize(
    "labels",
    [("1", "-1"), ("1", "+1"), ("C++", "C#", "C"), ("<=50K", ">50K"), ("$", "$$"), ("का", "की")],
)
def test_labels_that_differ_by_a_symbol_are_different_classes(labels, form):
    cases = [{"input": "Hi", "label": label, "state": n} for n, label in enumerate(labels)]
    right = Variant(entry=lambda history, state: form.format(labels[state]))
    wrong = Variant(entry=lambda history, state: form.format(labels[state - 1]))
    assert means(replay(cases, wrong, right), "accuracy") == (1, 0)


def test_spellings_of_one_label_are_one_class():
    cases = [{"input": "Hi", "label": label} for label in ("not_spam", "Not-Spam.", "not spam")]
    summary = replay(cases, Variant(entry=lambda history, state: "not spam"))
    assert summary.metrics["accuracy"].candidate.mean == 1
