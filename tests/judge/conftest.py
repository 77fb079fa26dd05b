import pytest

from tests.fakes.models import FakeModel


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server
