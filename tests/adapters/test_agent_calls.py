"""Commands, file edits and confirmations, as people see them."""

import pytest

from approvals.previews import texts_of

PLACE = {"directory": "/srv/staging", "host": "build-7", "conversation": "c-41"}
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
KEY = f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n{KEY_LINE[::-1]}\n-----END PRIVATE KEY-----\n"


@pytest.fixture
def show(build):
    adapter = build("agent")

    def shown(tool, arguments, **fields):
        call = adapter.accept({"tool": tool, "arguments": arguments} | PLACE | fields)
        return adapter.headline(call), adapter.preview(call, {}).masked()

    return shown


def bodies(preview):
    return [(body.format, body.text) for body in preview.bodies]


def test_a_command_is_shown_as_it_is_typed_with_its_place(show):
    headline, preview = show("Bash", {"command": 'echo "a"\nterraform apply', "run_in_background": True})
    assert headline == '$ echo "a" ↵ terraform apply (in /srv/staging)'
    assert bodies(preview) == [("command", 'echo "a"\nterraform apply')]
    assert preview.facts == [
        ("Directory", "/srv/staging"),
        ("Host", "build-7"),
        ("Conversation", "c-41"),
        ("In the background", "yes"),
        ("Tool", "Bash"),
    ]


def test_an_argument_cannot_pose_as_the_place(show):
    _, preview = show("Bash", {"command": "ls", "Directory": "/tmp"})
    assert [text for label, text in preview.facts if label == "Directory"] == ["/srv/staging"]


def test_an_edit_is_a_diff_with_every_line(show):
    kept = "".join(f"line {number}\n" for number in range(9))
    edit = {"file_path": "/srv/staging/app.py", "old_string": f"{kept}wait = 30", "new_string": f"{kept}wait = 60"}
    headline, preview = show("Edit", edit)
    assert headline == "Edit app.py (+1 −1): − wait = 30 ↵ + wait = 60"
    assert bodies(preview) == [("diff", kept.replace("line", " line") + "-wait = 30\n+wait = 60\n")]


def test_a_whole_file_is_compared_with_what_it_replaces(show):
    _, preview = show("Write", {"file_path": "a.txt", "content": "one\n2\n"}, replaces="one\ntwo\n")
    assert bodies(preview) == [("diff", "@@ -1,2 +1,2 @@\n one\n-two\n+2\n"), ("text", "one\n2\n")]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Bash", {"command": f"echo '{KEY}'"}),
        ("Edit", {"file_path": "key.pem", "old_string": KEY, "new_string": ""}),
        ("Write", {"file_path": "key.pem", "content": KEY}),
    ],
)
def test_a_secret_of_several_lines_stays_masked(show, tool, arguments):
    headline, preview = show(tool, arguments)
    assert KEY_LINE[:20] not in " ".join([headline, *texts_of(preview)])


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Bash", {"command": ["marker"]}),
        ("Bash", {"command": "ls", "env": {"A": "marker"}}),
        ("exec", {"command": ["touch", "marker"], "directory": "/"}),
        ("Edit", {"file_path": "a", "old_string": "marker", "new_string": "marker"}),
        ("Edit", {"file_path": "a", "old_string": "a", "new_string": 5, "edits": "marker"}),
        ("Edit", {"file_path": "a", "path": "marker", "old_string": "a", "new_string": "b"}),
        ("MultiEdit", {"file_path": "a", "edits": [{"old_string": "a", "new_string": "marker"}] * 2}),
        ("MultiEdit", {"file_path": "a", "edits": [{"old_string": "a", "new_string": "b", "note": "marker"}]}),
        ("Write", {"content": "marker"}),
        ("confirm", {"question": "Go?", "details": {"rows": ["marker"]}}),
        ("confirm", {"question": "Go?", "also": "marker"}),
    ],
)
def test_a_call_of_any_shape_hides_nothing(show, tool, arguments):
    texts = " ".join(texts_of(show(tool, arguments)[1]))
    assert "marker" in texts
    assert "/srv/staging" in texts


def test_a_confirmation_is_a_question(show):
    headline, preview = show("confirm", {"question": "Publish the list?", "details": "214 rows"})
    assert headline == "Confirm: Publish the list?"
    assert preview.heading[1] == "Publish the list?"
    assert preview.consequence == "Confirm"
    assert bodies(preview) == [("text", "214 rows")]
