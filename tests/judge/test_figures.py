import pytest
from hypothesis import given
from hypothesis import strategies as st

from content.figures import checking


def missing(text, source, name="report"):
    return [figure.spelled for figure in checking.check([("Text", text)], [(name, source)]).listed]


SAME = [
    (
        "1,250",
        "1250.00",
        "1.25k",
        "$1,250.00",
        "1.250,00 €",
        "1.250 €",
        "1 250",
        "1'250",
        "1.25e3",
        "USD1250",
        "１，２５０",
    ),
    ("1,250", "١٬٢٥٠", "۱۲۵۰", "१,२५०", "๑๒๕๐", "1천250원", "1.25 thousand", '{"total":1250,"n":3}', "Total:\\n1250"),
    (
        "1,250,000",
        "1.25M",
        "$1.25m",
        "1.25 million",
        "1.250.000",
        "12,50,000",
        "12.5 lakh",
        "125만",
        "125万",
        "1,25 Mio",
    ),
    ("125,000,000", "1억 2,500만 원", "1.25亿", "1億2500万", "1억2천5백만", "12.5 crore", "0.125bn"),
    ("35,000", "3만 5천", "3万5000円", "35K"),
    ("12.5%", "12.50 %", "12.5 percent", "12,5 %", "0.125", ".125", "１２．５％", "١٢٫٥٪", "12.5퍼센트"),
    (
        "2027-03-04",
        "4 March 2027",
        "March 4th, 2027",
        "Mar. 4, 2027",
        "04.03.2027",
        "3/4/2027",
        "4/3/27",
        "04-Mar-2027",
    ),
    ("2027-03-04", "2027년 3월 4일", "2027年3月4日", "2027. 3. 4.", "2027/03/04", "4. März 2027", "4 de marzo de 2027"),
    ("14:30", "2:30 pm", "2:30PM", "14:30:00"),
]


@pytest.mark.parametrize("spellings", SAME, ids=lambda spellings: spellings[1])
def test_every_spelling_of_a_figure_vouches_for_every_other(spellings):
    for text in (spelling for spelling in spellings if "{" not in spelling):
        assert len(missing(f"It was {text} then.", "Nothing.")) == 1, text
        assert [source for source in spellings if missing(f"It was {text} then.", f"We saw {source} there.")] == [], (
            text
        )


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("1,250", "12,500"),
        ("1,250", "1.25"),
        ("250", "1,250"),
        ("125", "1250"),
        ("1.25", "1,250"),
        ("1.25", "1.25M"),
        ("1.25k", "1.25M"),
        ("1,250.01", "1,250"),
        ("12%", "12 customers"),
        ("12%", "$12"),
        ("12%", "1.2"),
        ("12", "12%"),
        ("125만", "125억"),
        ("9007199254740993", "9007199254740992"),
        ("1" * 39 + "2", "1" * 40),
        ("4 March 2027", "2027-04-03"),
        ("4 March 2027", "4 March 2026"),
        ("5 March", "2027-03-04, 5 units"),
        ("4", "2027-03-04"),
        ("2:30 am", "14:30"),
        ("1.2.3", "1.2.4"),
    ],
)
def test_a_figure_that_only_resembles_its_source_is_marked(text, source):
    assert missing(f"It was {text} then.", f"We saw {source} there.") == [text]


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("Due on March 4, in March 2027, so in 2027, at 9:15.", '{"due": "2027-03-04T09:15:00Z"}'),
        ("Sales fell 5% to 120 and then 450.", "quarter,a,b,change\nQ3,120,450,-5%"),
        ("120 and 450 units", '{"units":[120,450]}'),
        ("Growth was 12.5%.", '{"growth_pct": 12.5}'),
        ("Between 10 and 12%.", "10%, then 12%"),
        ("We hired 3 people in 2026.", "Three hires in FY2026"),
        ("In week 12 100 units left.", "week 12: 100 units"),
        ("Wir haben 1.250 Kunden und 3,5 % mehr.", "customers: 1250, growth: 3.5%"),
        ("From 1-2 million to 5 M users", "1,000,000; 2,000,000; 5000000"),
        ("Call +1 (415) 555-0132.", "phone: +14155550132"),
        ("제3조에 따라 4 조각", "article 3, 4 pieces"),
        ("A 5m cable", "5 metres"),
        ("매출은 3월 4일에 125만 원이었습니다.", "2027-03-04 revenue 1,250,000"),
    ],
)
def test_a_source_is_read_as_people_and_programs_write_it(text, source):
    assert missing(text, source) == []


def test_a_table_s_commas_part_its_cells():
    assert missing("120 and 450 units", "a,b\n120,450", "units.csv") == []


def test_names_links_and_numbering_are_no_figures():
    text = "1. Q3 and v2 of B2B\n2) https://example.test/42?x=7, a1@example.test, 3fa85f64-5717-4562-b3fc-2c963f66afa6"
    assert checking.check([("Text", f"{text} 3fa85f6 [masked-0123456789ab]")], [("a", "")]).checked == 0
    assert missing("Invoice INV-1042 for order A77812", "INV-1043, A77812") == ["1042"]


def test_a_rounded_figure_is_marked_with_what_it_rounds():
    found = checking.check([("Text", "About $1.3M, 12.5%, $2M or $1.4M.")], [("a", "1,284,000, 12.47% and 1,600,000")])
    assert [figure.rounds for figure in found.listed] == ["1,284,000", "12.47%", "", ""]


def test_a_figure_is_listed_once_in_its_context_and_the_list_is_bounded():
    text = "Dear Hana,\n" + "word " * 20 + "it is ٤٢ today, yes 42.\n" + " x ".join(map(str, range(1000, 1100)))
    found = checking.check([("Text", text)], [("a", "none")])
    assert (found.checked, found.missing, len(found.listed)) == (101, 101, 50)
    assert found.listed[0] == checking.Figure("Text", "…" + "word " * 8 + "it is ", "٤٢", " today, yes 42.")


PIECES = [
    *"0123456789" * 2,
    *".,'  -/:%$€ekMT\n٣５，만천억월일년",
    "000",
    "2027",
    " March ",
    " million",
    "pm",
    "\\n",
    "İ",
    "ſ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_is_its_own_source_and_marks_stand_where_they_were_written(text):
    assert missing(f"x {text}", f"x {text}") == []
    for figure in checking.check([("Text", text)], [("a", "")]).listed:
        assert figure.spelled and (figure.before.lstrip("…") + figure.spelled + figure.after.rstrip("…")) in text


@given(st.integers(0, 10**15), st.integers(0, 99))
def test_grouping_never_changes_an_amount(whole, cents):
    english = f"{whole:,}.{cents:02}"
    for spelled in (english, english.translate(str.maketrans(",.", ".,")), english.replace(",", "\u202f")):
        assert missing(f"Pay {spelled} now", f"{whole}.{cents:02}") == []
        assert missing(f"Pay {spelled} now", f"{whole + 1}.{cents:02}") == [spelled]
