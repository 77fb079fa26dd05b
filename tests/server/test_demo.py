"""The demo, run from a wheel that is installed outside the checkout."""

import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import until
from tests.installation import Installation


@pytest.fixture
def demo(tmp_path):
    """The wheel's files come first on the path; only its dependencies are borrowed from this environment."""
    target, root = tmp_path / "site", Path(__file__).parents[2]
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target, root]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    installation = Installation(tmp_path, command=[sys.executable, str(target / "bin/sendoff")])
    installation.env["PYTHONPATH"] = str(target)
    installation.start("demo")
    yield installation
    installation.close()


def test_a_newcomer_gets_from_the_printed_lines_to_a_delivered_mail(demo, page):
    assert not (demo.home / "sendoff.toml").exists()
    curl = shlex.split(re.search(r"(?m)^curl .*", demo.log())[0])
    name, _, value = curl[3].partition(": ")
    proposed = demo.http.post(curl[1], headers={name: value}, content=curl[5]).raise_for_status().json()
    failed = []
    page.on("response", lambda response: response.status >= 400 and failed.append(response.url))
    page.goto(re.search(r"Sign in: +(\S+)", demo.log())[1])
    page.get_by_role("button", name="Sign in").click()
    page.get_by_text("Your first week of the year").click()
    page.get_by_text("1 figure without a source.").wait_for()
    page.get_by_role("button", name="Send to 3 recipients").click()
    until(lambda: "We took 1,250 orders in week 1" in demo.http.get("/demo/mailbox/").text, "the HTML mail's words")
    page.goto(proposed["url"])
    page.get_by_role("button", name="Send to 1 recipient").click()
    until(lambda: "From my agent." in demo.http.get("/demo/mailbox/").text, "the mail")
    page.get_by_role("link", name="Review", exact=True).click()
    page.get_by_role("link", name="and 59 like it").click()
    assert "We guarantee you a free year." in page.locator("#unlike").inner_text()
    for title in ("Refund $1,250.00 of pi_4471", "How should order 4510 travel?", "Sales in week 2"):
        until(lambda title=title: page.goto(demo.url) and page.get_by_role("link", name=title).count(), title)
    page.get_by_role("link", name="of pi_4471").click()
    page.get_by_text("Quayside Hotel").wait_for()
    unknown = until(lambda: demo.api(value.split()[1], "/operations?state=unknown").json()["items"])
    page.goto(unknown[0]["url"])
    assert "Weekly report, week 1" in page.content()
    page.get_by_role("link", name="Mailbox").click()
    assert page.get_by_role("heading", name="Weekly report, week 1").count() == 1
    assert not failed and "Audit anchor" not in demo.log()
    assert demo.stop("demo", number=signal.SIGINT) == [0]
