import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import exact
from approvals import editing
from content import intake
from ledger.models import Operation, Version
from tests.helpers import mail
from tests.web.conftest import TOKEN


def as_a_browser_sends(operation, **typed):
    shown = {field.name: field.value for field in editing.fields_of(operation)}
    shown |= {f"payload.{name.replace('__', '.')}": text for name, text in typed.items()}
    return {name: re.sub(r"\r\n?|\n", "\r\n", text) for name, text in shown.items()}


def save(world, operation, **typed):
    payload = editing.edited_payload(operation, as_a_browser_sends(operation, **typed))
    return world.decide(operation, "edit", payload=payload)


def stored(operation):
    return exact.loads(operation.current.payload)


texts = st.text("ab \t\r\n한\u2028", max_size=12)
values = st.recursive(
    st.one_of(texts, st.booleans(), st.none(), st.integers(), st.just(exact.Number("10.50")), st.just(TOKEN)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "a.b", "", "password"]), inner),
    max_leaves=8,
)


def test_an_untouched_form_keeps_every_byte(office):
    @given(values)
    def check(value):
        operation = Operation(channel="tools")
        operation.current = Version(payload=exact.canonical({"tool": "t", "arguments": {"v": value}}))
        fields = editing.fields_of(operation)
        assert len({field.name for field in fields}) == len(fields) and TOKEN not in repr(fields)
        assert (
            exact.canonical(editing.edited_payload(operation, as_a_browser_sends(operation)))
            == operation.current.payload
        )

    check()


def test_what_was_typed_is_what_is_stored_whatever_the_line_breaks(office):
    @given(texts, texts)
    def check(before, typed):
        operation = Operation(channel="reports")
        operation.current = Version(payload=exact.canonical({"path": "a", "content": before}))
        after = editing.edited_payload(operation, as_a_browser_sends(operation, content=typed))["content"]
        assert re.sub(r"\r\n?", "\n", after) == re.sub(r"\r\n?", "\n", typed)

    check()


def test_saving_an_untouched_mail_makes_no_version(office):
    files = [{"filename": "a.bin", "content_base64": "AAEC"}]
    operation = office.submit(
        "mail", mail(text="\nOne\r\ntwo\rthree\n ", cc=['"Seo, Mira" <m@example.test>'], attachments=files)
    )
    assert save(office, operation).version == 1


def test_lines_that_were_left_alone_keep_their_endings(office):
    operation = office.submit("reports", {"path": "a.csv", "content": "a\r\nb\nc\r\n"})
    assert stored(save(office, operation, content="a\nb\nnew\nc\n"))["content"] == "a\r\nb\nnew\r\nc\r\n"


def test_values_inside_an_object_keep_their_types_and_secrets(office):
    body = f'{{"amount": 10.50, "id": 9007199254740993, "zip": "01234", "note": "key {TOKEN}", "live": true}}'
    operation = office.submit("crm", {"path": "/a", "json": body})
    note = next(field.value for field in editing.fields_of(operation) if field.label == "note")
    edited = save(office, operation, json__amount=" 12.00", json__zip="5", json__live="false", json__note=f"New {note}")
    assert (
        f'{{"amount":12.00,"id":9007199254740993,"zip":"5","note":"New key {TOKEN}","live":false}}'
        in edited.current.payload
    )


def test_attachments_can_be_removed(office):
    operation = office.submit("mail", mail(attachments=[{"filename": name, "content": name} for name in "abc"]))
    edited = save(office, operation, attachments__0="remove", attachments__2="remove")
    assert [file["filename"] for file in stored(edited)["attachments"]] == ["b"]


@pytest.mark.parametrize(
    ("typed", "field", "words"),
    [
        ({"json__amount": "1,250"}, "payload.json.amount", "plain number"),
        ({"json": '{"amount": '}, "payload.json", "valid JSON"),
        ({"json": "{}", "json__amount": "2"}, "payload.json.amount", "one or the other"),
        ({"method": "BREW"}, "payload.method", "one of"),
    ],
)
def test_a_fault_is_tied_to_its_field(office, typed, field, words):
    operation = office.submit("crm", {"path": "/a", "json": {"amount": 1}})
    with pytest.raises(intake.Invalid) as raised:
        save(office, operation, **typed)
    assert words in editing.faults_by_field(editing.fields_of(operation), raised.value.faults)[field][0]
