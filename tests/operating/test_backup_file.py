import json
import stat
import threading
import zipfile

import hypothesis
import pytest
from django.apps import apps
from django.conf import settings
from django.core.management import CommandError, call_command
from hypothesis import strategies as st

from ledger import processes
from sendoff.backups import archive
from tests.audit.conftest import in_thread
from tests.helpers import http_channel, post

pytestmark = pytest.mark.database


@pytest.fixture
def backup(world, receiver, tmp_path):
    world.configure(http_channel(receiver))
    processes.check_key()
    world.approved("crm", post())
    call_command("backup", tmp_path / "first.backup")
    return tmp_path / "first.backup"


def contents(path):
    with archive.opened(path) as opened:
        return opened.manifest, {name: list(opened.lines(name)) for name in opened.manifest.tables}


# Both drivers give these in a form that the other database takes, at most with the help of the archive's readers.
PORTABLE_TYPES = frozenset(
    f"{name}Field"
    for name in (
        *("Text", "Char", "Slug", "Boolean", "Float", "Decimal", "JSON", "UUID", "Date", "DateTime", "Binary"),
        *("Auto", "BigAuto", "Integer", "BigInteger", "SmallInteger"),
        *("PositiveInteger", "PositiveBigInteger", "PositiveSmallInteger"),
    )
)


def test_it_covers_every_apps_tables_in_types_that_both_databases_take(backup):
    models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
    assert contents(backup)[0].tables.keys() == {model._meta.db_table for model in models} - archive.LEFT_OUT
    assert {kind for model in models for kind in archive.columns(model).values()} <= PORTABLE_TYPES


def test_it_is_private_and_holds_the_key_unless_told_otherwise(backup):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600 and contents(backup)[0].secret_key == settings.SECRET_KEY
    call_command("backup", backup, "--without-key")
    assert contents(backup)[0].secret_key is None


def test_a_failed_backup_leaves_the_earlier_one_and_no_other_file_is_replaced(backup, tmp_path):
    def fail(*_):
        raise OSError(28, "No space left on device")

    before, notes = backup.read_bytes(), tmp_path / "notes.txt"
    with pytest.raises(OSError, match="No space"):
        archive.write(backup, with_key=True, progress=fail)
    notes.write_text("mine")
    for path, why in ((notes, "not a Sendoff backup"), (tmp_path, "not a"), (tmp_path / "no/where", "No such file")):
        with pytest.raises(CommandError, match=why):
            call_command("backup", path)
    assert backup.read_bytes() == before and notes.read_text() == "mine" and not list(tmp_path.glob(".*partial"))


def test_a_backup_of_another_home_is_not_replaced(backup, settings):
    before, settings.SECRET_KEY = backup.read_bytes(), "the key of a new and empty home"
    with pytest.raises(CommandError, match="backup of another home"):
        call_command("backup", backup)
    assert backup.read_bytes() == before


@pytest.mark.slow
def test_damage_is_refused_unless_it_changed_nothing(backup, tmp_path):
    whole, expected, damaged = backup.read_bytes(), contents(backup), tmp_path / "damaged"

    @hypothesis.settings(max_examples=60)
    @hypothesis.given(st.integers(0, len(whole) - 1), st.integers(0, 255))
    def check(at, flip):
        damaged.write_bytes(whole[:at] + (bytes([whole[at] ^ flip]) + whole[at + 1 :] if flip else b""))
        try:
            assert contents(damaged) == expected
        except archive.BackupError as error:
            assert "damaged" in str(error)

    check()


@pytest.mark.parametrize("change", [{"format": 2}, {"migrations": [["ledger", "9999_later"]]}])
def test_a_backup_from_a_newer_release_is_refused(backup, tmp_path, change):
    with zipfile.ZipFile(backup) as old, zipfile.ZipFile(tmp_path / "newer", "w") as new:
        new.writestr(archive.MANIFEST, json.dumps(json.loads(old.read(archive.MANIFEST)) | change))
    with pytest.raises(archive.BackupError, match="newer release"):
        contents(tmp_path / "newer")


def test_it_shows_one_moment_and_keeps_no_writer_waiting(transactional_db, world, backup):
    written = threading.Event()

    def write_meanwhile(table, count):
        if not written.is_set():
            in_thread(lambda: (world.approved("crm", post("meanwhile")), written.set())).join()

    counts = archive.write(backup, with_key=True, progress=write_meanwhile).tables
    assert written.is_set()
    assert [counts[name].rows for name in ("ledger_operation", "ledger_version", "approvals_decision")] == [1, 1, 1]
