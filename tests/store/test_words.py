import re

from hypothesis import given
from hypothesis import strategies as st

from modeltap_collector import words

TRICKY = "aZ1 =_.,\n\u0301\u0338éßİЖ«、，你好ｶ한ﬁ½\u3000\ud800"


@given(st.text(st.sampled_from(TRICKY) | st.characters(), max_size=60))
def test_a_long_text_is_found_by_the_same_words_and_phrases_as_a_short_one(text):
    tokens, phrases = words.query_terms(text)
    stored = words.searchable(text + " " * 3000)
    assert set(re.findall(r"[a-z0-9\x80-\U0010ffff]+", stored)) == set(tokens)
    assert all(phrase in stored for phrase in phrases)


def test_a_long_text_keeps_each_word_once():
    assert sorted(words.searchable("Again, again; 你好! " * 500).split()) == ["again", "你", "好"]
