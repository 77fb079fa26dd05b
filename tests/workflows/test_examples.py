"""The two examples, with real processes and local stand-ins."""

import pytest

from tests.fakes.http import HANG
from tests.fakes.models import scores
from tests.fakes.slack import Slack
from tests.helpers import until
from tests.workflows.graphs import EXAMPLES
from tests.workflows.stand_ins import DIGEST, MEMO, example_config, serve_data

pytestmark = pytest.mark.database


def test_both_examples_run_and_survive_being_killed(installation, receiver, mailbox, model):
    def start(name, **given):
        installation.cli("workflow", "add", name, EXAMPLES / f"{name}.json")
        installation.cli("workflow", "activate", name, 1)
        return (
            installation.api(installation.admin, f"/workflows/{name}/runs", {"input": given}).raise_for_status().json()
        )

    def pending(channel, version=1):
        def look():
            found = installation.api(installation.admin, "/operations?state=pending").json()["items"]
            return next((op for op in found if (op["channel"], op["version"]) == (channel, version)), None)

        return until(look, f"version {version} on {channel}", 120)

    def is_done(run):
        path = f"/workflows/{run['workflow']}/runs/{run['id']}"
        return until(lambda: installation.api(installation.admin, path).json()["state"] == "done", "the run", 120)

    def kill_and_restart():
        installation.stop("serve")
        installation.start("serve")

    def memo_prompts():
        return [prompt for prompt in model.prompts if "Write a memo on ACME" in prompt]

    def reply(prompt):
        if "numeric_honesty" in prompt:
            return scores(4, 5, 4, 5)
        if "Write a memo" not in prompt:
            return DIGEST
        if len(memo_prompts()) == 1:
            return HANG
        return MEMO | ({"headline": "Revenue up 8% in Q3"} if "Name the quarter." in prompt else {})

    with Slack() as slack:
        installation.configure(example_config(receiver, slack, mailbox, model))
        serve_data(receiver)
        model.say(reply)
        installation.start("serve")

        digest = start("news_digest")
        post = pending("slack")
        assert "Market news was unavailable" in post["warnings"][0] and not slack.messages
        installation.decide(post).raise_for_status()
        assert is_done(digest)
        [message] = slack.messages
        assert message.text.endswith(f"{DIGEST}\n\nNote: Market news was unavailable.")

    memo = start("filings_memo", company="ACME", date="2027-01-04")
    until(memo_prompts, "the model to be asked", 120)
    kill_and_restart()
    installation.decide(pending("reports"), "request_changes", comment="Name the quarter.").raise_for_status()
    filing = pending("reports", 2)
    judged = "Revenue up 8% in Q3", "numeric_honesty", "Debt stands at 45 million."
    until(lambda: any(all(words in prompt for words in judged) for prompt in model.prompts), "the judge", 120)
    kill_and_restart()
    installation.decide(filing).raise_for_status()
    installation.decide(pending("mail")).raise_for_status()
    assert is_done(memo)

    assert (installation.home / "reports/memos/ACME-2027-01-04.md").read_text().startswith("# Revenue up 8% in Q3\n")
    [mail] = mailbox.mails
    assert mail.subject == "ACME: Revenue up 8% in Q3" and "Filed as memos/ACME-2027-01-04.md" in mail.text
    assert [len(receiver.to(path)) for path in ("/ACME/filings", "/filings/q3", "/filings/debt")] == [1, 1, 1]
    assert len(memo_prompts()) == 3 and "Traceback" not in installation.log()
    installation.cli("verify")
