"""The whole job against real processes: a browser, the server, its worker and a mail server."""

from playwright.sync_api import expect

from tests.helpers import PASSWORD, mail, smtp_channel

expect.set_options(timeout=60_000)


def test_sign_in_approve_deliver_and_settle_a_lost_reply(installation, mailbox, page):
    installation.configure(smtp_channel(mailbox))
    installation.start("serve")
    lost = installation.submit("mail", mail("Invoice [drop]", to=["ap@partner.test"]))
    report = installation.submit("mail", mail("주간 보고", cc=["joon@example.test"]))

    page.goto(report["url"])
    page.get_by_label("Email").fill("mira@example.test")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Send to 2 recipients").click()
    installation.reaches(report, "sent")
    assert [sent.recipients for sent in mailbox.about("주간 보고")] == [["hana@example.test", "joon@example.test"]]

    page.get_by_role("button", name="Send to 1 recipient").click()
    installation.reaches(lost, "unknown")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    expect(page.get_by_text("No worker is running")).to_have_count(0)
    page.get_by_role("link", name="Unknown").click()
    page.get_by_role("link", name="Invoice").click()
    expect(page.locator(".evidence")).to_contain_text(mailbox.about("Invoice")[0].message["Message-ID"])
    page.get_by_label("It was delivered").check()
    page.get_by_label("Note").fill("It is in the server's log.")
    page.get_by_role("button", name="Settle it").click()
    expect(page.locator(".history")).to_contain_text("found that it was delivered")
    assert installation.get(lost)["state"] == "sent" and len(mailbox.about("Invoice")) == 1
