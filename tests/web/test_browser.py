"""The pages in a real browser, served from the test's own process."""

import socket

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.helpers import mail, post
from tests.web import browsing
from tests.web.browsing import button, heading
from tests.web.conftest import TOKEN, unknown, url

PHONE = {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True}

visit = browsing.visit


def test_search_edit_and_bulk_need_no_javascript(office, visit):
    wanted, other = office.submit("mail", mail("배송 안내")), office.submit("mail", mail("Other"))
    page = visit("/", java_script_enabled=False)
    page.get_by_role("searchbox").fill("안내")
    button(page, "Search").click()
    expect(page.locator(".operations li")).to_have_count(1)
    page.get_by_role("link", name="배송 안내").click()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Subject").fill("배송 완료")
    button(page, "Save, approve and send").click()
    expect(page.get_by_role("status").first).to_contain_text("Approved 배송 완료")
    page.goto("/")
    page.get_by_label("Select Other").check()
    button(page, "Reject…").click()
    button(page, "Reject those ticked").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    assert [office.get(op).state for op in (wanted, other)] == ["approved", "rejected"]


def test_a_key_and_enter_decide_and_open_the_next(office, visit):
    first, second, third = (office.submit("mail", mail(name, to=[f"{name}@example.test"])) for name in ("A", "B", "C"))
    page = visit("/")
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    heading(page).to_have_text("C")
    page.wait_for_load_state()
    page.clock.install()
    page.clock.pause_at("2100-01-01")
    page.keyboard.press("a")
    page.keyboard.press("Enter")
    heading(page).to_have_text("B")
    page.wait_for_load_state()
    page.keyboard.press("a")  # the same key twice in a row must not approve what nobody has read
    expect(page.get_by_text("That key was ignored")).to_be_visible()
    page.clock.resume()
    expect(button(page, "Reject")).to_be_enabled()
    page.keyboard.press("c")
    page.keyboard.type("a rare error")
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    page.keyboard.press("Enter")
    heading(page).to_have_text("A")
    assert [office.get(op).state for op in (first, second, third)] == ["pending", "rejected", "approved"]
    assert office.get(second).comment == "a rare error"


def test_a_stale_tab_cannot_approve_and_shows_what_changed(office, visit):
    operation = office.submit("mail", mail(text="Pay 100 today."))
    page = visit(url(operation))
    page.get_by_label("Comment").fill("Fine by me")
    office.revise(operation, mail(text="Pay 900 today.", cc=["new@partner.test"]))
    button(page, "Send to 1 recipient").click()
    expect(page.get_by_role("alert")).to_contain_text("you saw version 1")
    expect(page.locator(".changes ins")).to_have_text(["Added Cc: new@partner.test", "900"])
    expect(page.get_by_label("Comment")).to_have_value("Fine by me")
    assert office.get(operation).state == "pending"
    button(page, "Send to 2 recipients").click()
    heading(page).to_have_text("Inbox")
    assert office.get(operation).approved_version == 2


def test_news_is_offered_and_nothing_moves(office, visit):
    office.submit("mail", mail("First"))
    page = visit("/")
    places = [link.bounding_box() for link in page.locator(".tabs a, .title").all()]
    office.submit("mail", mail("Second"))
    expect(page.locator("[data-tab=waiting]")).to_have_text("2")
    assert [link.bounding_box() for link in page.locator(".tabs a, .title").all()] == places
    page.get_by_role("link", name="Refresh").click()
    expect(page.locator(".title")).to_have_text(["Second", "First"])


def test_an_edit_changes_only_what_was_touched(office, visit, receiver):
    note = "\n first\r\nsecond\rthird\u2028\x85 &amp; "
    operation = office.submit("crm", post(json={"amount": 10, "note": note, "tag": " a\tb ", "token": TOKEN}))
    page = visit(url(operation, "edit/"))
    button(page, "Save without approving").click()
    expect(page.get_by_text("You changed nothing")).to_be_visible()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("amount").fill("12.50")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Saved as version 2. It is not approved yet.")).to_be_visible()
    button(page, "Send POST").click()
    heading(page).to_have_text("Inbox")
    office.reaches(operation, "sent")
    assert receiver.to("/call")[0].json == {"amount": 12.5, "note": note, "tag": " a\tb ", "token": TOKEN}


def test_bulk_approval_sends_what_stays_ticked(office, visit):
    made = [office.submit("mail", mail(name, text=f"Body of {name}")) for name in ("A", "B", "C")]
    page = visit("/")
    page.get_by_label("Select all").check()
    button(page, "Review and approve").click()
    expect(page.get_by_text("Body of")).to_have_count(3)
    page.get_by_label("Include B").uncheck()
    page.keyboard.press("Enter")
    button(page, "Approve and send 2 selected").click()
    expect(page.locator(".title")).to_have_text(["B"])
    assert [office.get(op).state for op in made] == ["approved", "pending", "approved"]


def test_html_mail_runs_nothing_and_reaches_nobody(office, visit):
    with socket.create_server(("127.0.0.1", 0)) as remote:
        at = f"http://127.0.0.1:{remote.getsockname()[1]}"
        html = f"""<meta http-equiv=refresh content="0;{at}">
            <link rel=preconnect href={at}><link rel=stylesheet href={at}>
            <style>@import "{at}/i"; @font-face {{ font-family: f; src: url({at}/f) }} h1 {{ color: rgb(1, 2, 3);
            font-family: f; background: url({at}/b) }}</style><h1>Hello</h1><img src={at}/p onerror="document.write(1)">
            <script>top.document.body.remove()</script><iframe src={at}></iframe><video src={at}></video>
            <svg><image href={at} /></svg><form action={at}><button>Go</button></form><a href={at}/pay>bank.test</a>"""
        page = visit(url(office.submit("mail", mail(html=html))))
        frame = page.frame_locator("iframe.mail")
        expect(frame.get_by_role("heading")).to_have_css("color", "rgb(1, 2, 3)")
        frame.get_by_role("link").click()
        expect(page.locator(".links li")).to_contain_text([f"bank.test → {at}/pay"])
        page.goto(page.locator("iframe.mail").get_attribute("src"))  # as safe when opened by itself
        expect(page.get_by_role("heading")).to_have_text("Hello")
        remote.setblocking(False)
        with pytest.raises(BlockingIOError):
            remote.accept()


def test_times_are_in_the_browsers_zone(office, visit):
    page = visit(url(office.submit("mail", mail())), timezone_id="Asia/Seoul")
    expect(page.locator(".history time")).to_contain_text("GMT+9")


@pytest.mark.parametrize("options", [{}, PHONE | {"color_scheme": "dark"}], ids=["desktop, light", "phone, dark"])
def test_every_page_is_accessible_and_fits_the_screen(office, visit, options):
    doubtful = unknown(office)
    long = mail(
        "x" * 300, to=[f"{'y' * 60}@examp1e.test"], html='<p>Hi <a href="https://a.test">b.test</a>', text=TOKEN
    )
    rich = office.revise(office.submit("mail", mail(), reason="z" * 300, warnings=["Guessed."]), long)
    call = office.submit("refunds", post())
    paths = ["/", "/unknown/", "/done/", "/missing", url(rich), url(rich, "edit/"), url(call), url(doubtful)]
    paths += [f"/bulk/?action=approve&item={rich.id}:2:0", f"/bulk/?action=settle&item={doubtful.id}:1:1"]
    page = visit("/", **options)
    for path in paths:
        page.goto(path)
        # A frame that may run no script cannot be examined, and its content is the agent's.
        found = Axe().run(page, options={"iframes": False, "resultTypes": ["violations"]})
        assert not found.violations_count, f"{path}\n{found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], path
    page.goto(url(rich))
    (button(page, "Send to 1").tap if options else button(page, "Send to 1").click)()
    heading(page).to_have_text("Inbox")
