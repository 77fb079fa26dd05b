"""The doctor's checks of the home, the address and a restore."""

import pytest
from django.core.checks import ERROR, WARNING
from django.utils import timezone

from approvals.actions import controls
from sendoff import checks, home
from tests.world import SET_UP


@pytest.fixture
def folder(world):
    for name in (home.CONFIG_FILE, home.KEY_FILE, home.DATABASE_FILE, f"{home.DATABASE_FILE}-wal"):
        (world.home / name).touch(0o600)
    world.home.chmod(0o700)
    return world.home


def faults():
    return [found.msg for found in checks.private_files() if found.level == ERROR]


@pytest.mark.parametrize("name", [home.KEY_FILE, home.DATABASE_FILE, f"{home.DATABASE_FILE}-wal"])
def test_a_key_or_database_that_others_can_read_is_a_fault(folder, name):
    assert not faults()
    (folder / name).chmod(0o640)
    assert faults() == [f"{folder / name} is -rw-r-----; run: chmod go-rwx {folder / name}"]


def test_the_configuration_is_a_fault_only_if_others_can_reach_it(folder):
    (folder / home.CONFIG_FILE).chmod(0o644)
    assert not faults()
    folder.chmod(0o755)
    assert [home.CONFIG_FILE in fault for fault in faults()] == [True]


@pytest.mark.parametrize(
    ("url", "warned"),
    [
        ("http://localhost", False),
        ("http://[::1]:8000", False),
        ("https://a.example", False),
        ("http://a.example", True),
    ],
)
def test_plain_http_beyond_this_machine_is_a_warning(world, url, warned):
    world.configure(f'public_url = "{url}"')
    assert [found.level for found in checks.address()] == [WARNING] * warned


def test_a_restore_is_a_warning_until_it_is_cleared(world):
    assert not list(checks.restore())
    controls.distrust(SET_UP, timezone.now())
    [found] = checks.restore()
    assert found.level == WARNING and "1 token suspended" in found.msg
    for token in controls.suspended_tokens():
        controls.reconfirm(SET_UP, token)
    controls.clear(SET_UP)
    assert not list(checks.restore())
