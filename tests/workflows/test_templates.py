"""The templates that a workflow can start from."""

import pytest

from tests.fakes.http import Answer
from tests.helpers import smtp_channel
from tests.world import SET_UP
from workflows import catalog
from workflows.engine import runs
from workflows.models import Workflow, WorkflowVersion

FILLED = {"name": "Note", "channel": "mail", "to": "hana@example.test", "subject": "Hi", "text": "Hello."}
SOURCE = {"source": "crm", "path": "/figures"}
OTHER_CHANNELS = """
[channels.chat]
adapter = "slack"
bot_token = "xoxb-0000-not-real"
[channels.sms]
adapter = "twilio"
account_sid = "AC00000000000000000000000000000000"
auth_token = "0123456789abcdef0123456789abcdef"
sender = "+15005550006"
"""


def run_of(desk, **given):
    catalog.activate(SET_UP, WorkflowVersion.objects.get())
    return desk.advance(runs.start(SET_UP, catalog.find("note"), given)[0])


def test_only_what_the_configuration_allows_is_offered(desk, visit):
    desk.world.configure(smtp_channel(desk.mailbox))
    assert list(visit("new/").context["templates"]) == ["message"]
    assert list(visit("new/message/").context["form"].fields["channel"].choices) == [("mail", "mail")]
    assert "needs a model" in visit("new/summary/").text


def test_a_channel_that_the_agent_performs_is_refused(visit):
    assert visit("new/message/", FILLED | {"channel": "tools"}).context["form"].errors.keys() == {"channel"}


def test_a_message_needs_no_model_and_its_blanks_are_the_runs_input(desk, visit):
    desk.world.configure(smtp_channel(desk.mailbox))
    visit("new/message/", FILLED | {"to": "hana@example.test, joon@example.test", "text": "Dear {{trigger.name}}"})
    desk.decide(run_of(desk, name="Hana"), "send")
    [mail] = desk.mailbox.mails
    assert (len(mail.recipients), mail.text.strip()) == (2, "Dear Hana")


@pytest.mark.parametrize(
    ("channel", "to"),
    [("reports", "notes/{{trigger.date}}.md"), ("crm", "/notes"), ("chat", "C012AB3CD"), ("sms", "+821012345678")],
)
def test_each_kind_of_channel_gets_its_payload(desk, visit, channel, to):
    desk.configure(OTHER_CHANNELS)
    visit("new/message/", FILLED | {"channel": channel, "to": to})
    assert "Hello." in desk.operation(run_of(desk), "send").current.payload


def test_a_schedule_is_written_as_cron(visit):
    visit("new/message/", FILLED | {"days": "MON", "at": "08:30", "zone": "Asia/Seoul"})
    trigger = WorkflowVersion.objects.get().graph.trigger.config
    assert (trigger.cron, trigger.timezone) == ("30 8 * * MON", "Asia/Seoul")


def test_a_report_passes_data_on(desk, visit):
    desk.receiver.script("/figures", Answer(200, {"total": 41}))
    visit("new/report/", FILLED | SOURCE | {"text": "{{fetch.output.total}} orders"})
    assert desk.payload(run_of(desk), "send")["text"] == "41 orders"


@pytest.mark.parametrize(("left", "state"), [(3, "waiting"), (30, "skipped")])
def test_an_alert_is_proposed_only_past_its_limit(desk, visit, left, state):
    desk.receiver.script("/figures", Answer(200, {"stock": {"left": left}}))
    visit("new/alert/", FILLED | SOURCE | {"figure": "stock.left", "operator": "less_than", "limit": "10.5"})
    assert desk.states(run_of(desk))["send"] == state


def test_a_summary_is_written_by_the_model(desk, visit):
    desk.model.say("A good week.")
    visit("new/summary/", FILLED | SOURCE | {"instruction": "Sum it up.", "text": "{{write.output}}"})
    assert desk.payload(run_of(desk), "send")["text"] == "A good week."


@pytest.mark.parametrize(
    "wrong",
    [{"to": "hana"}, {"subject": ""}, {"text": "{{ghost.output}}"}, {"path": "https://x.example/"}, {"name": "a/b"}],
)
def test_a_fault_is_shown_at_its_field_and_the_rest_is_kept(visit, wrong):
    page = visit("new/report/", FILLED | SOURCE | wrong)
    assert page.context["form"].errors.keys() == wrong.keys()
    assert '<option value="crm" selected>' in page.text
    assert not Workflow.objects.exists()


def test_a_double_click_saves_one(visit):
    assert visit("new/message/", FILLED).redirect_chain == visit("new/message/", FILLED).redirect_chain != []
    assert WorkflowVersion.objects.count() == 1
