import pytest

from tests.fakes.postfix import Postfix


@pytest.fixture(scope="module")
def postfix():
    with Postfix() as server:
        yield server
