import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from sendoff_client import wording
from sendoff_client.cli import Exit, _code_of, main
from sendoff_client.models import Receipt
from tests.fakes.http import refusing_socket
from tests.helpers import mail


@pytest.fixture
def cli(sendoff, capfd):
    def run(*arguments):
        code = main(list(map(str, arguments)))
        run.out, run.err = capfd.readouterr()
        return code

    return run


def test_a_script_submits_from_standard_input_and_waits(python, mira, mails, tag):
    mira.will()
    process = python("-m", "sendoff_client", "submit", "mail", "-", "--wait", "--warning", "Late", env={"LC_ALL": "C"})
    out, _ = process.communicate("\ufeff" + json.dumps(mail(f"{tag} 주간"), ensure_ascii=False))
    assert (process.returncode, json.loads(out)["warnings"], len(mails.about(f"{tag} 주간"))) == (0, ["Late"], 1)


def test_each_outcome_has_its_own_exit_code(cli, mira, tag, tmp_path):
    (tmp_path / "mail.json").write_text(json.dumps(mail(tag)))
    assert cli("submit", "mail", f"@{tmp_path}/mail.json", "--key", tag, "--run", tag) == Exit.DONE
    id = json.loads(cli.out)["id"]
    assert cli("wait", id, "--timeout", 0.1) == cli("get", id) == Exit.PENDING
    assert cli("submit", "mail", json.dumps(mail(tag, text="Other")), "--key", tag) == Exit.CONFLICT
    mira.decides("request_changes", comment="Shorter")
    assert cli("wait", id) == Exit.CHANGES_REQUESTED
    assert cli("revise", id, json.dumps(mail(tag, text="Short")), "--version", 1, "--timeout", 0) == Exit.PENDING
    mira.decides("reject", comment="No")
    assert cli("submit", "mail", json.dumps(mail(tag))) == Exit.REJECTED and "Nothing new" in cli.err
    assert cli("cancel", id) == Exit.CONFLICT
    assert cli("submit", "mail", '{"to": ') == Exit.INVALID and "payload" in cli.err
    assert cli("list", "--run", tag) == Exit.DONE and len(cli.out.splitlines()) == 1
    assert cli("summary", tag) == Exit.DONE and "1 rejected" in cli.err
    cli("submit", "mail", json.dumps(mail(tag, text="Third")))
    id = json.loads(cli.out)["id"]
    assert (cli("cancel", id), cli("get", id)) == (Exit.DONE, Exit.CANCELLED)


def test_a_time_can_be_given_and_cleared(cli, tag):
    tomorrow = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    assert cli("submit", "mail", json.dumps(mail(tag)), "--send-at", tomorrow.isoformat()) == Exit.DONE
    submitted = json.loads(cli.out)
    assert datetime.fromisoformat(submitted["send_at"]) == tomorrow
    cli("revise", submitted["id"], json.dumps(mail(tag)), "--version", 1, "--send-at", "now")
    assert (json.loads(cli.out)["version"], json.loads(cli.out)["send_at"]) == (2, None)
    assert cli("cancel", submitted["id"]) == Exit.DONE


def test_an_absent_server_and_an_absent_token_are_told_apart(cli, monkeypatch):
    with refusing_socket() as closed:
        monkeypatch.setenv("SENDOFF_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert cli("submit", "mail", "{}", "--patience", 0) == Exit.UNREACHABLE
        monkeypatch.delenv("SENDOFF_TOKEN")
        assert cli("channels") == Exit.ERROR and "SENDOFF_TOKEN" in cli.err


@pytest.mark.parametrize(
    ("decision", "code"),
    [("approve", Exit.DONE), ("reject", Exit.REJECTED), ("request_changes", Exit.CHANGES_REQUESTED)],
)
def test_confirm_succeeds_only_on_approval(cli, mira, tag, decision, code):
    assert cli("confirm", tag, "--details", "v2", "--timeout", 0) == Exit.PENDING
    mira.decides(decision, comment="Seen")
    assert cli("confirm", tag, "--details", "v2") == code and json.loads(cli.out)["notes"] == "Seen"


def test_ask_prints_the_answer(cli, mira, tag):
    assert cli("ask", tag, "--choice", "post", "--choice", "courier", "--timeout", 0) == Exit.PENDING
    mira.decides("answer", answer="courier")
    assert cli("ask", tag, "--choice", "post", "--choice", "courier") == Exit.DONE
    assert json.loads(cli.out)["answer"] == "courier"


def test_exec_runs_the_approved_command_once_and_a_failing_one_ran_with_an_error(cli, mira, tag):
    command = [sys.executable, "-c", f"print('{tag}')"]
    mira.will(arguments={"command": [sys.executable, "-c", "print('edited')"]})
    assert (cli("exec", "--key", tag, "--", *command), cli.out) == (Exit.DONE, "edited\n")
    assert (cli("exec", "--key", tag, "--", *command), cli.out) == (Exit.DONE, "")
    mira.will()
    assert cli("exec", "--run", tag, "--", sys.executable, "-c", "exit(3)") == Exit.FAILED
    assert json.loads(cli.out)["receipt"]["result"] == {"exit_code": 3}
    assert cli("summary", tag) == Exit.DEGRADED and cli("exec", "--", "no-such-program") == Exit.ERROR


def test_a_failure_after_sending_is_no_success(sendoff, mira, tag):
    mira.will()
    sent = sendoff.wait(sendoff.submit("mail", mail(tag)))
    bounced = sent.model_copy(update={"receipt": Receipt(failed=True)})
    assert sent.sent
    assert not bounced.sent
    assert _code_of(bounced) == Exit.FAILED
    assert "Done" not in wording.outcome(bounced, by_agent=True)
