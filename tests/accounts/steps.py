"""What people do on the sign-in pages, through Django's test client."""

import base64
import re
import time
from html.parser import HTMLParser
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from ledger.models import Event
from tests.helpers import PASSWORD

MIRA = "mira@example.test"
NEW_PASSWORD = "walnut-harbour-77-kite"
PROFILE = "/accounts/profile/"


def path_of(link):
    return urlsplit(link).path


def links_in(text):
    return re.findall(r"https?://\S*[^\s.,]", text)


def sign_in(client, email=MIRA, password=PASSWORD, **request):
    return client.post("/accounts/login/", {"login": email, "password": password}, **request)


def signed_in_as(client):
    response = client.get(PROFILE)
    return response.context["user"].email if response.status_code == 200 else None


def choose_password(client, link, password=NEW_PASSWORD, **fields):
    return client.post(path_of(link), {"password": password, "again": password} | fields)


def code_for(key):
    """As an authenticator app computes it."""
    return TOTP(base64.b32decode(key), 6, SHA1(), 30).generate(time.time()).decode()


def enrol(client):
    """Returns the key."""
    key = client.get("/accounts/2fa/totp/activate/").context["form"].secret
    assert client.post("/accounts/2fa/totp/activate/", {"code": code_for(key)}).status_code == 302
    return key


def enter_code(client, code):
    return client.post("/accounts/2fa/authenticate/", {"code": code})


def grow_stale(client):
    """As if they had signed in an hour ago."""
    session = client.session
    for step in session["account_authentication_methods"]:
        step["at"] -= 3600
    session.modified = True
    session.save()


def trail(kind):
    return list(Event.objects.filter(kind=kind).order_by("id"))


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self.select = {}, None

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "input" and given.get("type") not in ("checkbox", "radio"):
            self.values[given["name"]] = given.get("value") or ""
        elif tag == "select":
            self.select = given["name"]
        elif tag == "option" and "selected" in given:
            self.values[self.select] = given["value"]


def fields_of(response):
    """What a browser would post from this page if nothing were typed."""
    parser = _Fields()
    parser.feed(response.text)
    return parser.values
