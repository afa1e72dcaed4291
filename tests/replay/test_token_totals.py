import pytest

from modeltap_evals import Variant
from tests.replay.stage import replay

BOTH = {"input_tokens": 10, "output_tokens": 5}


@pytest.mark.parametrize(
    ("usages", "totals"),
    [
        ([BOTH, BOTH], (20, 10)),
        ([BOTH, {}, BOTH], (None, None)),
        ([{"input_tokens": 1}, BOTH], (11, None)),
        ([None], (None, None)),  # it fails
    ],
)
def test_tokens_have_a_total_only_if_every_answer_reports_them(usages, totals):
    cases = [{"input": "Hi", "state": usage} for usage in usages]
    summary = replay(cases, Variant(entry=lambda history, state: {"text": "Hi"} | state))
    result = summary.variants["candidate"]
    assert (result.input_tokens, result.output_tokens) == totals
