import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from asgiref.sync import sync_to_async
from hypothesis import HealthCheck, settings

from content import masking
from tests import postgres
from tests.fakes.http import Receiver
from tests.fakes.smtp import MailServer
from tests.helpers import missing
from tests.installation import Installation

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def needs_postgres():
    if not postgres.programs():
        missing("PostgreSQL")


@pytest.fixture(scope="module", autouse=True)
def _own_credentials():
    """A process masks a credential for good, so one module's password would be a secret in the next one's mail."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(masking, "_credentials", masking._credentials)
        yield


@pytest.fixture
def mailbox():
    with MailServer() as server:
        yield server


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def world(db, tmp_path, monkeypatch):
    """Rolled back after the test. If other threads use the database, also ask for `transactional_db`."""
    from sendoff.api.threads import Threads
    from tests.world import World

    # Only the test's own thread sees its uncommitted rows.
    monkeypatch.setattr(Threads, "run", lambda self, function, *arguments: sync_to_async(function)(*arguments))
    world = World(tmp_path)
    yield world
    world.close()


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Makes an installation with the agent `reporter` and the admin Mira. The caller closes it."""
    server_url, template = os.environ.get("DATABASE_URL"), []

    def make():
        if not template:  # migrating takes seconds, so it is done once and copied
            first = Installation(tmp_path_factory.mktemp("home"), server_url and postgres.create_database(server_url))
            first.populate()
            first.close()
            template.append(first)
        [first] = template
        home = Path(shutil.copytree(first.home, tmp_path_factory.mktemp("home"), dirs_exist_ok=True))
        copy = Installation(home, server_url and postgres.create_database(server_url, like=first.env["DATABASE_URL"]))
        copy.agent, copy.admin = first.agent, first.admin
        copy.configure()
        return copy

    return make


@pytest.fixture
def installation(install):
    made = install()
    yield made
    made.close()


def _at_rest(close):
    """Chromium loses a request to close that arrives as a page is replaced, and Playwright then waits for ever."""
    from playwright.sync_api import Error

    def close_at_rest(context, **options):
        for page in context.pages:
            for _ in range(3):  # the navigation that is under way may interrupt this one
                with suppress(Error):
                    page.goto("about:blank", timeout=10_000)
                    break
        close(context, **options)

    return close_at_rest


@pytest.fixture(scope="module")
def browser():
    """One per module: while Playwright runs, its event loop keeps other tests from starting their own."""
    from playwright.sync_api import BrowserContext, sync_playwright

    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        missing("Chromium")
    with sync_playwright() as playwright, pytest.MonkeyPatch.context() as patch:
        patch.setattr(BrowserContext, "close", _at_rest(BrowserContext.close))
        chromium = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context()
    yield context.new_page()
    context.close()
