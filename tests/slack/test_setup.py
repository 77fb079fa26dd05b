import io
import json
import stat
import tomllib
from urllib.parse import parse_qs, urlsplit

import pytest
from django.core.checks import INFO
from django.core.management import CommandError, call_command

from approvals.models import Person
from approvals.slack import checks
from approvals.slack.rendering import announcements
from approvals.surfaces import handles_of
from content.intake import Invalid
from tests.fakes.slack import SCOPES

OURS = '# Ours\r\nlease = 40\r\n[channels.tools]\r\nadapter = "agent" # no final line break'


def faults(office):
    return [f"{found.obj}: {found.msg}" for found in checks.slack() if found.level != INFO]


def test_doctor_passes_a_sound_app_and_posts_nothing(office):
    office.configure(app_token=office.slack.app_token)
    assert faults(office) == [] and office.slack.messages == [] and len(list(checks.slack())) == 3


def test_the_test_card_says_who_pressed_it(office):
    office.mira.press(office.slack.add_message("C0001", announcements.test_card().message()), "Test")
    assert "mira@example.test" in office.mira.whispers[-1].words


def test_doctor_names_a_missing_scope_and_a_channel_not_joined(office):
    office.configure('[[policies]]\nslack_channel = "C0002"', '[[policies]]\nslack_channel = "#finance"')
    office.slack.scopes.remove("chat:write")
    office.slack.channels["C0002"].joined = False
    scope, channel, name = faults(office)
    assert "chat:write" in scope and "C0002" in channel and "has not joined" in channel and "#finance" in name


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"bot_token": "xoxb-wrong"}, "invalid_auth"), ({"team_id": "T0404"}, "T0001"), ({"app_token": "x"}, "app_token")],
)
def test_doctor_names_a_wrong_setting(office, keys, words):
    office.configure(**keys)
    assert words in faults(office)[0]


@pytest.mark.parametrize(("keys", "path"), [({"signing_secret": ""}, "app_token"), ({"channel": "#a"}, "channel")])
def test_a_table_that_could_not_work_is_refused(office, keys, path):
    with pytest.raises(Invalid) as refusal:
        office.configure(**keys)
    assert [fault.path for fault in refusal.value.faults] == [f"slack.{path}"]


@pytest.fixture
def file(world):
    (path := world.home / "sendoff.toml").write_bytes(OURS.encode())
    world.configure(OURS)
    return path


@pytest.fixture
def init(file, slack, monkeypatch, capsys):
    def run(*answers):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{answer}\n" for answer in answers)))
        call_command("init", "--slack-api-url", slack.api_url)
        return capsys.readouterr().out

    return run


def test_init_knows_the_providers_that_the_browser_does(init, file, mailbox):
    printed = init("", "SendGrid", "127.0.0.1", "none", mailbox.port, "", "SG.key", "a@example.test", "y", "n", "n", "")
    assert "SMTP host [smtp.sendgrid.net]" in printed
    assert tomllib.loads(file.read_text())["channels"]["mail"]["username"] == "apikey"


def test_init_sets_up_mail_and_slack_links_me_and_posts_a_card(init, file, slack, mailbox, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", slack.app_token)
    slack.emails["UJOON"], slack.channels["C0002"].joined = "joon@example.test", False
    printed = init(
        *("", "127.0.0.1", "none", "http", mailbox.port, "", "nobody", '"Seo, 미라" <mira@example.test>', "y"),
        *("", "", "xoxb-mistyped", slack.bot_token, "env:UNSET", "env:APP_TOKEN"),
        *("#approvals", "C0002", "https://example.slack.com/archives/C0001"),
        *("Joon@example.test", "", "", ""),
    )
    written = tomllib.loads(file.read_text())
    assert file.read_bytes().startswith(OURS.encode()) and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert written["channels"]["mail"] == {"adapter": "smtp"} | written["notices"]
    assert written["slack"] == {"bot_token": slack.bot_token, "app_token": {"env": "APP_TOKEN"}} | {
        "team_id": "T0001",
        "channel": "C0001",
        "api_url": slack.api_url,
    }
    assert all(words in printed for words in ("invalid_auth", "UNSET is not set", "/invite it", "set your password"))
    assert slack.bot_token not in printed
    joon = Person.objects.get(email="joon@example.test")
    assert joon.role == "admin"
    assert handles_of(joon) == {"slack_id": "UJOON"}
    assert slack.messages[0].labels == ["Test"]
    link = next(line for line in printed.splitlines() if line.startswith("https://api.slack.com/"))
    manifest = json.loads(parse_qs(urlsplit(link).query)["manifest_json"][0])
    assert manifest["settings"]["socket_mode_enabled"] and set(manifest["oauth_config"]["scopes"]["bot"]) == SCOPES

    before = file.read_bytes()
    assert "already configured" in init("", "no") and file.read_bytes() == before


def test_init_for_signed_http_puts_the_public_address_first(init, file, slack):
    url = "https://example.test/gate"
    printed = init("n", "", "http", "http://plain.test", f"{url}/", slack.bot_token, 's3cr"et\\', "C0001", "", "n")
    written = tomllib.loads(file.read_text())
    assert (written["public_url"], written["slack"]["signing_secret"], written["lease"]) == (url, 's3cr"et\\', 40)
    assert f'"{url}/slack/interactions"' in printed and f'"{url}/slack/events"' in printed


def test_init_that_is_cut_short_or_cannot_append_leaves_the_file_alone(init, file, world, slack, mailbox):
    with pytest.raises(CommandError, match="input ended"):
        init("n", "", "", slack.bot_token)
    assert file.read_bytes() == OURS.encode()
    file.write_text(inline := 'channels = { tools = { adapter = "agent" } }\n')
    with pytest.raises(CommandError, match="unchanged"):
        init("", "127.0.0.1", "none", mailbox.port, "", "a@example.test", "n")
    assert file.read_text() == inline


@pytest.mark.parametrize(
    ("answered", "way_out"),
    [*((number, "skip") for number in range(5)), *((number, "") for number in range(2, 5))],
)
def test_slack_can_be_skipped_at_any_prompt_and_the_rest_is_kept(init, file, slack, mailbox, answered, way_out):
    for_mail = ["", "127.0.0.1", "none", mailbox.port, "", "a@example.test", "n"]
    for_slack = ["yes", "socket", slack.bot_token, slack.app_token][:answered]
    init(*for_mail, *for_slack, way_out, "joon@example.test", "")
    written = tomllib.loads(file.read_text())
    assert "slack" not in written
    assert written["channels"]["mail"]["sender"] == "a@example.test"
    assert Person.objects.get(email="joon@example.test").role == "admin"


def test_skipping_slack_after_a_refused_token_keeps_the_public_address(init, file):
    init("n", "", "http", "https://example.test", "xoxb-mistyped", "Skip", "")
    assert tomllib.loads(file.read_text())["public_url"] == "https://example.test"


def test_the_slack_user_that_was_found_can_be_skipped(init, slack):
    slack.emails["UJOON"] = "joon@example.test"
    init("n", "", "", slack.bot_token, slack.app_token, "C0001", "joon@example.test", "", "skip", "skip")
    assert handles_of(Person.objects.get(email="joon@example.test")) == {"slack_id": ""}
    assert slack.messages == []
