"""Apprise, which speaks to Teams, Telegram, ntfy and the rest. A target's URL is a secret, so no error quotes it."""

import re
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

if TYPE_CHECKING:
    from apprise import Apprise

TIMEOUT = 15
MAX_URL = 4000
# These run a program, need a key file, or talk to this machine's desktop, log or devices.
LOCAL_SCHEMES = frozenset(
    {"blink1", "cups", "cupss", "dbus", "gio", "glib", "gnome", "kde", "macosx", "qt", "swiftdialog", "syslog"}
    | {"vapid", "windows"}
)
_NAMES_A_FILE = re.compile(r"[?&;]\s*(template|keyfile|subfile|pgp\w*)\s*=", re.IGNORECASE)
# Chat services make mentions and links of these, even in plain text.
_INERT = str.maketrans("@<>[]", "＠‹›［］")


class Link(NamedTuple):
    text: str
    url: str

    def written_as(self, form: str) -> str:
        text = self.text.translate(_INERT)
        if form == "markdown":
            escaped = re.sub(r"([\\`*_~#])", r"\\\1", text)
            return f"{escaped} · [Open]({self.url})"
        return f"{text}\n{self.url}"


class Unusable(ValueError):
    pass


def _load(url: str) -> "Apprise":
    import apprise  # slow to load, and often unused

    scheme = re.match(r"([a-z0-9]+)://", url, re.IGNORECASE)
    if not scheme or len(url) > MAX_URL or " " in url or not url.isprintable():
        raise Unusable(f"must be one Apprise URL such as ntfys://HOST/TOPIC, of at most {MAX_URL:,} characters")
    if scheme[1].lower() in LOCAL_SCHEMES:
        raise Unusable(f"{scheme[1]}:// uses a program, a file or a device on the server, which is not allowed")
    option = _NAMES_A_FILE.search(unquote(url))
    if option:
        raise Unusable(f"the option {option[1]} may name a file on the server, which is not allowed")
    # Without the logo, which each service would fetch from GitHub.
    asset = apprise.AppriseAsset(
        reject_path="*", http_redirects=False, async_mode=False, image_url_mask="", image_url_logo=""
    )
    service = apprise.Apprise.instantiate(url, asset=asset)
    if service is None:
        raise Unusable("is not one that Apprise can use. Compare it with the form that Apprise gives for the service")
    return apprise.Apprise(service, asset=asset)


def name_of(url: str) -> str:
    """The service's name. Raises `Unusable`."""
    return str(_load(url)[0].service_name)


def send(url: str, title: str, links: list[Link]) -> str:
    """Returns what went wrong, or nothing. Touches no database."""
    try:
        sender = _load(url)
    except Unusable as error:
        return f"Its URL {error}."
    # For a service that takes only Markdown, such as Teams, Apprise would escape a plain link and so break it.
    form = "markdown" if sender[0].notify_format == "markdown" else "text"
    body = "\n\n".join(link.written_as(form) for link in links)
    with sender.notify(body, title, body_format=form, timeout=TIMEOUT) as result:
        if result:
            return ""
        status = re.search(r"\berror=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
    if status:
        return f"The service answered {status[1]}."
    return "The service could not be reached, or did not accept it."
