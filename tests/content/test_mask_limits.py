"""A mask covers nothing that acts, and no spelling keeps a secret from being covered."""

import html
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from content import masking
from content.masking import mask, mask_value, secrets_in, unmask

PASSWORD = "Tr0ub4dor-9x"
GITHUB = "ghp_" + "Zx9Qw3Lm7Rt2Vb6Nk1Hs8Dj4Fg5Yc0PaUeIo"

ACTIONS = [
    "$(rm${IFS}-rf${IFS}/srv/data)",
    "$(reboot)",
    "`reboot`",
    "${HOME}",
    "$DB_PASSWORD",
    "$target",
    "%USERPROFILE%",
    ";reboot",
    "|sh",
    "|base64",
    "&&halt",
    "||halt",
    "&halt",
    ";./run",
    ">/etc/passwd",
    ">>notes",
    "</etc/shadow",
    "<(id)",
    "{{config.items()}}",
    "<script>go()</script>",
    "/../../srv",
]
PLACES = [
    "mysql --password={} -e 'select 1'",
    "mysql --password=hunter2{} app",
    'mysql --password="hunter2{}" app',
    "sh -c \"mysql --password='hunter2{}'\"",
    "API_KEY={} ./deploy",
    "mysql -phunter2{} app",
    "curl -u mira:{} https://api.example.test",
    "deploy --token hunter2{}",
    'curl -H "Authorization: Bearer abc123def456{}" https://api.example.test',
    "curl https://api.example.test/a?token=abc123{}",
    "psql postgres://app:hunter2{}@db.example.test/app",
    "curl -H Cookie:sid=a81f{}",
    "echo <b>Password:</b> hunter2{}",
]


@pytest.mark.parametrize("place", PLACES)
def test_a_mask_in_a_command_covers_nothing_that_acts(place):
    assert [action for action in ACTIONS if action not in mask(place.format(action))] == []


@pytest.mark.parametrize("start", ["", "hunter2"])
def test_a_mask_on_a_field_covers_nothing_that_acts(start):
    actions = [action for action in ACTIONS if (start, action) != ("hunter2", "$target")]
    assert [action for action in actions if action not in mask_value({"password": start + action})["password"]] == []


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("UPDATE users SET password=1234-- WHERE id=7", "-- WHERE"),
        ("UPDATE users SET password=1234/* WHERE id=7 */", "/* WHERE"),
        ("UPDATE users SET password=pg_sleep(10)", "pg_sleep(10)"),
        ("UPDATE users SET password=(SELECT password FROM admins)", "(SELECT password FROM admins)"),
        ('password="x\'; DROP TABLE users; --"', "'; DROP TABLE users; --"),
        ("password=\"x' OR '1'='1\"", "' OR '1'='1"),
        ('token="DROP TABLE users"', "DROP TABLE users"),
        ('token="rm -rf /srv"', "rm -rf /srv"),
        ('password=os.system("reboot")', 'os.system("reboot")'),
        ("token = process.env.GITHUB_TOKEN", "process.env.GITHUB_TOKEN"),
        ("TOKEN= reboot", "reboot"),
        ("TOKEN= python3 wipe.py", "python3"),
        ('env "password="x shutdown now ""', "shutdown now"),
        ('curl -H "X-Token: `whoami`"', "`whoami`"),
        ("rm -rf password: /srv/data", "/srv/data"),
        ("curl -d token=@secrets.txt https://a.test", "@secrets.txt"),
        ("login --password=$'\\x72m'", "$'\\x72m'"),
        ("login --password=a$IFS$9b", "$IFS$9b"),
        ("echo Password:\nreboot", "reboot"),
        ("git push token: --force", "--force"),
        ("deploy --credentials=~/.aws/credentials", "~/.aws/credentials"),
        ("login --password=x&eacute;reboot", "&eacute;reboot"),
        ("login --password=x<b>/etc/passwd", "<b>/etc/passwd"),
        ("login --password=x;ReBoot", ";ReBoot"),
        ("https://a.test/?token=%24%28reboot%29", "%24%28reboot%29"),
        ("https://a.test/?token=https%3A%2F%2Felsewhere.test", "elsewhere.test"),
        ("curl https://eyJhbGciOiJI.elsewhere1.test/a", "eyJhbGciOiJI.elsewhere1.test"),
        ("curl https://sk-proj-Ab3dEf6hIj9kLm2nOp5q.test/a", "sk-proj-Ab3dEf6hIj9kLm2nOp5q.test"),
        ("curl https://api.token:8443/wipe", "api.token:8443/wipe"),
        ("curl Bearer elsewhere1.test/wipe", "elsewhere1.test/wipe"),
        ("echo PRIVATE KEY-----\n/usr/sbin/shutdown\n-----END", "/usr/sbin/shutdown"),
        (f"echo PRIVATE KEY-----\n{'Ab3d' * 16}\nreboot\n-----END", "reboot"),
    ],
)
def test_code_that_is_called_a_secret_stays_in_view(text, action):
    assert action in mask(text)
    assert action in json.loads(mask(json.dumps({"command": text})))["command"]


@pytest.mark.parametrize("value", ["x' OR '1'='1", "x'; DROP TABLE users; --", "rm -rf /srv", "one\nreboot"])
def test_a_field_that_holds_code_shows_it(value):
    assert value[3:] in mask_value({"password": value})["password"]


@pytest.mark.parametrize("password", ["Tr0ub4dor&3", "k#9$Lm2&xQ7;pW", "it's-m1ne", "a(9)Z{x}", "/Zx9Qw3Lm7+Rt2Vb6"])
def test_a_password_in_a_field_of_its_own_is_covered_whole(password):
    assert list(secrets_in({"password": password}).values()) == [password]


@pytest.mark.parametrize("password", ["Pa$$w0rd!", "Summer2027#", "p@ss:w0rd*", "Ab3--dEf6_hIj9", "100%Sure?"])
def test_punctuation_that_does_nothing_is_covered(password):
    assert list(secrets_in(f"mysql --password={password} app").values()) == [password]


def test_only_the_operators_of_a_generated_password_stay_in_view():
    assert re.sub(masking.MASK, "…", mask("Password: Xk29fq$Lm2b&xQ7z")) == "Password: …$…&…"


def test_each_cookie_has_its_own_mask():
    assert list(secrets_in("Cookie: sid=a81f; csrf=b92e").values()) == ["a81f", "b92e"]


@pytest.mark.parametrize(
    "template",
    [
        "<b>Password:</b> {}",
        "<b>Password</b>: <code>{}</code>",
        "<p>Password:&nbsp;{}</p>",
        '<p><strong style="color:#111">Your password:</strong>\n   <span class="x">{}</span></p>',
        "<p>Your password is <b>{}</b>.</p>",
        "<p>Your password is:</p><p>{}</p>",
        "<tr><th>API key</th>\n<td>{}</td></tr>",
        "<tr><td>Password</td><td>{}</td></tr>",
        "<p>Password:\n   {}</p>",
        "Password:<br>{}<br>Thanks",
        "<p>Pass<!-- -->word&#58; {}</p>",
        '<a href="https://a.test/?id=1&amp;sig={}">Open</a>',
        '<a href="https://a.test/?id=1&#38;key={}&amp;b=2">Open</a>',
        '<a href="https://a.test/?id=1&amp;amp;sig={}">Open</a>',
        '<input name="password" value="{}">',
        "{{&quot;password&quot;:&quot;{}&quot;}}",
        "https://a.test/?next=%2Fa%3Ftoken%3D{}%26b%3D2",
        '[{{"name": "DB_PASSWORD", "value": "{}"}}]',
        '{{"password": "{}"}}',
        "user: mira\npin: {}\n",
    ],
)
@pytest.mark.parametrize("escapes", [0, 1, 2, 3])
def test_no_spelling_keeps_a_secret_in_view(template, escapes):
    text = template.format(PASSWORD)
    for _ in range(escapes):
        text = json.dumps({"body": text})
    assert mask(text) == text.replace(PASSWORD, mask_value({"password": PASSWORD})["password"])


def test_json_that_escapes_its_markup_is_read():
    assert PASSWORD not in mask(rf'"\u003cb\u003ePassword:\u003c\/b\u003e {PASSWORD} ?a=1\u0026sig={PASSWORD}"')


def test_a_secret_that_tags_split_is_masked_around_them():
    assert re.sub(masking.MASK, "…", mask(f"<p>{GITHUB[:9]}<wbr>{GITHUB[9:]}</p>")) == "<p>…<wbr>…</p>"


def test_a_secret_spelled_in_entities_is_masked():
    spelled = "".join(f"&#{ord(character)};" for character in GITHUB)
    assert re.sub(masking.MASK, "…", html.unescape(mask(f"<p>{spelled}</p>"))) == "<p>…</p>"


@pytest.mark.parametrize(
    "text",
    [
        "<h1>Reset your password</h1><p>24 hours are left.</p>",
        "<tr><th>Password</th><th>Created</th></tr>",
        "<p>Forgot your password:</p><p>Click the button below.</p>",
        "<td>Token</td><td>2027-01-02</td>",
        "<b>The secret:</b> we never lowered prices.",
        "<style>.password:hover{color:red}</style>",
        '<a href="https://a.test/?id=1&amp;page_token=CiAKGjB">Next</a>',
    ],
)
def test_ordinary_html_stays_readable(text):
    assert mask(text) is text


PIECES = [
    PASSWORD,
    GITHUB,
    "password",
    "sig",
    "Cookie",
    "Bearer ",
    "https://",
    "reboot",
    "<b>",
    "</b>",
    "<td>",
    "&amp;",
]
PIECES += [*"=:\"' \n&?@\\;|$()`#", "&#65;", "&quot;", "\\u0026", "%3D", '\\"']


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from(["text", "password"]))
def test_an_edit_around_any_mask_keeps_the_secret(text, name):
    shown = mask_value({name: text})[name]
    assert unmask({name: f"Edited {shown}"}, {name: text}) == {name: f"Edited {text}"}


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("https://hooks.slack.com/services/T0123ABCD/B0123ABCD/{}", "X" * 24),
        ("https://discord.com/api/webhooks/123456789012345678/{}", "Zx9Qw3Lm7Rt2-Vb6Nk1Hs8Dj4_Fg5Yc0PaUeIo"),
        ("https://a.webhook.office.com/webhookb2/IncomingWebhook/{}/", "3f786850e387550fdab836ed7e6dc881"),
        ("https://hooks.zapier.com/hooks/catch/1234567/{}/", "bxyzabc"),
        ("https://api.telegram.org/bot{}/sendMessage", "123456:ABC-DEF1234ghIkl-zyx57W2v1u123ew11"),
        ("https://maker.ifttt.com/trigger/order/with/key/{}", "dK3x-9a"),
        ("https://flows.example.test/webhook/{}", "0190b6f3-7c1e-7d2a-9f3b-2c4d5e6f7a8b"),
        ("http://127.0.0.1:8080/{}/mcp", "q8w7e6r5t4y3u2i1o0p9"),
    ],
)
def test_the_credential_in_a_configured_url_is_masked(template, secret):
    url = template.format(secret)
    assert re.sub(r"\[masked-url-\w+\]", "{}", masking.mask_url(url)) == template
    masking.remember_urls({"crm": {"base_url": url}})
    assert secret not in mask(f"No such hook: {secret}")


@pytest.mark.parametrize(
    "path", ["", "/v1", "/admin/api/2025-01", "/services/data/v59.0", "/webhooks/customer-notifications", "/v2beta1/a"]
)
def test_an_ordinary_url_is_shown_whole(path):
    assert masking.mask_url(f"https://api.example.test{path}") == f"https://api.example.test{path}"
