from importlib import import_module

import pytest

from tests.fakes.models import FakeModel


@pytest.fixture(scope="session")
def sdks():
    """Imported before a test's transaction opens, which PostgreSQL would end if it stood idle for that long."""
    return import_module("openai").OpenAI(api_key="none").chat, import_module("anthropic").Anthropic(
        api_key="none"
    ).messages


@pytest.fixture
def model(sdks):
    with FakeModel() as server:
        yield server
