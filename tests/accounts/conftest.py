import pytest
from django.test import Client


@pytest.fixture
def stranger():
    """Another browser."""
    return Client(headers={"host": "127.0.0.1"})


@pytest.fixture
def visitor():
    return Client(headers={"host": "127.0.0.1"})
