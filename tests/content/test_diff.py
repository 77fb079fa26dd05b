from difflib import SequenceMatcher

import pytest
from hypothesis import given
from hypothesis import strategies as st

from content import word_diff

texts = st.lists(st.sampled_from(["a", " b", " 1,250", "\n", "\r\n", " ", "한글", "東", "."]), max_size=30).map("".join)


def changed(old, new):
    return [piece for piece in word_diff.pieces(old, new) if piece[0] != "same"]


@given(texts, texts, st.sampled_from([1, word_diff.SMALL]))
def test_the_pieces_spell_both_texts(old, new, small):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(word_diff, "SMALL", small)
        pieces = word_diff.pieces(old, new)
    assert "".join(text for kind, text in pieces if kind != "added") == old
    assert "".join(text for kind, text in pieces if kind != "removed") == new


def test_a_figure_changes_as_a_whole():
    assert changed("Pay 1,250.00 today.", "Pay 1,950.00 today.") == [("removed", "1,250.00"), ("added", "1,950.00")]


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_changes_far_apart_in_a_long_text_stay_small(gap):
    old = gap.join(f"w{n}" for n in range(30_000))
    new = old.replace(f"w7{gap}", f"x{gap}").replace(f"w29000{gap}", f"y{gap}")
    assert changed(old, new) == [("removed", "w7"), ("added", "x"), ("removed", "w29000"), ("added", "y")]


def test_difflib_gets_a_bounded_amount_of_work(monkeypatch):
    pairs = []
    monkeypatch.setattr(
        word_diff, "SequenceMatcher", lambda _, a, b: pairs.append(len(a) * len(b)) or SequenceMatcher(None, a, b)
    )
    old, new = ("".join(f"line {n}\n{f' {word}' * 150}\n" for n in range(500)) for word in "ab")
    assert len(changed(old, new)) == 1000 and 0 < sum(pairs) <= word_diff.BUDGET
