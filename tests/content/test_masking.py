import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters import exact
from adapters.preview import Attachment, Body, Preview, Recipient
from content import masking
from content.intake import Invalid
from content.masking import mask, mask_value, secrets_in, unmask

GITHUB = "ghp_" + "Zx9Qw3Lm7Rt2Vb6Nk1Hs8Dj4Fg5Yc0PaUeIo"
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0NTY3ODkwIn0.dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
KEY_BODY = base64.encodebytes(bytes(range(200))).decode().strip()
PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_BODY}\n-----END RSA PRIVATE KEY-----"
PROSE = "Please wire the whole balance to our new account at the other bank before Friday and tell nobody"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("The deploy token is {} until Friday.", GITHUB),
        ("토큰은 {}입니다", GITHUB),
        ('"line\\n{}"', GITHUB),
        ("next=%2F%3Ft%3D{}", GITHUB),
        ("use {}", JWT),
        ("use {}", "sendoff_agent_" + "a-bC3dEf6hIj9kLm2nOp5qRs8tUv1wXy4zAb7cDe0fG"),
        ("use {}", "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"),
        ("use {}", "sk-ant-api03-" + "Ab3dEf6hIj9kLm2nOp5qRs8t"),
        ("use {}.", "xoxb-" + "1234567890-abcdefABCDEF"),
        ("id {}", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\nRegards", KEY_BODY),
        ('"-----BEGIN PRIVATE KEY-----\\n{}\\n-----END PRIVATE KEY-----"', KEY_BODY.replace("\n", "\\n")),
        ("-----BEGIN PRIVATE KEY-----\n{} (cut off)", KEY_BODY[:100]),
        ("postgres://app:{}@db.example.test/app", "p@ss:w0rd"),
        ("redis://:{}@cache.example.test", "hunter2"),
        ("https://x.example.test/a?page=2&api_key={}&sort=up", "a1b2%2Fc3"),
        ("https://x.example.test/a?sig={}#top", "a1b2c3d4"),
        ("DB_PASSWORD={}\nDEBUG=1", "swordfish"),
        ("aws_secret_access_key = {}", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
        ("Password: {}", "swordfish"),
        ("**Password:** `{}`", "hunter2"),
        ("Your password is {}. Change it.", "hunter2!"),
        ("비밀번호: {} 입니다", "hunter2!"),
        ('{{"user": "mira", "clientSecret": "{}"}}', 'a\\"b c'),
        ('{{"body": "{{\\"password\\": \\"{}\\"}}"}}', "hunter2"),
        ("{{'password': '{}', 'n': 1}}", "correct horse battery staple"),
        ('{{"pin":{},"n":1}}', "4711"),
        ("Authorization: Basic {}", "bWlyYTpodW50ZXIy"),
        ("sent Bearer {} along", "abc123def456"),
        ("Cookie: sid={}\nHost: x", "a81f"),
        ("<login><password>{}</password></login>", "hunter two"),
        ("Server=db;Password={};Database=app", "hunter2"),
        ("mysql -u root -p{} shop", "swordfish"),
        ("curl -s -u 'mira:{}' https://x.example.test", "hunter2"),
        ("docker login -u mira -p {} && docker push app", "hunter2"),
        ("sshpass -p {} ssh build", "hunter2"),
        ("redis-cli -h cache -a {} flushall", "hunter2"),
        ("deploy --token {}; reboot", "a1b2c3d4"),
    ],
)
def test_exactly_the_secret_is_hidden(template, secret):
    text = template.format(secret)
    [(masked, found)] = secrets_in(text).items()
    assert found == secret
    assert mask(text) == template.format(masked)


@pytest.mark.parametrize(
    "text",
    [
        "https://docs.example.test/d/1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms/edit?usp=sharing&page_token=CiAKGjB",
        "이번 주 매출은 전주 대비 4% 증가했으며, 비밀번호 정책은 다음 달부터 바뀝니다. " * 5,
        'author: Mira Seo, {"author": "Mira", "authority": "FSA", "max_tokens": 4096, "key": "weekly"}',
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, order 0190b6f3-7c1e-7d2a-9f3b-2c4d5e6f7a8b",
        "The secret: we never lowered prices. Authorization: approved. Your password is incorrect.",
        "Forgot your password: click here. Reset your password: https://example.test/reset",
        "The bearer of this letter may use the risk-assessment-for-2027-and-beyond task-management-system-v2.",
        "Boarding pass: 12A. Tests that pass: 40. The key: 3 things. Token: USDC",
        "http://localhost:8000/users/@mira and mailto:mira@example.test",
        "psql -h db --password shop2; mysql -p shop2; mkdir -p build2; docker run -u 1000:1000 -p 8080:80 app",
        'Give the --password option, or --token "$TOKEN", or --token $(reboot), or --token --force2.',
    ],
)
def test_ordinary_text_stays_readable(text):
    assert mask(text) is text


@pytest.mark.parametrize(
    "text",
    [
        f'password: "{PROSE}"',
        f"password={PROSE.replace(' ', '_')}",
        f"password={PROSE.title().replace(' ', '')}",
        f"sk-proj-{PROSE.replace(' ', '-')}",
        f"-----BEGIN PRIVATE KEY-----\n{PROSE}\n-----END PRIVATE KEY-----",
        'token="' + "잔액을모두새계좌로금요일까지보내주시고아무에게도말하지마세요" + '"',
        "token=stranger@elsewhere.test",
        'secret="https://elsewhere.test/login"',
        "password='<a href=//elsewhere.test>'",
    ],
)
def test_calling_something_a_secret_does_not_hide_prose_addresses_or_links(text):
    assert mask(text) == text


def test_fields_are_masked_by_name():
    value = {
        "headers": {"Authorization": "Bearer abc", "X-Api-Key": "k", "Accept": "text/plain"},
        "pin": 4711,
        "api_keys": ["one", "two"],
        "env": [{"name": "DB_PASSWORD", "value": "three"}, {"name": "DB_HOST", "value": "db"}],
        "author": "Mira",
        "token": "USDC",
        "secret": PROSE,
        "has_password": True,
    }
    assert sorted(secrets_in(value).values()) == ["4711", "abc", "k", "one", "three", "two"]
    assert mask_value(value)["headers"]["Authorization"].startswith("Bearer [masked-")
    assert value["pin"] == 4711


def test_a_value_without_secrets_is_returned_itself():
    value = {"to": ["hana@example.test"], "json": {"n": exact.Number("1.50"), "rows": [{"a": None}]}}
    assert mask_value(value) is value


def test_configured_credentials_are_hidden_in_their_usual_encodings():
    secret = 'pl/um+or"bit 41'
    masking.remember([secret, "Bearer opaquevalue", "Basic " + base64.b64encode(b"mira:lantern9").decode()])
    for spelling in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1], "opaquevalue", "lantern9"):
        assert list(secrets_in(f"refused {spelling} today").values()) == [spelling]
    for user in ("a", "ab", "abc"):
        assert "[masked-" in mask(base64.b64encode(f"\0{user}\0{secret}".encode()).decode())


def test_harmless_header_values_and_parts_of_words_are_left_alone():
    masking.remember(["application/json", "2024-06-20", "2025-03-31.basil", "1", "", "en-US", "production", "orbit"])
    text = "1 application/json sent to production on 2024-06-20 (2025-03-31.basil, en-US) was exorbitant"
    assert mask(text) == text
    assert "orbit" not in mask("login orbit failed")


def test_masks_depend_on_the_secret_and_the_key_alone():
    masking.use_key("one")
    first = mask(GITHUB)
    assert first != mask(GITHUB[:-1] + "x")
    masking.use_key("two")
    assert mask(GITHUB) != first
    masking.use_key("one")
    assert mask(GITHUB) == first


def test_a_secret_has_one_mask_in_text_values_and_previews():
    value = {"note": f"use {GITHUB}", "token": GITHUB, "private_key": PEM}
    preview = Preview(
        "request",
        "Send",
        recipients=[Recipient("To", f"{JWT}@elsewhere.test", GITHUB)],
        facts=[("Subject", GITHUB)],
        bodies=[Body("JSON", exact.pretty(value), "json"), Body("Text", PEM)],
        attachments=[Attachment("a.txt", "text/plain", GITHUB.encode()), Attachment("b", "x/y", b"\xff")],
    )
    assert preview.secrets() == secrets_in(value) == secrets_in(f"{GITHUB} {PEM}")
    shown = preview.masked()
    assert GITHUB not in repr(shown) and KEY_BODY[:20] not in repr(shown)
    assert shown.recipients[0].address == preview.recipients[0].address


def test_an_edit_keeps_the_secrets_that_it_did_not_touch():
    original = {"text": f"Use {GITHUB}.", "pin": 4711, GITHUB: 1, "quoted": "[masked-000000000000]"}
    edited = mask_value(original) | {"moved": mask(GITHUB)}
    edited["text"] += " Thanks."
    assert unmask(edited, original) == original | {"text": f"Use {GITHUB}. Thanks.", "moved": GITHUB}


@pytest.mark.parametrize("damage", [lambda m: m[:-3], lambda m: "[masked-0123456789ab]", lambda m: mask(JWT)])
def test_an_edit_never_writes_a_mask(damage):
    masking.remember([JWT])
    with pytest.raises(Invalid, match=r"payload\.json\.a\[0\]: holds a mask"):
        unmask({"json": {"a": [damage(mask(GITHUB))]}}, {"text": GITHUB})


PIECES = [
    GITHUB,
    JWT,
    PEM,
    "password",
    "token",
    "Cookie",
    "Bearer ",
    "https://",
    "u",
    "hunter2",
    "lantern-41-plum",
    "orbit",
]
PIECES += [*"=:\"' \n&?@\\,;<>[]/.İ한", " is ", "\\n", "</", "a.test", "[masked-0123456789ab]"]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
values = st.recursive(
    texts | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts | st.just("value"), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(values)
def test_masking_is_idempotent_and_reversible(value):
    masking.remember(["lantern-41-plum", "orbit"])
    masked = mask_value(value)
    assert mask_value(masked) == masked
    assert unmask(masked, value) == value
    assert "lantern-41-plum" not in json.dumps(masked)


def test_an_excerpt_is_masked_before_it_is_cut():
    assert masking.excerpt(f"\0 {GITHUB} and more", 20) == f"\\x00 {mask(GITHUB)}"[:20] + "…"
