"""Channels, Slack, notices and models, through their pages."""

import re
import tomllib

import pytest

from approvals.actions import configure
from sendoff.config import config
from sendoff.setup import presets
from tests.adapters.test_registry import ROOT, installed_example  # noqa: F401
from tests.fakes.http import Answer, Receiver
from tests.fakes.slack import Slack
from tests.helpers import mail, post, smtp_channel
from tests.setup.conftest import PASSWORD, server_fields, set_up, stored
from tests.setup.tabs import Tab

NEW_SMTP = "/console/new/channel/?preset=smtp"
MAIL = "/console/channels/mail/"


@pytest.fixture
def channel(world, locked_mailbox):
    set_up(world, channels__mail={"adapter": "smtp"} | server_fields(locked_mailbox))


def test_a_password_is_typed_once_through_an_error_a_test_and_saving(tab, world, locked_mailbox):
    pages = [tab.open(NEW_SMTP).press("Save", server_fields(locked_mailbox) | {"sender": "nobody"}).html]
    assert tab.status == 422
    pages.append(tab.press("Test", {"sender": "reports@example.test"}).html)
    assert "It works. Nothing was sent or saved." in tab.text
    assert (locked_mailbox.mails, stored("channels.mail")) == ([], None)
    pages += [tab.press("Save").html, tab.open(MAIL).html, tab.open("/console/changes/").html]
    assert not [html for html in pages if PASSWORD in html]
    world.reaches(world.approved("mail", mail()), "sent")


def test_a_failed_test_gives_the_servers_reason(tab, locked_mailbox):
    tab.open(NEW_SMTP).press("Test", server_fields(locked_mailbox, "wrong-password"))
    assert re.search("It does not work yet.*535", tab.text)


def test_saving_an_untouched_form_changes_nothing(tab, channel):
    assert "There was nothing to change." in tab.open(MAIL).press("Save").text


@pytest.mark.parametrize("button", ["Test", "Save"])
def test_a_stored_password_does_not_follow_another_server(tab, channel, mailbox, button):
    tab.open(MAIL).press(button, {"port": mailbox.port})
    assert "Type it again: a stored secret does not follow a change of port." in tab.text
    assert mailbox.opened == 0


@pytest.mark.database
def test_after_a_rotation_what_failed_is_offered_and_resent(tab, world, locked_mailbox):
    set_up(world, channels__mail={"adapter": "smtp"} | server_fields(locked_mailbox, "the-old-password"))
    operation = world.reaches(world.approved("mail", mail()), "failed")
    assert "failed on the old secret" not in tab.open(MAIL).text
    assert "1 failed on the old secret" in tab.press("Save", {"password": PASSWORD}).text
    assert "1 failed on the old secret" in Tab(world.admin).open("/console/channels/").text
    assert "Resending 1 operation." in tab.press("Resend").text
    world.reaches(operation, "sent")


def test_a_change_that_voids_an_approval_says_so_first(tab, world, channel):
    world.approved("mail", mail())
    assert "1 approval will be voided" in tab.open(MAIL).press("Save", {"sender": "other@example.test"}).text
    assert stored("channels.mail")["sender"] == "reports@example.test"
    tab.press("Save this change")
    assert stored("channels.mail")["sender"] == "other@example.test"


def test_what_the_file_defines_can_be_read_and_tested_but_not_changed(tab, world, locked_mailbox):
    world.configure(smtp_channel(locked_mailbox, 'username = "reports"', f'password = "{PASSWORD}"'))
    assert "Set in sendoff.toml" in tab.open(MAIL).text
    assert PASSWORD not in tab.html
    assert not tab.has("f.host")
    assert "It works." in tab.press("Test").text
    tab.client.post(MAIL, {"do": "remove"})
    assert "mail" in config().channels


def test_a_name_that_is_taken_overwrites_nothing(tab, channel, mailbox):
    tab.open(NEW_SMTP).press("Save", server_fields(mailbox) | {"name": "mail"})
    assert "There is already a channel of this name." in tab.text


def test_file_only_settings_are_neither_offered_nor_read(tab, receiver):
    assert "Only sendoff.toml can set its root" in tab.open("/console/new/channel/").text
    tab.open("/console/new/channel/?preset=mcp")
    assert not [key for key in ("command", "cwd", "ca_file", "env.0", "oauth.ca_file") if tab.has(f"f.{key}")]
    tab.client.post(tab.url, {"do": "save", "name": "x", "f.url": receiver.url, "f.command": "true"})
    assert stored("channels.x") == {"adapter": "mcp", "url": receiver.url}


def test_a_key_in_an_address_is_not_shown_again_and_still_works(tab, world, receiver):
    key = "x7Kq92LmPz04RtVb81YnWc3D"
    tab.open("/console/new/channel/?preset=http").press("Save", {"base_url": f"{receiver.url}/hooks/{key}"})
    assert key not in tab.open("/console/channels/api/").html
    tab.press("Save", {"retry.attempts": "2"})
    world.reaches(world.approved("api", post()), "sent")
    assert receiver.requests[0].path == f"/hooks/{key}/call"


def test_a_header_is_kept_replaced_or_removed(tab, world, receiver):
    headers = {"X-Kept": "first-value", "X-New": "second-value", "X-Gone": "third-value"}
    set_up(world, channels__crm={"adapter": "http", "base_url": receiver.url, "headers": headers})
    tab.open("/console/channels/crm/").press("Save", {"headers.1": "fourth-value", "headers.2:remove": "on"})
    world.reaches(world.approved("crm", post()), "sent")
    assert [receiver.requests[0].headers[name] for name in headers] == ["first-value", "fourth-value", None]


ANSWERS = {
    "sender": "reports@example.test",
    "username": "reports@example.test",
    "host": "smtp.example.test",
    "tenant": "example.onmicrosoft.com",
    "base_url": "https://crm.example.test",
    "url": "https://tools.example.test/mcp",
    "account_sid": "AC" + "0" * 32,
}


@pytest.mark.parametrize("key", presets.MAIL_CHANNELS | presets.OTHER_CHANNELS)
def test_each_preset_gives_a_channel_from_what_it_asks_for(tab, key):
    asked = tab.open(f"/console/new/channel/?preset={key}").html.partition("<summary>More settings")[0]
    empty = re.findall(
        r'<(?:input type="(?:text|password)"|textarea(?=[^>]*data-secret)) name="f\.([^"]+)"(?! value)', asked
    )
    answers = ANSWERS | ({"sender": "+15005550006"} if key == "twilio" else {})
    optional = re.compile(r"port|channels\..*|headers\.1.*" + ("" if key == "stripe" else r"|headers\..*"))
    tab.press("Save", {name: answers.get(name, "an-answer-1234") for name in empty if not optional.fullmatch(name)})
    assert len(config().channels) == 1, re.findall(r"errorlist.*?</", tab.html)


def test_the_stripe_preset_is_the_documented_example(tab):
    tab.open("/console/new/channel/?preset=stripe").press("Save", {"headers.0": "Bearer rk_test_1"})
    example = tomllib.loads((ROOT / "examples" / "stripe_refunds.toml").read_text())["channels"]["refunds"]
    own = {"headers": None, "account": None}
    assert stored("channels.refunds") | own == example | own


def test_a_list_with_a_default_can_be_emptied(tab, receiver):
    tab.open("/console/new/channel/?preset=http").press("Save", {"base_url": receiver.url, "not_applied": "[]"})
    assert config().channels["api"].settings.not_applied == []


@pytest.mark.parametrize("odd", ["\0", "9" * 400, "<b>x</b>", '{"env": "HOME"}', '{"$typed": "0"}', "\u202e\n"])
@pytest.mark.parametrize("page", ["channel/?preset=stripe", "channel/?preset=gmail", "model/?preset=openai", "rule/"])
def test_odd_input_in_every_field_gives_the_form_back(tab, page, odd):
    [form] = [form for form in tab.open(f"/console/new/{page}").page.forms if "version" in form["values"]]
    tab.press(
        "Preview" if page == "rule/" else "Save", dict.fromkeys(form["values"].keys() - {"csrfmiddlewaretoken"}, odd)
    )
    assert tab.status == 422
    assert "<b>x" not in tab.html


def test_a_plug_in_gets_a_form_too(installed_example, tab, receiver):  # noqa: F811
    assert "The pager adapter" in tab.open("/console/new/channel/").text
    tab.open("/console/new/channel/?preset=adapter:pager").press("Save", {"url": receiver.url, "token": "right"})
    assert "pager" in config().channels


def test_a_channel_that_a_rule_names_is_not_removed(tab, world, channel):
    set_up(world, policies=[{"name": "Mail", "channel": ["mail"]}])
    assert "there is no channel 'mail'" in tab.open(MAIL).press("Remove").text


def test_removing_asks_first(tab, channel):
    assert "This removes mail." in tab.open(MAIL).press("Remove").text
    assert tab.press("Save this change").url == "/console/channels/"
    assert config().channels == {}


def test_slack_takes_a_link_finds_its_workspace_and_is_tested_without_a_post(tab):
    with Slack() as slack:
        typed = {"bot_token": slack.bot_token, "app_token": slack.app_token, "api_url": slack.api_url}
        tab.open("/console/settings/slack/").press("Test", typed | {"bot_token": "xoxb-wrong"})
        assert "invalid_auth" in tab.text
        tab.press("Test", typed | {"channel": "https://x.example.test/archives/C0001"})
        assert "It works." in tab.text
        tab.press("Save")
        assert slack.messages == []
    assert (config().slack.team_id, config().slack.channel) == (slack.team_id, "C0001")


def test_notices_share_the_presets_and_the_test(tab, locked_mailbox):
    tab.open("/console/settings/notices/?preset=gmail").press("Test", server_fields(locked_mailbox))
    assert "It works." in tab.text
    tab.press("Save", {"gather": "1 minute"})
    assert config().notices.gather == 60


def test_a_models_key_is_tested_without_a_prompt_and_it_can_then_advise(tab):
    pytest.importorskip("openai")

    def answer(request):
        return Answer(200 if request.headers["Authorization"] == "Bearer right-key" else 401, {"data": []})

    with Receiver(answer) as server:
        tab.open("/console/new/model/?preset=compatible")
        assert "refuses the key" in tab.press("Test", {"base_url": server.url, "model": "m", "api_key": "wrong"}).text
        assert "It works." in tab.press("Test", {"api_key": "right-key"}).text
        assert {(request.method, request.path) for request in server.requests} == {("GET", "/models")}
    tab.press("Save").open("/console/settings/judge/").press("Save", {"model": "local"})
    assert config().judge.model == "local"


def test_two_edits_of_one_channel_both_stay(tab, world, channel):
    other = Tab(world.admin).open(MAIL)
    tab.open(MAIL).press("Save", {"retry.attempts": "5", "undo": "10 s"})
    other.press("Save", {"retry.timeout": "20 s", "undo": "30 s"})
    assert "undo is now 10. Saving replaces that with yours." in other.text
    other.press("Save this change")
    assert stored("channels.mail").items() >= {"retry": {"attempts": 5, "timeout": 20}, "undo": 30}.items()


def test_an_auditor_reads_every_page_and_finds_no_form(world, channel):
    set_up(world, policies=[{"name": "Mail", "quorum": 2}])
    tab = Tab(world.add_person("ana", "auditor"))
    number = configure.current().number
    for path in ("start", "channels/mail", "new/channel", "settings/slack", "policies/1", f"changes/{number - 1}"):
        assert (tab.open(f"/console/{path}/?return").status, 'name="do"' in tab.html) == (200, False), path


def test_a_key_of_several_lines_is_kept_whole_and_never_drawn_again(tab):
    key = '{\n  "client_email": "a@example.test",\n  "private_key": "line-5521"\n}'
    tab.open("/console/new/channel/?preset=google-workspace")
    assert '<textarea name="f.oauth.service_account_key"' in tab.html
    tab.press("Save", {"username": "a@example.test", "oauth.service_account_key": key.replace("\n", "\r\n")})
    assert (tab.status, "line-5521" in tab.html) == (422, False)
    tab.press("Save", {"sender": "a@example.test"})
    assert config().channels["mail"].settings.oauth.service_account_key.get_secret_value() == key
