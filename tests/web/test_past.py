"""The past is drawn from the record, and a page says truly what became of a send."""

import socket
from datetime import timedelta

import pytest
from django.utils import timezone
from pydantic import SecretStr

from adapters import registry
from adapters.base import Adapter, Payload, Settings
from adapters.outcome import Outcome, Verdict
from adapters.preview import Body, Preview
from approvals import actions, audit, previews
from approvals.actions import controls, people
from approvals.policies.rules import PolicyResult
from ledger.models import Attempt
from ledger.reasons import Code, reason
from ledger.transitions import doubt, transact
from ledger.transitions import restoring as restore
from sendoff.api.endpoints import present
from tests.fakes.http import DROP, Answer
from tests.helpers import http_channel, mail, post, smtp_channel
from tests.web.conftest import channels, form_of, press, signed_in, unknown, url, words_of
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database

LARGE = '[[policies]]\nname = "Large"\nchannel = "crm"\nwhen = { field = "json.amount", over = 1000 }\nquorum = 2'


def page(client, operation, rest=""):
    return words_of(client.get(url(operation, rest)))


def view(world, operation):
    return present([world.get(operation)], masked=False)[0]


class TestAReplacedVersion:
    @pytest.fixture
    def lowered(self, office, mailbox, receiver):
        office.configure(*channels(mailbox, receiver), LARGE)
        return office.submit("crm", post(json={"amount": 5000}))

    @pytest.mark.parametrize(
        "later", ["Approved by", "The default", "Sent", "sent it", "approved version", "Request id"]
    )
    def test_shows_nothing_that_came_later(self, office, mira, lowered, later):
        office.reaches(office.decide(lowered, payload=post(json={"amount": 999})), "sent")
        assert later in page(mira, lowered)
        assert later not in page(mira, lowered, "?version=1")

    def test_shows_its_own_rule_and_votes(self, office, mira, lowered):
        office.decide(lowered, by=office.add_person("ana"))
        office.decide(lowered, payload=post(json={"amount": 999}))
        assert "Rule Large Needs any 2 reviewers Approved by ana@example.test Technical" in page(
            mira, lowered, "?version=1"
        )


class PagerSettings(Settings):
    room: str
    prefix: str = ""
    token: SecretStr


class Page(Payload):
    text: str


class PagerAdapter(Adapter[PagerSettings, Page]):
    settings_model, payload_model = PagerSettings, Page

    def __init__(self, settings, site):
        super().__init__(settings, site)
        self.place = settings.room.upper()

    def destination(self):
        return {"place": self.place}

    def headline(self, payload):
        return "A page"

    def preview(self, payload, precondition):
        return Preview("chat", "Page", [], [("Room", self.place)], [Body("Text", self.settings.prefix + payload.text)])

    def send(self, parcel):
        return Outcome(Verdict.DONE, "Paged.")


TWILIO = 'adapter = "twilio"\naccount_sid = "AC' + "0" * 32 + '"\nauth_token = "t"\nsender = "{}"'
SMTP = 'adapter = "smtp"\nhost = "{0}.example.test"\nsender = "{0}@example.test"'
SLACK = 'adapter = "slack"\nbot_token = "xoxb-1"\nchannels = {{ {} = "C0123456789" }}'
HTTP = 'adapter = "http"\nbase_url = "https://crm.example.test"\n'
CHANGES = {
    "sender": (SMTP, "reports", "legal", mail()),
    "resend": ('adapter = "resend"\napi_key = "re_1"\nsender = "{}@example.test"', "reports", "legal", mail()),
    "base_url": ('adapter = "http"\nbase_url = "https://{}.example.test"', "staging", "live", post()),
    "root": ('adapter = "file"\nroot = "{}"', "drafts", "public", {"path": "a.txt", "content": "a"}),
    "number": (TWILIO, "+15005550006", "+15005550007", {"to": "+15005550009", "text": "Hi"}),
    "summary": (HTTP + 'summary = "In {}"', "euros", "dollars", post()),
    "chat": (SLACK, "sales", "board", {"channel": "C0123456789", "text": "Hi"}),
    "plug-in": ('adapter = "pager"\ntoken = "t"\nroom = "{}"', "NORTH", "SOUTH", {"text": "Hi"}),
    "plug-in wording": ('adapter = "pager"\ntoken = "t"\nroom = "a"\nprefix = "{}"', "Drill", "Fire", {"text": "Hi"}),
}


class TestTheDestination:
    @pytest.fixture(autouse=True)
    def plug_in(self, monkeypatch):
        monkeypatch.setitem(registry.BUILT_IN, "pager", f"{__name__}:PagerAdapter")

    def decided_before_a_change(self, world, case):
        table, old, new, payload = CHANGES[case]
        world.configure("[channels.it]\n" + table.format(old))
        operation = world.decide(world.submit("it", payload), "reject")
        world.configure("[channels.it]\n" + table.format(new))
        return world.get(operation), old, new

    @pytest.mark.parametrize("case", CHANGES)
    def test_is_drawn_as_it_was(self, office, mira, case):
        operation, old, new = self.decided_before_a_change(office, case)
        assert old in repr(previews.masked(operation))
        assert previews.masked(operation).consequence != "Approve"
        assert new not in page(mira, operation)

    @pytest.mark.parametrize("case", ["sender", "resend", "base_url", "root", "number", "plug-in"])
    def test_also_for_a_version_that_stored_no_settings(self, office, mira, case):
        operation, old, new = self.decided_before_a_change(office, case)
        office.tamper(operation.current, terms=PolicyResult("").freeze())
        assert old in repr(previews.masked(office.get(operation)))
        assert new not in page(mira, operation)

    def test_gains_nothing_from_a_setting_that_was_added_later(self, office, mira):
        office.configure(f"[channels.it]\n{HTTP}")
        operation = office.decide(office.submit("it", post()), "reject")
        office.configure(f'[channels.it]\n{HTTP}summary = "Harmless"')
        assert "Harmless" not in page(mira, operation)

    def test_is_named_when_the_channel_has_another_adapter_now(self, office, mailbox):
        operation = office.reaches(office.approved("mail", mail()), "sent")
        office.configure('[channels.mail]\nadapter = "resend"\napi_key = "re_1"\nsender = "legal@example.test"')
        assert "reports@example.test" in dict(previews.masked(operation).facts)["Destination"]

    def test_is_where_an_admin_is_told_to_check(self, office, mira):
        operation = unknown(office)
        office.configure("[channels.mail]\n" + SMTP.format("legal"))
        assert "Search the log of 127.0.0.1" in page(mira, operation)

    def test_is_the_fallback_if_that_sent_it(self, office, mailbox):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            main = smtp_channel(mailbox, 'fallback = "spare"', "retry.attempts = 1")
            main = main.replace(f"port = {mailbox.port}", f"port = {deaf.getsockname()[1]}")
            office.configure(main, smtp_channel(mailbox, name="spare").replace("reports@", "spare@"))
            operation = office.reaches(office.approved("mail", mail()), "sent")
        assert "spare@example.test" in dict(previews.masked(operation).facts)["From"]

    def test_is_stored_without_credentials(self, office):
        office.configure('[channels.it]\nadapter = "pager"\nroom = "a"\ntoken = "plum-orbit"')
        assert "plum-orbit" not in office.submit("it", {"text": "Hi"}).current.terms


class TestApprovers:
    BOTH = ["ana@example.test", "ben@example.test"]

    @pytest.fixture
    def finance(self, office):
        return [office.add_person(name, groups=["finance"]) for name in ("ana", "ben", "cho")]

    @pytest.fixture
    def lost(self, office, receiver, finance):
        receiver.script("/v1/call", DROP, 200)
        operation = office.decide(office.submit("refunds", post()), by=finance[0])
        return office.reaches(office.decide(operation, by=finance[1]), "unknown")

    @pytest.mark.parametrize("resolution", ["delivered", "not_delivered", "abandon"])
    def test_survive_a_resend_request_and_settling(self, office, mira, finance, lost, resolution):
        office.decide(office.resolve(lost, "resend"), by=finance[2], attempts=1)
        assert (view(office, lost)["approvals"], view(office, lost)["resend_approvals"]) == (
            self.BOTH,
            ["cho@example.test"],
        )
        office.resolve(lost, resolution)
        assert view(office, lost)["approvals"] == self.BOTH
        assert f"Approved by {', '.join(self.BOTH)} " in page(mira, lost)

    def test_include_those_of_a_resend_that_went(self, office, finance, lost):
        office.resolve(lost, "resend")
        for voter in finance[1:]:
            office.decide(lost, by=voter, attempts=1)
        assert view(office, lost)["approvals"] == [*self.BOTH, "cho@example.test"]

    def test_survive_one_of_them_leaving(self, office, finance, lost):
        people.change_person(SET_UP, finance[0].who, is_active=False)
        assert view(office, lost)["approvals"] == self.BOTH


class TestAQueuedResend:
    @pytest.fixture
    def queued(self, office):
        return office.resolve(unknown(office), "resend")

    def test_does_not_claim_that_nothing_was_sent(self, mira, queued):
        assert "not sent yet" not in page(mira, queued)
        assert "An earlier attempt may have arrived" in page(mira, queued)

    def test_says_that_revoking_stopped_it(self, office, mira, queued):
        answer = words_of(mira.post(url(queued), form_of(mira, queued) | {"action": "revoke"}, follow=True))
        assert "The approval is revoked" in answer
        assert "cannot be done" not in answer
        assert office.get(queued).state == "unknown"

    def test_tells_a_program_the_same(self, office, queued):
        assert "The approval is revoked" in refused(office.decide, queued, "revoke").message


def test_the_time_of_sending_is_not_the_time_of_settling(office, mira):
    operation = unknown(office)
    office.tamper(Attempt.objects.get(), started_at=timezone.now() - timedelta(hours=3))
    office.resolve(operation, "delivered")
    assert "Sent 3 hours ago . mira@example.test confirmed that" in page(mira, operation)


def test_the_comment_on_a_saved_edit_is_sealed_like_any_decision(office):
    office.decide(office.submit("mail", mail()), "edit", payload=mail("Shorter"), comment="Too long.")
    assert list(audit.verify()) == []


class TestTheRemotesWords:
    @pytest.mark.parametrize(("status", "state"), [(400, "failed"), (500, "unknown"), (429, "approved")])
    def test_are_on_the_page(self, office, mira, receiver, status, state):
        receiver.answer = lambda request: Answer(status, b"Ledger closed until Monday", headers={"Retry-After": "60"})
        operation = office.approved("crm", post())
        office.work_until(lambda: Attempt.objects.exclude(ended_at=None).exists())
        assert office.get(operation).state == state
        assert "Ledger closed until Monday" in page(mira, operation)

    def test_the_page_says_why_an_approved_send_waits(self, office, mira):
        first = office.submit("mail", mail("First"))
        assert "It follows another operation" in page(mira, office.approved("mail", mail(), after=str(first.id)))


class TestAFailureAfterSending:
    @pytest.fixture
    def bounced(self, office):
        operation = office.reaches(office.approved("mail", mail()), "sent")

        def report(change):
            held = change.operations([operation.id])[operation.id]
            doubt.fail_after_sending(change, held, "bounced", "No such mailbox.", "provider:mail")

        transact(report)
        return actions.dismiss(office.admin, operation.id)

    def test_is_never_called_sent_on_its_page(self, mira, bounced):
        assert "sent" not in page(mira, bounced).partition("Next waiting")[2].lower().split()
        assert "No such mailbox." in page(mira, bounced)

    def test_nor_in_a_refusal(self, office, bounced):
        assert "sent" not in refused(office.decide, bounced).message

    def test_nor_in_the_flag_of_an_identical_one(self, office, mira, bounced):
        assert "failed after the provider" in page(mira, office.submit("mail", mail(), repeat_of=str(bounced.id)))


class TestAfterARestore:
    def restored(self, world, operation):
        taken = timezone.now().replace(year=2026, month=3, day=14)

        def apply(change):
            restore.cast_doubt(change, change.operations([operation.id])[operation.id], SET_UP)
            restore.begin(change, SET_UP, taken)

        transact(apply)
        controls.clear(SET_UP)
        return world.get(operation)

    @pytest.fixture(params=["pending", "changes_requested", "failed"])
    def marked(self, request, office):
        operation = office.submit("mail", mail("[reject]"))
        if request.param == "changes_requested":
            office.decide(operation, "request_changes")
        elif request.param == "failed":
            office.decide(operation)
            transact(lambda c: doubt.fail(c, c.operations([operation.id])[operation.id], reason(Code.REFUSED), SET_UP))
        return self.restored(office, operation)

    def test_the_page_warns_gravely_and_says_how_to_check(self, mira, marked):
        response = mira.get(url(marked))
        assert response.context["shown"].flags[0].level == "danger"
        wanted = ["Possibly already sent", "Backup taken 14 Mar 2026", marked.request_id, "Search the log of"]
        assert [words for words in wanted if words not in words_of(response)] == []
        assert [w for w in ("first time", "Nothing was sent", "It was not sent") if w in words_of(response)] == []

    def test_only_an_admin_settles_it_as_delivered(self, office, mira, marked, mailbox):
        fields = {"resolution": "delivered", "note": "In the Sent folder."}
        assert press(signed_in(office.add_person("olli")), marked, "resolve", **fields).status_code == 403
        press(mira, marked, "resolve", **fields)
        assert (office.get(marked).state, mailbox.mails) == ("sent", [])
        assert "Sent before Sendoff was restored" in page(mira, marked)
        assert list(audit.verify()) == []

    def test_the_api_settles_it_too(self, office, marked):
        assert view(office, marked)["possibly_sent"]
        assert office.resolve(marked, "delivered").state == "sent"

    def test_what_no_restore_marked_cannot_be_settled(self, office):
        assert refused(office.resolve, office.submit("mail", mail()), "delivered").code == "too_late"

    def test_rejecting_it_does_not_claim_that_nothing_was_sent(self, office, mira):
        operation = office.decide(self.restored(office, office.submit("mail", mail())), "reject")
        assert "may have been sent before" in page(mira, operation)

    def test_a_later_version_keeps_the_warning_but_offers_no_request_id_to_search_for(self, office, mira):
        operation = office.revise(self.restored(office, office.submit("mail", mail())), mail("Revised"))
        assert "Possibly already sent" in page(mira, operation)
        assert operation.request_id not in page(mira, operation)

    def test_it_can_be_looked_up_again(self, office, mira, receiver):
        office.configure(http_channel(receiver, 'lookup.path = "/found/{id}"'))
        receiver.answer = lambda request: 404
        operation = self.restored(office, office.submit("crm", post()))
        office.work_until(lambda: office.get(operation).finding)
        assert "no record of it" in page(mira, operation)
        receiver.answer = lambda request: 200
        press(mira, operation, "look_up")
        office.reaches(operation, "sent")

    def test_the_remote_is_not_said_to_keep_its_key(self, office, mira, receiver):
        office.configure(http_channel(receiver, "idempotency.retention = 86400"))
        assert "still keeps" not in page(mira, self.restored(office, office.approved("crm", post())))


def test_the_django_admin_drops_a_title_that_no_longer_fits(office, mira):
    operation = office.submit("crm", post(json={"amount": 50}), title="Refund $50")
    assert "Refund $50" in mira.get("/admin/ledger/operation/").text
    office.revise(operation, post(json={"amount": "75.50"}))
    assert "Refund $50" not in mira.get("/admin/ledger/operation/").text
