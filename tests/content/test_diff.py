import random
import time
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from content import diff

texts = st.lists(st.sampled_from(["a", " b", " 1,250", "\n", "\r\n", " ", "한글", "東", "."]), max_size=30).map("".join)


def changed(old, new):
    return [piece for piece in diff.pieces(old, new) if piece[0] != "same"]


@given(texts, texts, st.sampled_from([0, 3, diff.MAX_CHANGES]))
def test_the_pieces_spell_both_texts(old, new, max_changes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(diff, "MAX_CHANGES", max_changes)
        pieces = diff.pieces(old, new)
    assert "".join(text for kind, text in pieces if kind != "added") == old
    assert "".join(text for kind, text in pieces if kind != "removed") == new


def test_a_figure_changes_as_a_whole():
    assert changed("Pay 1,250.00 today.", "Pay 1,950.00 today.") == [("removed", "1,250.00"), ("added", "1,950.00")]


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_changes_far_apart_in_a_long_text_stay_small(gap):
    old = gap.join(f"w{n}" for n in range(30_000))
    new = old.replace(f"w7{gap}", f"x{gap}").replace(f"w29000{gap}", f"y{gap}")
    assert changed(old, new) == [("removed", "w7"), ("added", "x"), ("removed", "w29000"), ("added", "y")]


def test_many_changed_lines_each_keep_their_place():
    old, new = ("".join(f"line {n}\n{f' {word}' * 150}\n" for n in range(500)) for word in "ab")
    assert len(changed(old, new)) == 1000


@pytest.mark.parametrize("items", [[".", ","], ["a\n", "b\n"]], ids=["words", "lines"])
@pytest.mark.parametrize("length", [diff.MAX_CHANGES, diff.MAX_ITEMS // 2, diff.MAX_ITEMS])
def test_texts_that_are_hard_to_align_take_little_time(items, length):
    old, new = ("".join(random.Random(seed).choices(items, k=length)) for seed in (1, 2))
    began = time.process_time()
    diff.pieces(old, new)
    assert time.process_time() - began < 5


@pytest.mark.parametrize("items", [("東", "西"), ("a\n", "b\n")], ids=["words", "lines"])
def test_millions_of_items_take_little_memory(items):
    old, new = (item * 3_000_000 for item in items)
    tracemalloc.start()
    try:
        diff.pieces(old, new)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100 * 2**20


def test_one_change_among_too_many_lines_stays_small():
    filler = "a\n" * diff.MAX_ITEMS
    assert changed(f"{filler}yes\n{filler}", f"{filler}no\n{filler}") == [("removed", "yes"), ("added", "no")]


def test_a_unified_diff_marks_a_missing_line_end():
    assert diff.unified("a\nb", "a\nb\n") == "@@ -1,2 +1,2 @@\n a\n-b\n\\ No newline at end of file\n+b\n"


def test_equal_texts_have_no_unified_diff():
    assert diff.unified("a\nb\n", "a\nb\n") == ""


@settings(derandomize=True, max_examples=200, deadline=None)
@given(*[st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=20)] * 2, st.integers(0, 6))
def test_applying_a_diff_gives_the_new_text(old, new, shared):
    old, new = (["top\n"] * shared + lines + ["end\n"] * shared for lines in (old, new))
    result, at = [], 0
    for line in diff.unified("".join(old), "".join(new)).splitlines(keepends=True):
        if line.startswith("@@"):
            start, length = map(int, line.split()[1][1:].split(","))
            result, at = result + old[at : start - bool(length)], start - bool(length)
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        result += [line[1:]] if line[0] != "-" else []
    assert result + old[at:] == new
