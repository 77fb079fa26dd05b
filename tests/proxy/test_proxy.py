"""Real processes behind a proxy that serves /gate/ and rewrites Host. Only `public_url` tells them so."""

import re
import ssl
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
import trustme

from tests.accounts.steps import MIRA, links_in
from tests.fakes.proxy import Proxy
from tests.fakes.slack import Slack
from tests.fakes.smtp import MailServer
from tests.helpers import PASSWORD, mail, smtp_channel, until
from tests.installation import Installation
from tests.notices.tables import notices

PLAIN, TLS = "http, with a final slash", "tls, without one"
SLACK = """[slack]
bot_token = "{slack.bot_token}"
signing_secret = "{slack.signing_secret}"
team_id = "{slack.team_id}"
channel = "C0001"
api_url = "{slack.api_url}"
"""
only_tls = pytest.mark.parametrize("gate", [TLS], indirect=True)


@pytest.fixture(scope="module", params=[TLS, PLAIN])
def gate(request, install):
    authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting := ssl.create_default_context())
    secure = request.param == TLS
    with (
        closing(install()) as sendoff,
        MailServer() as mailbox,
        Slack() as slack,
        Proxy(sendoff.port, "/gate", tls=serving if secure else None) as proxy,
    ):
        url, proxy.strips_prefix = f"{proxy.url}/gate", secure
        tables = smtp_channel(mailbox), notices(mailbox), SLACK.format(slack=slack)
        sendoff.configure(*tables, public_url=url if secure else f"{url}/")
        sendoff.start("serve")
        yield SimpleNamespace(
            sendoff=sendoff,
            mailbox=mailbox,
            slack=slack,
            proxy=proxy,
            url=url,
            client=lambda: httpx.Client(verify=trusting, trust_env=False, timeout=60, headers={"Origin": proxy.url}),
        )


@pytest.fixture
def page(browser):
    with closing(browser.new_context(ignore_https_errors=True)) as context:
        yield context.new_page()


def notice_of(gate, subject):
    operation = gate.sendoff.submit("mail", mail(subject))
    return operation, until(lambda: [m for m in gate.mailbox.about("to review") if subject in m.text], "the notice")[0]


def post_login(client, url, email=MIRA, password=PASSWORD, **request):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(f"{url}/accounts/login/").text)[1]
    form = {"csrfmiddlewaretoken": token, "login": email, "password": password}
    return client.post(f"{url}/accounts/login/", data=form, **request)


def sign_in_at(page, link):
    page.goto(link)
    page.get_by_label("Email").fill(MIRA)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(link)


def approve(page):
    page.get_by_role("button", name="Send to 1 recipient").click()


def test_a_mailed_link_leads_through_sign_in_to_an_approval(gate, page):
    operation, notice = notice_of(gate, "Through the proxy")
    answers = {}
    page.on("response", lambda response: answers.update({response.url: response.status}))
    assert operation["url"].startswith(f"{gate.url}/operations/") and operation["url"] in links_in(notice.text)

    sign_in_at(page, operation["url"])
    approve(page)

    gate.sendoff.reaches(operation, "sent")
    assert any(url.endswith(".css") for url in answers) and max(answers.values()) < 400
    assert not gate.proxy.strays
    cookies = {(cookie["path"], cookie["secure"]) for cookie in page.context.cookies() if "sendoff" in cookie["name"]}
    assert cookies == {("/gate", gate.url.startswith("https"))}


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_mcp_answers_with_no_redirect(gate, path):
    headers = {"Authorization": f"Bearer {gate.sendoff.agent}", "Accept": "application/json, text/event-stream"}
    with gate.client() as client:
        answer = client.post(gate.url + path, json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, headers=headers)
    assert answer.status_code == 200 and "submit_operation" in answer.text


@only_tls
def test_a_null_origin_is_refused_with_its_likely_cause(gate):
    with gate.client() as client:
        refusal = post_login(client, gate.url, headers={"Origin": "null"})
    assert refusal.status_code == 403 and "no-referrer" in refusal.text


@only_tls
def test_a_proxys_no_referrer_policy_does_not_break_forms(gate, page, monkeypatch):
    monkeypatch.setattr(gate.proxy, "reply_headers", {"Referrer-Policy": "no-referrer"})
    sign_in_at(page, f"{gate.url}/accounts/profile/")
    assert MIRA in page.get_by_role("main").inner_text()


@only_tls
def test_a_mail_scanner_decides_nothing_and_uses_up_no_link(gate, page):
    operation, notice = notice_of(gate, "Scanned")
    gate.sendoff.cli("user", "add", "joon@example.test")
    [invitation] = until(lambda: gate.mailbox.about("Your Sendoff account"), "the invitation")
    [card] = until(lambda: gate.slack.about("Scanned"), "the card")
    found = [*links_in(notice.text + invitation.text), *card.links.values()]
    assert card.links and all(link.startswith(gate.url) for link in found)

    with gate.client() as signed_out, gate.client() as signed_in:
        assert post_login(signed_in, gate.url).status_code == 302
        for scanner in (signed_out, signed_in):
            for link in found:
                for method in ("HEAD", "GET"):
                    assert scanner.request(method, link, follow_redirects=True).status_code == 200

    assert gate.sendoff.get(operation)["state"] == "pending"
    sign_in_at(page, operation["url"])
    approve(page)
    gate.sendoff.reaches(operation, "sent")


@only_tls
def test_web_processes_count_failed_sign_ins_together(gate):
    def guess(url, address):
        with gate.client() as client:
            client.headers["X-Forwarded-For"] = address
            return "Too many" in post_login(client, url, "nobody@example.test").text

    with closing(Installation(gate.sendoff.home, gate.sendoff.env.get("DATABASE_URL"))) as second:
        second.start("web")
        assert not any(guess(gate.url, "203.0.113.9") for _ in range(5))
        gate.proxy.upstream, first = ("127.0.0.1", second.port), gate.proxy.upstream
        try:
            assert guess(gate.url, "203.0.113.9") and not guess(gate.url, "198.51.100.4")
        finally:
            gate.proxy.upstream = first
