"""A quotation is found where it stands, and nowhere else."""

import re

import pytest
from hypothesis import strategies as st

from actors.evidence.text_matching import Quotation
from tests.fuzz.kit import ANY_TEXT, fuzz, soup

WORDS = st.lists(st.sampled_from(["a", "b", "ab", "aa", "+", "/"]), min_size=1, max_size=9)
GAPS = st.lists(st.sampled_from(["", " ", "\n\t"]), min_size=9, max_size=9)


def spaced(words, gaps):
    return "".join(word + gap for word, gap in zip(words, gaps, strict=False))


def tokens(text):
    return "".join(f"<{token}>" for token in re.findall(r"[ab]+|\S", text))


@fuzz(200, WORDS, GAPS, GAPS, st.integers(0, 8), st.integers(1, 9), st.none() | WORDS)
def test_it_stands_just_where_its_words_and_signs_follow_each_other(words, gaps, others, start, length, own):
    text, quote = spaced(words, gaps), spaced(own or words[start : start + length], others)
    expected = bool(re.search("[ab]", quote)) and tokens(quote) in tokens(text)
    assert Quotation(quote).stands_in(text) == expected


@fuzz(120, soup(*"aZ1,.-*'\"\\ \n\xdf\u0130\u0301\u4e2d\uff21", "\\n") | ANY_TEXT, ANY_TEXT)
def test_any_text_stands_in_itself_and_in_no_empty_one(text, other):
    quote = Quotation(text)
    assert quote.stands_in(f"{other} ( {text} ) {other}") == bool(quote)
    assert not quote.stands_in("")


LARGE = {
    "one letter": ("a" * 50_000, "a" * 150_000),
    "near misses": ("a+" * 50_000 + "b", "a+" * 500_000),
    "marks out of order": ("b", "a" + "\u0301\u0316" * 400_000),
}


@pytest.mark.parametrize(("quote", "text"), LARGE.values(), ids=LARGE)
def test_a_large_text_that_repeats_itself_is_searched_to_its_end(quote, text):
    assert Quotation(quote).stands_in(f"{text} {quote}")
