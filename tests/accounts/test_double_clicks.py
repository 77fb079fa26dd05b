"""Every form of sign-in, the profile and the console, clicked twice in Chromium, without JavaScript."""

import threading
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from approvals.actions import invitations, login_links
from approvals.models import LoginLink, PersonalToken
from approvals.permissions import authenticate
from ledger.models import AgentToken
from sendoff.callbacks.models import Webhook
from tests.accounts.steps import MIRA, NEW_PASSWORD, PROFILE, code_for, path_of, trail
from tests.fakes.proxy import Proxy
from tests.helpers import PASSWORD
from tests.notices.tables import notices
from tests.world import SET_UP

LATENCY = 0.4


class SlowNetwork(Proxy):
    """Holds back one answer until the form has been sent again: the post's own, or that of the page it leads to."""

    def __init__(self, port, slow):
        super().__init__(port, "")
        self.slow, self.posts = slow, 0
        self.holding, self.sent_again = threading.Event(), threading.Event()
        self.sent_again.set()

    def expect_a_double_click(self):
        self.posts = 0
        self.holding.clear()
        self.sent_again.clear()

    def answer(self, request):
        is_post = request.method == "POST"
        self.posts += is_post
        if self.posts == 2:
            self.sent_again.set()
        del request.headers["Origin"]  # it names the proxy, which the test server does not know
        reply = super().answer(request)
        is_a_page = b"<main" in bytes(reply.data)
        if self.posts == 1 and not self.sent_again.is_set() and (is_a_page or (is_post and self.slow == "post")):
            self.holding.set()
            self.sent_again.wait(20)
        elif is_post:
            time.sleep(LATENCY)
        return reply


class Visitor:
    def __init__(self, page, network):
        self.page, self.network = page, network

    def open(self, path):
        self.page.goto(self.network.url + path)

    def fill(self, **values):
        for name, value in values.items():
            self.page.locator(f"[name={name}]").fill(value)

    def click_twice(self, name):
        button = self.page.get_by_role("main").get_by_role("button", name=name, exact=True)
        button.scroll_into_view_if_needed()
        box = button.bounding_box()
        middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.network.expect_a_double_click()
        with self.page.expect_event("load"):
            self.page.mouse.click(*middle)
            assert self.network.holding.wait(20)
            self.page.mouse.click(*middle)
        assert self.network.posts == 2

    def sees(self, text):
        expect(self.page.get_by_role("main")).to_contain_text(text)

    def text_of(self, selector):
        return self.page.locator(selector).inner_text()

    def sign_in(self):
        self.open(PROFILE)
        self.fill(login=MIRA, password=PASSWORD)
        self.click_twice("Sign in")


@pytest.fixture(params=["post", "next page"])
def mira(request, transactional_db, world, live_server, browser):
    context = browser.new_context(java_script_enabled=False)
    with SlowNetwork(urlsplit(live_server.url).port, request.param) as network:
        yield Visitor(context.new_page(), network)
        context.close()


def test_a_second_factor_from_turning_it_on_to_removing_it(mira):
    mira.sign_in()
    mira.open("/accounts/2fa/totp/activate/")
    mira.fill(code=code_for(mira.text_of("#totp-key")))
    mira.click_twice("Turn on")
    mira.sees("Recovery codes")

    mira.open("/accounts/2fa/recovery-codes/generate/")
    mira.click_twice("Make new codes")
    codes = mira.text_of("#codes").split()
    assert len(trail("second_factor.renewed")) == 1

    mira.open("/accounts/logout/")
    mira.click_twice("Sign out")
    mira.sign_in()
    mira.fill(code=codes[0])
    mira.click_twice("Sign in")
    mira.sees("9 recovery codes left")

    mira.open(f"/accounts/2fa/reauthenticate/?next={PROFILE}")
    mira.fill(code=codes[1])
    mira.click_twice("Confirm")
    mira.sees("8 recovery codes left")
    assert trail("second_factor.failed") == []

    mira.open("/accounts/2fa/totp/deactivate/")
    mira.click_twice("Remove it")
    mira.sees("Second factor Off")


def test_an_invitation_the_profile_and_a_password(mira, world, mailbox):
    world.configure(notices(mailbox))
    mira.open("/accounts/password/reset/")
    mira.fill(email=MIRA)
    mira.click_twice("Mail me a link")
    assert len(trail("password.reset_requested")) == 1

    mira.open(path_of(invitations.invite(SET_UP, "joon@example.test")))
    mira.fill(password=PASSWORD, again=PASSWORD)
    mira.click_twice("Set password and sign in")
    mira.open(PROFILE)
    mira.fill(name="Joon")
    mira.click_twice("Save")
    mira.sees("Your profile is saved.")

    mira.open("/accounts/password/change/")
    mira.fill(oldpassword=PASSWORD, password1=NEW_PASSWORD, password2=NEW_PASSWORD)
    mira.click_twice("Change password")
    mira.sees("joon@example.test")

    mira.open(f"{PROFILE}tokens/new/")
    mira.click_twice("Create token")
    assert authenticate(mira.text_of("#token"), "api")
    mira.page.reload()
    hint = PersonalToken.objects.get().hint

    mira.open(PROFILE)
    mira.click_twice(f"Revoke the token ending in {hint}")
    mira.sees("is revoked")


def test_the_console_loses_no_secret(mira, receiver):
    mira.sign_in()
    mira.open("/console/agents/")
    mira.fill(name="biller")
    mira.click_twice("Add and show its token")
    assert authenticate(mira.text_of("#secret"), "api").who.name == "biller"

    mira.open("/console/agents/biller/")
    mira.click_twice("Issue a token")
    token = mira.text_of("#secret")
    mira.page.reload()
    assert mira.text_of("#secret") == token
    assert AgentToken.objects.filter(agent__name="biller").count() == 2

    mira.open("/console/agents/biller/")
    mira.click_twice(f"Revoke …{token[-4:]}")
    mira.sees("Revoked the token")

    mira.open("/console/agents/biller/webhook/")
    mira.fill(url=f"{receiver.url}/hook")
    mira.click_twice("Add and show its secret")
    first = mira.text_of("#secret")
    mira.open("/console/agents/biller/webhook/")
    mira.click_twice("Post a test message")
    assert len(receiver.requests) == 1
    mira.page.get_by_text("Replace the signing secret").click()
    mira.click_twice("Show a new secret")
    assert Webhook.objects.get().secrets == [mira.text_of("#secret"), first]

    mira.open("/console/agents/biller/webhook/")
    mira.page.get_by_text("Remove the webhook").click()
    mira.click_twice("Remove")
    mira.sees("Removed the webhook.")

    mira.open("/console/people/")
    mira.fill(email="joon@example.test")
    mira.click_twice("Invite")
    assert login_links.find(mira.text_of("#secret").split("/")[-2])

    joons_page = f"/console/people/{LoginLink.objects.get().person_id}/"
    mira.open(joons_page)
    mira.fill(groups="finance")
    mira.click_twice("Save")
    mira.sees("Saved.")
    mira.click_twice("Make a link to set the password")
    assert login_links.find(mira.text_of("#secret").split("/")[-2])
    mira.open(joons_page)
    mira.page.get_by_text("Locked out?").click()
    mira.click_twice("Reset their sign-in")
    assert login_links.find(mira.text_of("#secret").split("/")[-2])
    assert len(trail("person.recovered")) == 1
