from datetime import timedelta
from ipaddress import ip_address

import pytest
from django.contrib.sessions.models import Session
from django.test import Client, RequestFactory
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from approvals.accounts import passwords
from approvals.actions import login_links, people
from content import intake
from ledger.models import Event
from tests.accounts.steps import MIRA, NEW_PASSWORD, PROFILE, path_of, sign_in, signed_in_as, trail
from tests.helpers import PASSWORD
from tests.world import SET_UP

THROTTLED = "Too many failed attempts"


def behind_proxy(forwarded_for=""):
    return Client(REMOTE_ADDR="172.18.0.2", headers={"host": "127.0.0.1", "x-forwarded-for": forwarded_for})


def mistype(client, times, email=MIRA):
    return [THROTTLED in sign_in(client, email, "not-the-password").text for _ in range(times)]


def test_sign_ins_failures_and_sign_outs_are_on_the_trail(world, visitor):
    sign_in(visitor, password="not-the-password")
    sign_in(visitor, "a-password-by-mistake@example.test")
    sign_in(visitor, " Mira@Example.TEST ")
    visitor.get("/accounts/logout/")
    assert signed_in_as(visitor) == MIRA
    visitor.post("/accounts/logout/")

    assert [(e.kind, e.actor, e.facts) for e in Event.objects.filter(kind__startswith="signin.").order_by("id")] == [
        ("signin.failed", "stranger", {"person": MIRA, "address": "127.0.0.1"}),
        ("signin.succeeded", f"person:{MIRA}", {"methods": ["password"], "address": "127.0.0.1"}),
        ("signin.ended", f"person:{MIRA}", {}),
    ]


def test_sign_in_returns_only_to_sendoffs_own_pages(world, visitor, stranger):
    form = {"login": MIRA, "password": PASSWORD}
    assert visitor.post("/accounts/login/", form | {"next": "/accounts/profile/"}).url == "/accounts/profile/"
    assert stranger.post("/accounts/login/", form | {"next": "//elsewhere.example.test/"}).url == "/"


@pytest.mark.parametrize("way", ["password", "link"])
def test_using_a_session_does_not_prolong_it(world, visitor, way):
    world.configure("[signin]\nsession = 3600")
    sign_in(visitor) if way == "password" else visitor.post(path_of(login_links.signin_link(world.admin.who)))
    end = Session.objects.get().expire_date

    visitor.post(PROFILE, {"name": "Mira"})

    assert Session.objects.get().expire_date == end <= timezone.now() + timedelta(hours=1)


def test_a_deactivated_person_cannot_sign_in(world, visitor):
    people.change_person(SET_UP, world.add_person("joon").who, is_active=False)
    assert "deactivated" in sign_in(visitor, "joon@example.test", follow=True).text
    assert signed_in_as(visitor) is None


@pytest.mark.parametrize("route", ["signup", "email", "3rdparty", "3rdparty/signup", "confirm-email", "login/code"])
def test_there_is_no_route_to_sign_up_or_to_change_an_address(world, visitor, route):
    assert visitor.post(f"/accounts/{route}/").status_code == 404
    sign_in(visitor)
    assert visitor.post(f"/accounts/{route}/").status_code == 404


def test_changing_a_password_needs_the_old_one_and_ends_other_sessions(world, visitor, stranger):
    sign_in(visitor)
    sign_in(stranger)
    form = {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD}

    assert "not your current" in visitor.post("/accounts/password/change/", form | {"oldpassword": "wrong"}).text
    visitor.post("/accounts/password/change/", form | {"oldpassword": PASSWORD})

    assert (signed_in_as(visitor), signed_in_as(stranger)) == (MIRA, None)
    assert len(trail("password.changed")) == 1


@pytest.mark.database
def test_five_failures_stop_that_client_and_no_other(world):
    guesser = behind_proxy("203.0.113.9")

    assert mistype(guesser, 60) == [False] * 5 + [True] * 55

    assert THROTTLED in sign_in(guesser).text
    assert sign_in(behind_proxy("198.51.100.4")).status_code == 302


def test_a_client_that_tries_many_accounts_is_stopped(world):
    guesser = behind_proxy("203.0.113.9")
    assert [mistype(guesser, 1, f"p{n}@example.test")[0] for n in range(31)] == [False] * 30 + [True]


def test_behind_a_proxy_that_names_no_client_one_client_locks_out_nobody_known(world):
    world.add_person("joon")
    miras_laptop, guesser = behind_proxy(), behind_proxy()
    sign_in(miras_laptop)
    miras_laptop.post("/accounts/logout/")

    for n in range(35):
        mistype(guesser, 1, f"p{n}@example.test")
    assert mistype(guesser, 6)[-1]

    assert sign_in(miras_laptop).status_code == 302
    assert sign_in(behind_proxy(), "joon@example.test").status_code == 302


@pytest.mark.slow
def test_many_addresses_together_get_a_bounded_number_of_guesses(world):
    assert [mistype(behind_proxy(f"203.0.113.{n}"), 1)[0] for n in range(51)] == [False] * 50 + [True]


def test_successful_sign_ins_use_up_nothing(world):
    assert {sign_in(behind_proxy("203.0.113.9")).status_code for _ in range(7)} == {302}


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("203.0.113.9", "198.51.100.4", "203.0.113.9"),
        ("10.0.0.2", "198.51.100.4, 203.0.113.9, 10.0.0.7", "203.0.113.9"),
        ("10.0.0.2", "203.0.113.9:51234", "203.0.113.9"),
        ("::1", "[2001:db8::1]:443", "2001:db8::1"),
        ("::ffff:10.0.0.2", "192.168.1.30", "192.168.1.30"),
        ("10.0.0.2", "203.0.113.9, unknown", "10.0.0.2"),
    ],
)
def test_only_private_hops_are_believed_about_the_client(peer, forwarded, client):
    request = RequestFactory().get("/", REMOTE_ADDR=peer, headers={"x-forwarded-for": forwarded})
    assert passwords.address_of(request) == client


@given(st.text("0123456789abcdef.:,[]% -x", max_size=60))
def test_any_forwarded_header_yields_an_address(forwarded):
    request = RequestFactory().get("/", headers={"x-forwarded-for": forwarded})
    assert ip_address(passwords.address_of(request))
    assert (passwords.network_of(request) or "/32").endswith(("/32", "/64"))


def test_passwords_cannot_be_turned_off_without_another_way_in(world):
    with pytest.raises(intake.Invalid) as refused:
        world.configure("[signin]\npasswords = false")
    assert "nobody could sign in" in str(refused.value.faults[0])
