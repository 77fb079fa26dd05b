"""A real browser on the review pages, over a network that a test can slow down or cut."""

import pytest
from django.conf import settings
from playwright.sync_api import expect

from tests.web.conftest import signed_in

expect.set_options(timeout=30_000)


@pytest.fixture
def visit(browser, live_server, office):
    """Opens a path as the admin. A script error or a breach of the page's own policy fails the test."""
    contexts, faults = [], []

    def open_page(path, **options):
        contexts.append(context := browser.new_context(base_url=live_server.url, **options))
        sign_in(context, office.admin, live_server.url)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda m: "Security Policy" in m.text and "/html/" not in m.location["url"] and faults.append(m)
        )
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def sign_in(context, caller, url):
    session = signed_in(caller).cookies[settings.SESSION_COOKIE_NAME]
    context.add_cookies([{"name": session.key, "value": session.value, "url": url}])


def slow_down(page, latency=400):
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    conditions = {"offline": False, "latency": latency, "downloadThroughput": -1, "uploadThroughput": -1}
    session.send("Network.emulateNetworkConditions", conditions)


def posts_of(page):
    """Grows by each form that the page sends."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    return sent


def bulk(action, *operations):
    return f"/bulk/?action={action}" + "".join(f"&item={op.id}:{op.version}:{op.attempts}" for op in operations)


def button(page, name):
    return page.get_by_role("button", name=name)


def heading(page):
    return expect(page.get_by_role("heading", level=1))
