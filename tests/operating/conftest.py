import os

import pytest


@pytest.fixture
def server_url():
    if not (url := os.environ.get("DATABASE_URL")):
        pytest.skip("runs with --postgres")
    return url


@pytest.fixture
def on_sqlite():
    if os.environ.get("DATABASE_URL"):
        pytest.skip("runs without --postgres")
