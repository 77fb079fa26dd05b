"""Points Django at a scratch home and, with --postgres, at a server that the tests start."""

import os
import shutil
import tempfile

import pytest
from hypothesis import is_hypothesis_test

from tests import postgres

# A test that uses one of these is marked `slow`: browsers, processes, threads, model SDKs and whole scenarios.
SLOW_FIXTURES = {"browser", "install", "transactional_db", "sdks", "office", "desk", "trail"}


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="run the tests marked `database` on PostgreSQL")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config, args):
    home = tempfile.mkdtemp(prefix="sendoff-tests-")
    early_config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    for name in list(os.environ):
        if name.startswith("SENDOFF_") or name.upper() in ("DATABASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"):
            del os.environ[name]
    os.environ |= {"SENDOFF_HOME": home, "DJANGO_SETTINGS_MODULE": "tests.settings"}
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright keeps an event loop in the test's thread
    if "--postgres" in args and postgres.programs():
        server = postgres.Server()
        early_config.add_cleanup(server.close)
        os.environ["DATABASE_URL"] = server.url("postgres")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames) or is_hypothesis_test(item.function):
            item.add_marker("slow")
    if not config.getoption("--postgres"):
        return
    config.hook.pytest_deselected(items=[item for item in items if not item.get_closest_marker("database")])
    items[:] = [item for item in items if item.get_closest_marker("database")]
    for item in items if not postgres.programs() else ():
        item.fixturenames.insert(0, "needs_postgres")
