import errno
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.file.adapter import FileWrite
from adapters.outcome import Presence, Verdict
from content import intake
from tests.adapters.contract import Rig, SendContract, again, faults, parcel, send

REPLACE = {"path": "a.md", "content": "new\n", "overwrite": True}


@pytest.fixture
def root(adapter_home):
    (root := adapter_home / "reports").mkdir()
    return root


@pytest.fixture
def adapter(build):
    return build("file", root="reports")


class TestContract(SendContract):
    @pytest.fixture
    def rig(self, adapter, adapter_home):
        return Rig(
            adapter,
            lambda marker: {"path": f"2027/{marker}.md", "content": "매출 +4%"},
            shown=["매출 +4%", "reports"],
            arrivals=lambda marker: len(list(adapter_home.glob(f"reports/2027/{marker}*"))),
        )


@pytest.mark.parametrize(
    ("content", "data"),
    [
        ({"content": "a\r\n한"}, "a\r\n한".encode()),
        ({"content": ""}, b""),
        ({"content": "", "content_base64": "AP8="}, b"\0\xff"),
    ],
)
def test_exactly_the_bytes_are_written_and_nothing_else(adapter, root, content, data):
    assert send(adapter, {"path": "./a//표 1.bin"} | content).verdict is Verdict.DONE
    assert {path.name: path.read_bytes() for path in (root / "a").iterdir()} == {"표 1.bin": data}


@pytest.mark.parametrize(
    "path",
    ["../x", "a/../../x", "%2e%2e/x", "/etc/x", "a\\b", "C:/x", "file:///x", "~/x", "a/", ".", "", "a\nb", "x" * 256],
)
def test_a_path_cannot_leave_the_root(adapter, path):
    assert list(faults(adapter, {"path": path, "content": "x"})) == ["path"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"//..\\~: a한", "..", "%2e"]), max_size=8).map("".join))
def test_any_accepted_path_is_plain_and_stable(path):
    with suppress(intake.Invalid):
        plain = intake.parse(FileWrite, {"path": path, "content": ""}).path
        assert not plain.startswith("/") and ".." not in plain.split("/") and str(PurePosixPath(plain)) == plain
        assert FileWrite(path=plain, content="").path == plain


@pytest.mark.parametrize("path", ["link", "link/a.md"])
def test_a_link_is_not_followed_even_if_it_appears_after_review(adapter, root, tmp_path, path):
    (outside := tmp_path / "outside").mkdir()
    sent = parcel(adapter, REPLACE | {"path": path})
    (root / "link").symlink_to(outside if "/" in path else outside / "a.md")
    assert (adapter.send(sent).verdict, list(outside.iterdir())) == (Verdict.INVALID, [])
    assert "symbolic link" in faults(adapter, REPLACE | {"path": path})["path"]


def test_a_folder_or_a_pipe_is_not_replaced(adapter, root):
    (root / "folder").mkdir()
    os.mkfifo(root / "pipe")
    for path in ("folder", "pipe", "pipe/a.md"):
        assert list(faults(adapter, REPLACE | {"path": path})) == ["path"]


def test_sendoffs_own_files_are_off_limits_whatever_the_root(build, adapter_home, tmp_path, monkeypatch):
    (tmp_path / "linked.toml").write_text("")
    (adapter_home / "sendoff.toml").symlink_to(tmp_path / "linked.toml")
    (tmp_path / "alias").symlink_to(adapter_home)
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/ledger.db")
    attempts = {
        ".": ["sendoff.toml", "secret_key", "any.sqlite3-wal", "workflows/a.json"],
        str(tmp_path / "alias"): ["secret_key"],
        "..": ["home/secret_key", "linked.toml", "ledger.db", "ledger.db-wal", "ledger.db-journal/x"],
    }
    for root, paths in attempts.items():
        for path in paths:
            assert "own files" in faults(build("file", root=root), REPLACE | {"path": path})["path"]
    assert send(build("file", root=".."), REPLACE).verdict is Verdict.DONE


def test_replacing_shows_a_diff_without_old_secrets_and_keeps_the_mode(adapter, root):
    (file := root / "a.md").write_text("password=hunter2\n")
    file.chmod(0o600)
    sent = parcel(adapter, REPLACE)
    assert adapter.send(sent).verdict is Verdict.DONE
    changes, content = adapter.preview(sent.payload, sent.precondition).bodies
    assert changes.format == "diff" and "\n-password=[masked-" in changes.text and changes.text.endswith("\n+new\n")
    assert (content.text, file.read_text(), file.stat().st_mode & 0o777) == ("new\n", "new\n", 0o600)


@pytest.mark.parametrize(("before", "after"), [("old", "edited"), (None, "appeared"), ("old", None)])
def test_a_file_that_changed_since_review_is_left_alone(adapter, root, before, after):
    file = root / "a.md"
    if before:
        file.write_text(before)
    sent = parcel(adapter, REPLACE)
    file.write_text(after) if after else file.unlink()
    outcome = adapter.send(sent)
    assert outcome.verdict is Verdict.INVALID and "revise" in outcome.detail
    assert [path.read_text() for path in root.iterdir()] == ([after] if after else [])
    assert adapter.look_up(sent).presence is Presence.UNSURE


def test_an_existing_file_needs_overwrite_but_a_repeat_is_harmless(adapter, root):
    sent = parcel(adapter, {"path": "a.md", "content": "one"})
    assert [adapter.send(sent).verdict, adapter.send(again(sent)).verdict] == [Verdict.DONE] * 2
    second = parcel(adapter, {"path": "a.md", "content": "two"})
    assert "Will fail" in dict(adapter.preview(second.payload, second.precondition).facts)["Effect"]
    assert (adapter.send(second).verdict, (root / "a.md").read_text()) == (Verdict.INVALID, "one")


def test_of_several_writes_on_one_basis_only_one_wins(adapter, root):
    (root / "a.md").write_text("old")
    parcels = [parcel(adapter, REPLACE | {"content": str(n)}) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        verdicts = [outcome.verdict for outcome in pool.map(adapter.send, parcels)]
    assert verdicts.count(Verdict.DONE) == 1
    assert (root / "a.md").read_text() == str(verdicts.index(Verdict.DONE))


@pytest.mark.parametrize(
    ("failing", "code", "verdict", "text"),
    [
        (1, errno.ENOSPC, Verdict.UNREACHABLE, "old"),
        (2, errno.ENOSPC, Verdict.UNKNOWN, "new\n"),
        (2, errno.EACCES, Verdict.UNKNOWN, "new\n"),
    ],
)
def test_a_failing_disk_leaves_a_whole_file(adapter, root, monkeypatch, failing, code, verdict, text):
    (root / "a.md").write_text("old")
    calls = []

    def fsync(handle):
        calls.append(handle)
        if len(calls) == failing:
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    assert send(adapter, REPLACE).verdict is verdict
    assert [path.read_text() for path in root.iterdir()] == [text]


def test_a_link_that_nfs_made_twice_counts_as_written(adapter, root, monkeypatch):
    link = os.link
    monkeypatch.setattr(os, "link", lambda *names, **folders: [link(*names, **folders) for _ in range(2)])
    assert (send(adapter, REPLACE).verdict, (root / "a.md").read_text()) == (Verdict.DONE, "new\n")
