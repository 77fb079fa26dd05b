from approvals.config import absolute
from approvals.notices import jobs
from tests.fakes.slack import Slack
from tests.notices.tables import notices
from tests.workflows.graphs import memo


def test_a_failed_read_is_mailed_once_to_the_channels_owner(desk):
    desk.configure(notices(desk.mailbox), crm=['owner = "finance"'])
    desk.world.add_person("joon", groups=["finance"])
    desk.receiver.script("/figures", 401)
    run = desk.run(memo())
    jobs.mail_digests()
    jobs.mail_digests()
    [notice] = desk.mailbox.mails
    assert (notice.recipients, notice.subject) == (["joon@example.test"], "Sendoff: a workflow needs you")
    assert '"Figures" failed on the channel crm' in notice.text and absolute(run.path) in notice.text


def test_a_failed_read_is_posted_in_slack_as_plain_text(desk):
    with Slack() as slack:
        keys = {
            "bot_token": slack.bot_token,
            "signing_secret": slack.signing_secret,
            "team_id": "T0001",
            "api_url": slack.api_url,
        }
        desk.configure(
            "[slack]", 'channel = "C0001"', 'trouble_channel = "C0002"', *(f'{k} = "{v}"' for k, v in keys.items())
        )
        desk.receiver.script("/figures", 401)
        document = memo()
        document["nodes"][1]["name"] = "<!channel> Figures"
        run = desk.advance(desk.run(document), early=True)
        [post] = slack.about("needs a person")
        assert post.channel == "C0002" and set(post.markup) == {f"<{absolute(run.path)}|Open it>"}
