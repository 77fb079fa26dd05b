import pytest

from tests.permissions.scene import Scene
from tests.slack.conftest import office, slack  # noqa: F401


@pytest.fixture
def scene(office):  # noqa: F811
    return Scene(office)
