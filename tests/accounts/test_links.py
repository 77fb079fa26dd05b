import io
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command
from django.utils import timezone

from approvals.actions import invitations, login_links, people
from approvals.models import LoginLink, Person
from ledger.models import Event
from tests.accounts.steps import (
    MIRA,
    NEW_PASSWORD,
    choose_password,
    enrol,
    links_in,
    path_of,
    sign_in,
    signed_in_as,
    trail,
)
from tests.notices.tables import notices
from tests.world import SET_UP

pytestmark = pytest.mark.database

JOON = "joon@example.test"


@pytest.fixture
def no_admin(world):
    Person.objects.all().delete()


def command(*arguments):
    call_command("user", *arguments, stdout=(output := io.StringIO()))
    return output.getvalue().split()[-1]


def test_the_first_admin_link_makes_one_admin(no_admin, visitor, stranger):
    first, second = login_links.first_admin_link(), login_links.first_admin_link()
    assert "no admin yet" in visitor.get("/accounts/login/").text

    choose_password(visitor, first, email=" Hana@Example.test ", name="박하나")

    assert signed_in_as(visitor) == "hana@example.test"
    assert choose_password(stranger, second, email=JOON).status_code == 410
    assert [(p.name, p.is_admin) for p in Person.objects.all()] == [("박하나", True)]
    assert login_links.first_admin_link() is None


def test_a_first_admin_link_dies_when_an_admin_is_added_another_way(no_admin, world, visitor):
    link = login_links.first_admin_link()
    world.add_person("hana", "admin")
    assert choose_password(visitor, link, email=JOON).status_code == 410


def test_a_refused_form_leaves_the_link_usable(no_admin, world, visitor):
    world.add_person("joon")
    link = login_links.first_admin_link()

    assert "too short" in choose_password(visitor, link, "short", email=MIRA).text
    assert "passwords differ" in choose_password(visitor, link, email=MIRA, again="another-one-entirely").text
    assert "already has an account" in choose_password(visitor, link, email=JOON).text

    assert choose_password(visitor, link, email=MIRA).status_code == 302


def test_opening_a_link_changes_nothing(world, visitor):
    made = [login_links.signin_link(world.admin.who), invitations.invite(SET_UP, JOON)]
    events = Event.objects.count()

    for link in made:
        assert visitor.get(path_of(link)).status_code == visitor.head(path_of(link)).status_code == 200

    assert (LoginLink.objects.count(), Event.objects.count(), Session.objects.count()) == (2, events, 0)
    assert signed_in_as(visitor) is None


def test_a_sign_in_link_works_once(world, visitor, stranger):
    link = path_of(login_links.signin_link(world.admin.who))

    assert visitor.post(link).url == "/"

    assert signed_in_as(visitor) == MIRA
    assert stranger.post(link).status_code == 410
    assert trail("signin.succeeded")[0].facts["methods"] == ["link"]


def test_an_invitation_sets_a_password_once(world, visitor, stranger):
    link = command("add", JOON, "--group", "finance")
    assert link.split("/")[-2] not in str(list(LoginLink.objects.values()))

    choose_password(visitor, link)

    assert signed_in_as(visitor) == JOON
    assert choose_password(stranger, link, "someone-elses-choice").status_code == 410
    assert sign_in(stranger, JOON, NEW_PASSWORD).status_code == 302


@pytest.mark.parametrize("how", ["expired", "replaced", "deactivated and activated", "password set"])
def test_an_invitation_stops_working(world, visitor, how):
    link, joon = invitations.invite(SET_UP, JOON), Person.objects.get(email=JOON)
    if how == "expired":
        LoginLink.objects.update(expires_at=timezone.now())
    elif how == "replaced":
        command("invite", JOON)
    elif how == "password set":
        invitations.set_password(joon, NEW_PASSWORD)
    else:
        people.change_person(SET_UP, joon, is_active=False)
        with pytest.raises(CommandError, match="deactivated"):
            command("invite", JOON)
        people.change_person(SET_UP, joon, is_active=True)

    assert choose_password(visitor, link).status_code == 410


def test_no_link_skips_the_second_factor(world, visitor, stranger):
    sign_in(visitor)
    enrol(visitor)

    assert stranger.post(path_of(login_links.signin_link(world.admin.who))).url == "/accounts/2fa/authenticate/"
    assert choose_password(stranger, command("invite", MIRA)).url == "/accounts/2fa/authenticate/"
    assert signed_in_as(stranger) is None


def test_recovery_removes_the_password_and_the_second_factor(world, mailbox, visitor, stranger):
    world.configure(notices(mailbox))
    sign_in(stranger)
    enrol(stranger)

    link = command("recover", MIRA)
    world.run_jobs()

    assert signed_in_as(stranger) is None
    assert sign_in(stranger).status_code == 200
    choose_password(visitor, link)
    assert signed_in_as(visitor) == MIRA
    assert trail("person.recovered") and not mailbox.mails


def test_an_invitation_is_mailed_once_the_mailer_is_back(world, mailbox, visitor):
    world.configure(notices(mailbox))
    mailbox.script("CONNECT", "421 4.3.2 down", None)
    shown = invitations.invite(SET_UP, JOON)
    world.run_jobs()
    assert not mailbox.mails

    world.run_jobs(early=True)
    world.run_jobs(early=True)

    [mail] = mailbox.mails
    assert mail.recipients == [JOON]
    choose_password(visitor, links_in(mail.text)[-1])
    assert signed_in_as(visitor) == JOON
    assert visitor.get(path_of(shown)).status_code == 410


def test_a_reset_answers_alike_for_any_address_and_ends_other_sessions(world, mailbox, visitor, stranger):
    world.configure(notices(mailbox))
    sign_in(stranger)

    answers = [visitor.post("/accounts/password/reset/", {"email": email}) for email in (JOON, MIRA.upper())]
    world.run_jobs()

    assert {answer.url for answer in answers} == {"/accounts/password/reset/done/"}
    [mail] = mailbox.mails
    assert signed_in_as(stranger) == MIRA
    choose_password(visitor, links_in(mail.text)[0])
    assert (signed_in_as(visitor), signed_in_as(stranger)) == (MIRA, None)
    assert trail("password.set")[0].facts["link"] == "reset"


def test_resets_cannot_flood_a_mailbox(world, mailbox, visitor):
    world.configure(notices(mailbox))
    answers = [visitor.post("/accounts/password/reset/", {"email": MIRA}).status_code for _ in range(4)]
    assert answers == [302, 302, 302, 429]


def test_without_a_mailer_the_reset_page_promises_no_mail(world, visitor):
    assert "has no mailer" in visitor.post("/accounts/password/reset/", {"email": MIRA}).text
    assert not LoginLink.objects.exists()


def test_a_job_clears_what_has_expired(world, visitor, stranger):
    sign_in(visitor)
    sign_in(stranger)
    login_links.signin_link(world.admin.who)
    past = timezone.now() - timedelta(seconds=1)
    Session.objects.filter(pk=stranger.session.session_key).update(expire_date=past)
    LoginLink.objects.update(expires_at=past)

    world.run_jobs(starters=True)

    assert [session.pk for session in Session.objects.all()] == [visitor.session.session_key]
    assert not LoginLink.objects.exists()


def test_after_a_recovery_no_link_is_mailed_until_they_are_back_in(world, mailbox, visitor):
    world.configure(notices(mailbox))
    command("recover", MIRA)

    assert visitor.post("/accounts/password/reset/", {"email": MIRA}).url == "/accounts/password/reset/done/"
    link = command("invite", MIRA)
    world.run_jobs()
    assert not mailbox.mails

    choose_password(visitor, link)
    visitor.post("/accounts/password/reset/", {"email": MIRA})
    world.run_jobs()
    assert len(mailbox.mails) == 1
