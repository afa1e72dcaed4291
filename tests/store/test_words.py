import re

from hypothesis import given
from hypothesis import strategies as st

from modeltap_collector import words

TRICKY = [*"aZn1 =_.,\\\n\u0301\u0338\ufe0féßİЖ«、，你好々ｶ한ﬁ½™\u3000\ud800", r"\u4f60", r"\ud83d"]


def tokens_in(stored):
    return set(re.findall(r"[a-z0-9\x80-\U0010ffff]+", stored))


@given(st.lists(st.sampled_from(TRICKY) | st.characters(), max_size=60).map("".join))
def test_a_text_finds_itself_however_long_it_is(text):
    tokens, phrases = words.query_terms(text)
    short, long = words.searchable(text), words.searchable(text + " " * 3000)
    assert tokens_in(short) == tokens_in(long) >= set(tokens)
    assert all(phrase in short and phrase in long for phrase in phrases)


def test_a_long_text_keeps_each_word_once():
    assert sorted(words.searchable("Again, again; 你好! " * 500).split()) == ["again", "你", "好"]
