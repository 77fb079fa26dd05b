import base64
import hashlib
import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.utils import timezone

from approvals import evidence_file, retention
from approvals.facts.models import Reading
from approvals.models import Decision
from ledger.audit import export
from tests.facts.conftest import refund
from tests.helpers import mail
from tests.web.conftest import TOKEN, form_of, signed_in, url, words_of
from tests.world import SET_UP

pytestmark = pytest.mark.database


@pytest.fixture
def sent(shop, read, mira):
    """A refund that was revised, approved in the browser and sent."""
    shop.revise(read, refund(4817))
    shop.run_jobs(early=True)
    mira.post(url(read), form_of(mira, read) | {"action": "approve", "comment": "As agreed."}, follow=True)
    return shop.reaches(read, "sent")


def issued(operation):
    return evidence_file.as_text(evidence_file.document(operation.id)).encode()


def test_it_holds_each_version_with_its_destination_and_rule(sent, stripe):
    versions = json.loads(issued(sent))["versions"]
    assert [version["payload"]["form"]["amount"] for version in versions] == ["5800", "4817"]
    assert versions[1]["destination"]["base_url"] == f"{stripe.url}/v1"
    assert versions[1]["rule"]["needs"] == ["any 1 reviewer"]


def test_it_says_who_decided_what_where_and_beside_which_facts(sent):
    document = json.loads(issued(sent))
    [decision] = document["decisions"]
    expected = {"person": "mira@example.test", "decision": "approve", "via": "browser", "digest": sent.digest}
    assert expected.items() <= decision.items()
    assert document["readings"][decision["reading_shown"] - 1]["results"][0]["lines"]["Customer"] == "Hana Sato"


def test_it_holds_the_attempts_and_the_receipt(sent):
    document = json.loads(issued(sent))
    assert [(each["verdict"], each["request_id"]) for each in document["attempts"]] == [("done", sent.request_id)]
    assert document["receipt"]["remote_id"] == "re_1"


def test_it_holds_an_answer(world):
    world.configure('[channels.ask]\nadapter = "question"')
    asked = world.submit("ask", {"text": "Which colour?", "choices": ["teal", "plum"]})
    world.decide(asked, "answer", answer="plum")
    assert json.loads(issued(asked))["decisions"][0]["answer"] == "plum"
    assert 'Answer "plum"' in words_of(signed_in(world.admin).get(url(asked, "evidence/")))


def test_anyone_can_work_out_a_digest(shop):
    operation = shop.submit("mail", mail("박도윤"), send_at=(timezone.now() + timedelta(hours=1)).isoformat())
    [version] = json.loads(issued(operation))["versions"]
    assert hashlib.sha256(version["digest_input"].encode()).hexdigest() == operation.digest


def test_its_events_are_those_of_the_export(sent):
    exported = b"".join(export.stream("jsonl", export.select(operation=sent.id)))
    assert json.loads(issued(sent))["events"] == [json.loads(line) for line in exported.splitlines()]


@pytest.mark.parametrize("place", ["text", "file", "reason", "comment"])
def test_secrets_stay_masked(shop, mira, place):
    said = dict.fromkeys(["text", "file", "reason", "comment"], "Plain.") | {place: f"Use {TOKEN}"}
    encoded = base64.b64encode(said["file"].encode()).decode()
    payload = mail(text=said["text"], attachments=[{"filename": "a.txt", "content_base64": encoded}])
    operation = shop.decide(shop.submit("mail", payload, reason=said["reason"]), "reject", comment=said["comment"])
    shown = issued(operation).decode() + mira.get(url(operation, "evidence/")).text
    assert TOKEN not in shown
    assert (encoded in shown) == (place != "file")


def test_a_document_checks_out_however_it_is_spaced(sent):
    assert evidence_file.check(json.dumps(json.loads(issued(sent)), sort_keys=True).encode()).faults == []


@pytest.mark.parametrize("change", [(b"4817", b"481"), (b"mira@", b"joon@"), (b"Hana Sato", b"Hana"), (b"re_1", b"x")])
def test_an_altered_document_is_found(sent, change):
    assert "was altered" in evidence_file.check(issued(sent).replace(*change)).faults[0]


@pytest.mark.parametrize("text", [b"", b"[]", b"{}", b'{"seal": 1}', b"\xff", b"[" * 100_000, '{"seal": "é"}'.encode()])
def test_anything_else_is_no_document(world, text):
    assert "not an evidence document" in evidence_file.check(text).faults[0]


def test_a_second_value_for_a_key_is_refused(sent):
    assert evidence_file.check(issued(sent).replace(b'"receipt": {', b'"receipt": null, "receipt": {')).faults


def test_a_trail_that_was_altered_since_is_found(shop, sent):
    text = issued(sent)
    shop.tamper(Decision.objects.get(), via="slack")
    assert "In the trail: decision" in evidence_file.check(text).faults[0]


def test_a_trail_that_lost_its_end_is_found(shop, sent):
    text = issued(sent)
    shop.sql("DELETE FROM ledger_event WHERE kind = 'operation.sent'")
    assert "(operation.sent) is no longer in the trail" in evidence_file.check(text).faults[0]


def test_evidence_of_altered_records_says_so_and_never_checks_out(shop, sent, mira):
    reading = Reading.objects.first()
    shop.tamper(reading, text=reading.text.replace("¥0", "¥1"))
    text = issued(sent)
    assert "does not match the trail" in words_of(mira.get(url(sent, "evidence/")))
    shop.tamper(reading, text=reading.text)
    assert evidence_file.check(text).faults == ["When it was issued: reading 1 of its facts was altered."]


def test_after_a_purge_it_has_no_content_and_an_earlier_one_still_checks_out(sent, mira):
    before = issued(sent)
    retention.purge([sent.id], SET_UP)
    shown = issued(sent).decode() + mira.get(url(sent, "evidence/")).text
    assert [word for word in ("Hana", "pi_1", "As agreed") if word in shown] == []
    assert "1 more since" in evidence_file.check(before).confirmation


def test_the_command_prints_a_document_that_it_can_check(sent, capsys, tmp_path):
    call_command("evidence", f"https://gate.example.test{url(sent)}")
    (tmp_path / "evidence.json").write_text(capsys.readouterr().out)
    assert "is genuine" in call_command("evidence", "--check", str(tmp_path / "evidence.json"))


@pytest.mark.parametrize(
    ("arguments", "error"),
    [(["0" * 32], "no operation"), (["7"], "operation's id"), (["--check", "absent.json"], "cannot be read")],
)
def test_the_command_names_a_mistake(world, arguments, error):
    with pytest.raises(CommandError, match=error):
        call_command("evidence", *arguments)


def test_the_page_has_all_of_it(sent, mira):
    words = words_of(mira.get(url(sent, "evidence/")))
    wanted = ["mira@example.test approved version 2 in the browser", "¥5,800", "¥4,817", "Hana Sato", "re_1", sent.head]
    assert [each for each in wanted if each not in words] == []


def test_an_auditor_downloads_it_and_checks_it(shop, sent):
    auditor = signed_in(shop.add_person("iris", "auditor"))
    file = SimpleUploadedFile("evidence.json", auditor.get(url(sent, "evidence.json")).content)
    assert "is genuine" in auditor.post("/console/audit/", {"do": "check", "evidence": file}).text


@pytest.mark.parametrize(
    ("path", "offer"), [("/workflows/", "Start from a template"), ("/console/agents/reporter/", "Set up a webhook")]
)
def test_links_to_forms_are_hidden_from_an_auditor(shop, client, path, offer):
    client.force_login(shop.add_person("audit", "auditor").who)
    page = client.get(path).text
    assert "data-read-only" in page
    assert "for-changes" in page.partition(offer)[0][-120:]
