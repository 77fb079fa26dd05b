"""Every way to approve shows what the operation's page would."""

from datetime import timedelta

import pytest

from approvals import actions
from approvals.previews import title_of
from ledger.transitions import transact
from tests.helpers import http_channel, mail, post
from tests.web.conftest import channels, form_of, hidden_fields, signed_in, url, words_of
from tests.world import refused

pytestmark = pytest.mark.database

LARGE = '[[policies]]\nname = "Large"\nchannel = "crm"\nwhen = { field = "json.amount", over = 1000 }\nquorum = 2'
LOOK_ALIKE = "hana@examp1e.test"


@pytest.fixture
def joon(office):
    return office.add_person("joon")


def edit(client, operation, form=None, action="approve", **typed):
    """Post the editor's form, from a page opened now unless `form` is that of an earlier one."""
    fields = {f"payload.{name.replace('__', '.')}": text for name, text in typed.items() if name != "comment"}
    fields |= {"action": action, "comment": typed.get("comment", "")}
    return client.post(url(operation, "edit/"), (form or form_of(client, operation, "edit/")) | fields, follow=True)


def api(world, client, path, body=None):
    headers = {"Authorization": f"Bearer {world.token(world.admin)}"}
    if body is None:
        return client.get(f"/api/v1/operations/{path}", headers=headers)
    return client.post(f"/api/v1/operations/{path}", body, "application/json", headers=headers)


class TestARequestForChanges:
    @pytest.fixture
    def operation(self, office):
        return office.submit("mail", mail())

    @pytest.mark.parametrize("action", ["approve", "edit"])
    def test_an_editor_that_was_open_shows_it_and_keeps_what_was_typed(self, office, mira, joon, operation, action):
        form = form_of(mira, operation, "edit/")
        office.decide(operation, "request_changes", joon, comment="Legal has not cleared this.")
        answer = edit(mira, operation, form, action, text="My rewrite")
        assert office.get(operation).state == "changes_requested"
        assert "Legal has not cleared this." in words_of(answer)
        assert "My rewrite" in answer.text
        edit(mira, operation, hidden_fields(answer.text), text="My rewrite")
        assert office.get(operation).state == "approved"

    def test_an_editor_opened_afterwards_shows_it(self, office, mira, joon, operation):
        office.decide(operation, "request_changes", joon, comment="Too blunt.")
        assert "Too blunt." in mira.get(url(operation, "edit/")).text

    def test_a_program_must_say_that_it_saw_it(self, office, client, joon, operation):
        office.decide(operation, "request_changes", joon, comment="Too blunt.")
        body = {"version": 1, "decision": "approve", "payload": mail(text="Kinder.")}
        answer = api(office, client, f"{operation.id}/decision", body)
        assert answer.status_code == 409
        assert "Too blunt." in answer.json()["detail"]
        mark = api(office, client, operation.id).json()["review"]["mark"]
        assert api(office, client, f"{operation.id}/decision", body | {"seen": mark}).json()["state"] == "approved"

    def test_a_program_that_only_saves_is_told_of_it(self, office, client, joon, operation):
        office.decide(operation, "request_changes", joon, comment="Too blunt.")
        body = {"version": 1, "decision": "edit", "payload": mail(text="Kinder.")}
        assert "Too blunt." in api(office, client, f"{operation.id}/decision", body).json()["message"]

    def test_ones_own_request_is_no_news(self, office, operation):
        office.decide(operation, "request_changes", comment="Too blunt.")
        assert office.decide(operation, payload=mail(text="Kinder.")).state == "approved"

    def test_it_stays_a_warning_until_the_agent_has_answered(self, office, mira, joon, operation):
        office.decide(operation, "request_changes", joon, comment="Too blunt.")
        edited = office.decide(operation, "edit", payload=mail(text="Kinder."))
        assert [flag.code for flag in mira.get(url(operation)).context["shown"].flags] == ["changes_requested"]
        office.revise(edited, mail(text="Kindest."))
        assert mira.get(url(operation)).context["shown"].flags == []


class TestAPageThatWasOpen:
    def test_a_warning_that_arrived_since_is_shown_first(self, office, mira):
        operation = office.submit("mail", mail())
        form = form_of(mira, operation) | {"action": "approve"}
        transact(lambda change: setattr(change.operations([operation.id])[operation.id], "warnings", ["Stale data"]))
        answer = mira.post(url(operation), form)
        assert answer.status_code == 409
        assert "Stale data" in answer.text
        mira.post(url(operation), form | hidden_fields(answer.text))
        assert office.get(operation).state == "approved"

    def test_an_identical_one_that_was_rejected_since_is_shown_first(self, office, mira, joon):
        operation, twin = office.submit("mail", mail()), office.submit("mail", mail(), by=office.add_agent("other"))
        form = form_of(mira, operation)
        office.decide(twin, "reject", joon)
        assert "was rejected" in mira.post(url(operation), form | {"action": "approve"}).text
        assert office.get(operation).state == "pending"

    def test_a_colleagues_vote_does_not_stand_in_the_way(self, office):
        ana, ben = (office.add_person(name, groups=["finance"]) for name in ("ana", "ben"))
        operation, his = office.submit("refunds", post()), signed_in(ben)
        form = form_of(his, operation)
        office.decide(operation, by=ana)
        his.post(url(operation), form | {"action": "approve"})
        assert office.get(operation).state == "approved"

    def test_an_edit_does_not_undo_an_approval_that_it_did_not_know_of(self, office, mira, joon):
        operation = office.submit("mail", mail())
        form = form_of(mira, operation, "edit/")
        office.decide(operation, by=joon)
        assert edit(mira, operation, form, text="Other").status_code == 409
        assert office.get(operation).version == 1

    def test_a_stale_editor_warns_of_a_new_bcc_and_links_a_new_attachment(self, office, mira):
        operation = office.submit("mail", mail())
        form = form_of(mira, operation, "edit/")
        office.revise(operation, mail(bcc=["eve@other.test"], attachments=[{"filename": "all.csv", "content": "a"}]))
        answer = edit(mira, operation, form, text="Mine")
        assert "Bcc, unseen by the other recipients: eve@other.test" in words_of(answer)
        assert url(operation, "versions/2/attachments/0/") in answer.text


class TestAnEdit:
    @pytest.mark.parametrize(
        ("before", "after", "words"),
        [
            ({}, {"to": LOOK_ALIKE}, "looks like example.test"),
            ({}, {"bcc": "eve@other.test"}, "Bcc, unseen"),
            ({}, {"reply_to": "eve@other.test"}, "Replies go to an outside address"),
            ({}, {"text": "Pay \u202e005"}, "another order"),
            ({"text": "", "html": "<p>Pay $5,000</p>"}, {"text": "Pay $500"}, "but not the HTML"),
            ({"text": "Pay $5,000"}, {"html": "<p>Pay $500</p>"}, "but not the text"),
            ({"text": "Pay 5", "html": "<p>Pay 5</p>"}, {"text": "Pay 6", "html": "<p>Pay 7</p>"}, "parts differ"),
        ],
    )
    @pytest.mark.parametrize("way", ["browser", "api"])
    def test_that_raises_a_warning_is_saved_and_shown(self, office, mira, way, before, after, words):
        operation = office.submit("mail", mail(**before))
        if way == "browser":
            told = words_of(edit(mira, operation, **after))
        else:
            body = {"version": 1, "decision": "approve", "payload": mail(**before | after)}
            told = api(office, mira, f"{operation.id}/decision", body).json()["message"]
        now = office.get(operation)
        assert (now.state, now.version, now.approvals) == ("pending", 2, [])
        assert words in told
        assert office.decide(now).state == "approved"

    def test_that_keeps_a_warning_which_was_shown_is_approved(self, office, mira):
        operation = office.submit("mail", mail(to=[LOOK_ALIKE]))
        assert "looks like example.test" in mira.get(url(operation, "edit/")).text
        edit(mira, operation, text="Better")
        assert office.get(operation).state == "approved"

    def test_of_both_parts_alike_is_approved(self, office, mira):
        operation = office.submit("mail", mail(text="Pay 5", html="<p>Pay 5</p>"))
        edit(mira, operation, text="Pay 6", html="<p>Pay 6</p>")
        assert office.get(operation).state == "approved"

    def test_into_a_copy_of_something_rejected_is_held(self, office):
        office.decide(office.submit("crm", post("a")), "reject")
        assert office.decide(office.submit("crm", post("b")), payload=post("a")).state == "pending"

    @pytest.mark.parametrize("action", ["edit", "approve"])
    def test_that_is_only_saved_shows_its_comment(self, office, mira, action):
        operation = office.submit("mail", mail())
        edit(mira, operation, action=action, to=LOOK_ALIKE, comment="She has moved.")
        office.decide(office.get(operation), comment="Fine.")
        assert "She has moved." in [line.quote for line in mira.get(url(operation)).context["history"]]

    def test_of_nothing_still_keeps_its_comment(self, office, mira):
        operation = office.submit("mail", mail())
        assert "Check the date." in edit(mira, operation, action="edit", comment="Check the date.").text

    def test_of_the_order_of_keys_is_a_change(self, office):
        operation = office.submit("crm", post(json={"a": 1, "b": 2}))
        assert office.decide(operation, "edit", payload=post(json={"b": 2, "a": 1})).version == 2


class TestTheEditorsButton:
    @pytest.fixture(autouse=True)
    def large(self, office, mailbox, receiver):
        office.configure(*channels(mailbox, receiver), LARGE)

    @pytest.mark.parametrize(
        ("before", "after", "button", "state", "votes"),
        [
            (5000, 999, "Save and approve", "pending", 0),
            (5000, 4000, "Save and approve", "pending", 1),
            (999, 5000, "Save, approve and send", "pending", 0),
            (999, 500, "Save, approve and send", "approved", 1),
        ],
    )
    def test_does_what_it_says_or_only_saves(self, office, mira, before, after, button, state, votes):
        operation = office.submit("crm", post(json={"amount": before}))
        assert f">{button}</button>" in mira.get(url(operation, "edit/")).text
        answer = edit(mira, operation, json__amount=str(after))
        now = office.get(operation)
        assert (now.version, now.state, len(now.approvals)) == (2, state, votes)
        assert ("It now needs" in answer.text) == (votes == 0)

    def test_does_not_complete_a_quorum_by_changing_nothing(self, office, mira, joon):
        operation = office.decide(office.submit("crm", post(json={"amount": 5000})), by=joon)
        assert edit(mira, operation).status_code == 409
        assert office.get(operation).state == "pending"

    @pytest.mark.parametrize(("expects", "state"), [({}, "approved"), ({"sends": False}, "pending")])
    def test_a_program_has_none_but_may_say_what_it_expects(self, office, expects, state):
        operation = office.submit("crm", post(json={"amount": 5000}))
        assert office.decide(operation, payload=post(json={"amount": 999}), **expects).state == state

    def test_is_not_offered_to_someone_who_decides_only_by_escalation(self, office, receiver):
        rule = '[[policies]]\nreviewers = "legal"\nescalate = { after = 600, to = "finance" }'
        office.configure(http_channel(receiver), rule)
        operation, hers = office.submit("crm", post()), signed_in(office.add_person("ana", groups=["finance"]))
        office.tamper(office.get(operation).current, created_at=operation.created_at - timedelta(seconds=601))
        page = hers.get(url(operation, "edit/")).text
        assert 'value="approve"' not in page
        assert "Save without approving" in page


def test_the_api_gives_a_person_the_flags_of_the_page(office, client):
    operation = office.submit("mail", mail(to=[LOOK_ALIKE]))
    assert api(office, client, operation.id).json()["review"]["flags"][0]["code"] == "lookalike"


def test_a_mark_from_another_state_is_refused_but_never_keeps_anyone_from_rejecting(office):
    operation = office.submit("mail", mail())
    assert refused(office.decide, operation, seen="nonsense").code == "stale"
    assert office.decide(operation, "reject", seen="nonsense").state == "rejected"


def test_asking_for_changes_takes_a_comment(office, mira):
    operation = office.submit("mail", mail())
    assert mira.post(url(operation), form_of(mira, operation) | {"action": "request_changes"}).status_code == 422


class TestTheDiff:
    def since(self, client, operation):
        return client.get(url(operation)).context["changes"].since

    def test_covers_everything_since_this_reviewer_last_looked(self, office, mira, joon):
        operation, his = office.submit("mail", mail()), signed_in(joon)
        mira.get(url(operation))
        operation = office.revise(operation, mail(cc=["cc@example.test"]))
        his.get(url(operation))
        operation = office.revise(operation, mail("New", cc=["cc@example.test"]))
        assert "Added Cc: cc@example.test" in words_of(mira.get(url(operation)))
        assert self.since(his, operation) == 2

    def test_survives_a_reload(self, office, mira):
        operation = office.revise(office.revise(office.submit("mail", mail()), mail("Two")), mail("Three"))
        assert [self.since(mira, operation) for _ in range(2)] == [1, 1]

    def test_counts_a_decision_made_elsewhere_as_a_look(self, office, mira):
        operation = office.revise(office.submit("mail", mail()), mail("Two"))
        office.decide(operation, "request_changes")
        operation = office.revise(office.revise(operation, mail("Three")), mail("Four"))
        assert self.since(mira, operation) == 2


class TestTheTitle:
    @pytest.fixture
    def refund(self, office):
        return office.submit("crm", post("refunds", json={"amount": 50}), title="Refund $50")

    def test_does_not_head_an_edited_version(self, office, mira, refund):
        office.decide(refund, "edit", payload=post("refunds", json={"amount": 75}))
        assert "<h1><bdi>POST /refunds</bdi></h1>" in mira.get(url(refund)).text
        assert "Refund $50" not in mira.get("/").text
        assert "<h1><bdi>Refund $50</bdi></h1>" in mira.get(url(refund, "?version=1")).text

    def test_does_not_head_a_revision(self, office, refund):
        assert title_of(office.revise(refund, post("refunds", json={"amount": 75}))) == "POST /refunds"

    def test_stays_when_the_same_content_is_reviewed_again(self, office, refund):
        office.decide(office.decide(refund), "revoke")
        assert title_of(actions.find(office.admin, refund.id)) == "Refund $50"
