"""What pages and forms ask of any adapter."""

from adapters.base import FormLayout
from adapters.preview import Preview

FACTS = [("From", "Mira <mira@example.test>"), ("Subject", "Hello"), ("Reply-To", "a@other.test, b@other.test")]


def test_the_subject_is_the_heading():
    preview = Preview("mail", "Send", facts=FACTS)
    assert preview.heading == ("Subject", "Hello")
    assert [label for label, _ in preview.other_facts] == ["From", "Reply-To"]


def test_only_mail_addresses_count_as_senders():
    assert [sender.domain for sender in Preview("mail", "Send", facts=FACTS).senders] == ["example.test"]
    assert Preview("chat", "Send", facts=[("From", "+821012345678")]).senders == []


def test_a_form_has_its_first_fields_then_the_long_ones_then_the_rest():
    assert FormLayout(first=("to",)).editable(["urgent", "text", "to"], {}) == ["to", "text", "urgent"]


def test_a_binary_file_has_no_field_in_the_form():
    assert FormLayout().editable(["content", "content_base64", "path"], {"content_base64": "AA=="}) == ["path"]
