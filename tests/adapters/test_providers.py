"""The recipes in docs/providers.md, and the mistakes that spoil them. Only settings are read: nothing connects."""

import re
import tomllib
from pathlib import Path

import pytest

GUID = "0b0e1d2c-1111-2222-3333-444444444444"
SECRETS = {
    "MICROSOFT_CLIENT_SECRET": "Abc8Q~value",
    "SES_SMTP_USERNAME": "AKIA" + "X" * 16,
    "SES_SMTP_PASSWORD": "B" * 44,
    "POSTMARK_SERVER_TOKEN": GUID,
    "SENDGRID_API_KEY": "SG.one.two",
}


def smtp_recipes():
    manual = (Path(__file__).parents[2] / "docs" / "providers.md").read_text()
    manual = re.sub(r'\{ env = "(\w+)" \}', lambda found: f'"{SECRETS[found[1]]}"', manual)
    channels = [tomllib.loads(text)["channels"]["mail"] for text in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)]
    return {keys["host"].split(".")[-2]: keys for keys in channels if keys["adapter"] == "smtp"}


RECIPES = smtp_recipes()
ENTRA = RECIPES["office365"]["oauth"]
GOOGLE = RECIPES["gmail"]["oauth"]


@pytest.fixture
def mistakes(build):
    def mistakes(provider, changes):
        keys = {key: value for key, value in (RECIPES[provider] | changes).items() if key != "rate"}
        return list(build(**keys).mistakes(0))

    return mistakes


@pytest.mark.parametrize(
    ("provider", "changes"),
    [
        *((provider, {}) for provider in ("office365", "gmail", "amazonaws", "postmarkapp", "sendgrid")),
        ("gmail", {"oauth": None, "password": "abcd efgh ijkl mnop", "security": "tls"}),
        ("office365", {"oauth": ENTRA | {"refresh_token": "r", "scope": "https://outlook.office.com/SMTP.Send"}}),
        ("postmarkapp", {"username": "PM-T-outbound-key", "password": "its-secret", "port": 2525}),
        ("sendgrid", {"host": "smtp.example.test", "username": "anyone"}),
    ],
)
def test_sound_settings_have_no_mistakes(mistakes, provider, changes):
    assert mistakes(provider, changes) == []


@pytest.mark.parametrize(
    ("provider", "changes", "words"),
    [
        ("office365", {"oauth": None, "password": "hunter2"}, "refuses passwords"),
        ("office365", {"security": "tls"}, "Port 465"),
        ("office365", {"sender": "sales@example.com"}, "Send As"),
        ("office365", {"oauth": ENTRA | {"scope": "https://graph.microsoft.com/.default"}}, "scope must be"),
        ("office365", {"oauth": ENTRA | {"refresh_token": "r", "scope": "Mail.Send"}}, "SMTP.Send"),
        ("office365", {"oauth": ENTRA | {"client_secret": GUID}}, "Secret ID"),
        ("office365", {"oauth": ENTRA | {"token_url": "https://login.example.test/common/token"}}, "tenant"),
        ("gmail", {"oauth": None, "password": "hunter2"}, "app password"),
        ("gmail", {"oauth": ENTRA}, "no client credentials"),
        ("gmail", {"oauth": GOOGLE | {"scope": "https://www.googleapis.com/auth/gmail.send"}}, "need the scope"),
        ("gmail", {"oauth": GOOGLE | {"subject": "admin@example.com"}}, "another mailbox"),
        ("gmail", {"sender": "sales@example.com"}, "Send mail as"),
        ("gmail", {"host": "SMTP.gmail.com.", "port": 465}, "Port 465"),
        ("amazonaws", {"password": "s" * 40}, "secret access key"),
        ("amazonaws", {"username": "ASIA" + "X" * 16}, "Temporary"),
        ("postmarkapp", {"password": "hunter2"}, "both username and password"),
        ("postmarkapp", {"username": "me@example.com"}, "both username and password"),
        ("sendgrid", {"username": "me@example.com"}, '"apikey"'),
        ("sendgrid", {"password": "hunter2"}, "whole API key"),
        ("sendgrid", {"security": "none"}, "Port 25"),
    ],
)
def test_a_known_mistake_is_named(mistakes, provider, changes, words):
    [mistake] = mistakes(provider, changes)
    assert words in mistake
