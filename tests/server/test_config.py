"""sendoff.toml as people really save it."""

import re
from importlib.resources import files

import pytest
from django.core.exceptions import ImproperlyConfigured

from content import masking
from sendoff import applying, config

CRM = '[channels.crm]\nadapter = "http"\nbase_url = "http://127.0.0.1:9/v1"\n'


@pytest.fixture
def load(tmp_path, world):
    def load(text, encoding="utf-8"):
        (tmp_path / "sendoff.toml").write_bytes(text.encode(encoding))
        applying.apply("operator:tests")
        return config.config()

    return load


def test_the_starter_file_works_once_uncommented(load, monkeypatch):
    monkeypatch.setenv("SMTP_PASSWORD", "pw-5d1c9e7a")
    monkeypatch.setenv("CRM_AUTH", "Bearer 77aa99bb11cc\n")
    starter = files("sendoff").joinpath("starter.toml").read_text()
    assert not load(starter).channels
    loaded = load(re.sub(r"(?m)^# (?=\[|\w+ = )", "", starter))
    assert list(loaded.routes) == ["mail", "crm", "reports", "tools", "ask"]
    assert "77aa99bb11cc" not in masking.mask("It said 77aa99bb11cc.")


def test_windows_spellings_and_comments_make_the_same_configuration(load):
    assert load(CRM).digest == load("# Ours\r\n" + CRM.replace("\n", "\r\n"), "utf-8-sig").digest
    assert load(CRM).digest != load(CRM + "concurrency = 1").digest


@pytest.mark.parametrize("url", ["https://Example.test/gate", "https://example.test:443/gate/"])
def test_the_public_url_is_normalised(load, url):
    assert load(f'public_url = "{url}"').public_url == "https://example.test/gate"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("leese = 3", "leese: is not a known key"),
        ("lease = nan", "lease"),
        ("lease = 2027-01-02", "lease"),
        ('public_url = "example.test"', "public_url"),
        (CRM + "retry.atempts = 2", "channels.crm.retry.atempts"),
        (CRM + 'base = "x"', "channels.crm.base: is not a known key"),
        (CRM + "lease = 3", "channels.crm.lease"),
        (CRM + 'fallback = "crm"', "channels.crm.fallback"),
        (CRM + 'fallback = "f"\n[channels.f]\nadapter = "file"\nroot = "x"', "different kind of payload"),
        (CRM + 'headers.Authorization = { env = "NOT_SET_ANYWHERE" }', "variable NOT_SET_ANYWHERE is not set"),
        ('[channels.x]\nadapter = "smpt"', "channels.x.adapter: there is no adapter 'smpt'"),
        ('[channels."a b"]\nadapter = "agent"', "channels.a b"),
        ("[channels.x\n", "line 1"),
    ],
)
def test_a_fault_is_named(load, text, named):
    with pytest.raises(ImproperlyConfigured, match=re.escape(named)):
        load(text)


def test_another_encoding_is_named(load):
    with pytest.raises(ImproperlyConfigured, match="UTF-8"):
        load(CRM, "utf-16")
