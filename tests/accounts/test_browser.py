"""The journeys in a real browser, which also enforces the content security policy."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from approvals.actions import login_links
from approvals.models import Person
from tests.accounts.steps import MIRA, NEW_PASSWORD, PROFILE, code_for, path_of
from tests.fakes.oidc import Provider


@pytest.fixture
def site(transactional_db, world, live_server, page):
    complaints = []
    page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
    yield live_server.url
    assert not complaints


def sees(page, heading):
    page.get_by_role("heading", name=heading, exact=True).wait_for()
    page.wait_for_load_state()
    faults = Axe().run(page).response["violations"]
    assert [fault["id"] for fault in faults if fault["impact"] in ("serious", "critical")] == []


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def test_from_an_empty_home_to_signing_in_with_a_second_factor(site, world, page):
    world.configure('[channels.tools]\nadapter = "agent"')
    Person.objects.all().delete()
    page.goto(site + path_of(login_links.first_admin_link()))
    sees(page, "Create the first admin")
    for label, text in {"Email": MIRA, "Name": "Mira Seo", "Password": NEW_PASSWORD, "Repeat it": NEW_PASSWORD}.items():
        page.get_by_label(label, exact=True).fill(text)
    press(page, "Create admin")
    page.wait_for_url(f"{site}/console/start/")

    page.goto(site + PROFILE)
    press(page, "Set up", "link")
    sees(page, "Set up a second factor")
    key = page.locator("#totp-key").inner_text()
    page.get_by_label("Code", exact=True).fill(code_for(key))
    press(page, "Turn on")
    sees(page, "Recovery codes")
    recovery_code = page.locator("#codes").inner_text().split()[0]
    press(page, "Done", "link")
    press(page, "New token", "link")
    sees(page, "New API token")
    press(page, "Create token")
    assert page.locator("#token").inner_text().startswith("sendoff_person_")
    press(page, "Back to your profile", "link")
    sees(page, "Profile")

    page.goto(f"{site}/accounts/logout/")
    page.get_by_role("main").get_by_role("button").click()
    page.wait_for_url("**/login/")
    page.goto(f"{site}/admin/")
    sees(page, "Sign in")
    page.get_by_label("Email").fill(MIRA)
    page.get_by_label("Password").fill(NEW_PASSWORD)
    press(page, "Sign in")
    sees(page, "Enter your code")
    page.get_by_label("Code", exact=True).fill(recovery_code)
    press(page, "Sign in")
    page.wait_for_url(f"{site}/admin/")


def test_single_sign_on_crosses_two_other_hosts_and_returns_to_the_page(site, world, page):
    with Provider() as provider:
        provider.identity = {"sub": "1", "email": MIRA, "email_verified": True}
        world.configure(provider.table)

        policy = page.goto(site + PROFILE).headers["content-security-policy"].split("; ")
        sees(page, "Sign in")
        press(page, "Continue with Example ID")
        press(page, "Allow", "link")

        sees(page, "Profile")
    assert {"form-action 'self'", "script-src 'self'", "default-src 'none'"} <= set(policy)
