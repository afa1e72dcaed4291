from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from modeltap_evals.datasets.splits import SPLITS, USUAL_SHARES, deal


def conversations(sizes):
    return {f"{kind}-{n}": str(kind) for kind, size in enumerate(sizes) for n in range(size)}


@given(st.lists(st.integers(1, 30), max_size=12), st.integers(0, 99))
def test_each_category_is_within_one_of_its_share(sizes, seed):
    categories = conversations(sizes)
    dealt = deal(categories, {}, USUAL_SHARES, seed)
    counts = Counter((categories[each], split) for each, split in dealt.items())
    for kind, size in enumerate(sizes):
        for split, share in zip(SPLITS, USUAL_SHARES, strict=True):
            assert abs(counts[str(kind), split] - size * share / 100) < 1
    assert dealt == deal(dict(reversed(categories.items())), {}, USUAL_SHARES, seed)


def test_categories_of_one_still_fill_every_split():
    dealt = deal(conversations([1] * 100), {}, USUAL_SHARES, 0)
    assert Counter(dealt.values()) == {"train": 60, "validation": 20, "test": 20}


def test_a_set_that_grows_by_ones_keeps_its_splits_and_its_balance():
    dealt = {}
    for size in range(1, 51):
        grown = deal(conversations([size]), dealt, USUAL_SHARES, size)
        assert dealt.items() <= grown.items()
        dealt = grown
    assert Counter(dealt.values()) == {"train": 30, "validation": 10, "test": 10}


def test_every_conversation_is_as_likely_to_be_held_out():
    deals = [deal(conversations([10]), {}, USUAL_SHARES, seed) for seed in range(1000)]
    held = Counter(each for dealt in deals for each, split in dealt.items() if split == "test")
    assert len(held) == 10
    assert all(160 < count < 240 for count in held.values())
