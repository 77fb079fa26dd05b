"""Django's settings that follow from `public_url`."""

from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.staticfiles.storage import staticfiles_storage

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def settings_for(public_url: str) -> dict[str, Any]:
    address = urlsplit(public_url)
    host = address.netloc.removesuffix(f":{address.port}")
    port = address.netloc.removeprefix(host)
    origin_hosts = _LOOPBACK if host in _LOOPBACK else [host]
    return {
        "PUBLIC_URL": public_url,
        "FORCE_SCRIPT_NAME": address.path or None,
        "STATIC_URL": f"{address.path}/static/",
        # The server's front gives every request the public host and scheme, whatever a proxy made of them.
        "ALLOWED_HOSTS": [host],
        "CSRF_TRUSTED_ORIGINS": [f"{address.scheme}://{name}{port}" for name in origin_hosts],
        **dict.fromkeys(("SESSION_COOKIE_PATH", "CSRF_COOKIE_PATH"), address.path or "/"),
        **dict.fromkeys(("SESSION_COOKIE_SECURE", "CSRF_COOKIE_SECURE"), address.scheme == "https"),
    }


def move_to(public_url: str) -> None:
    """Middleware reads some of them only once, so it has to be made anew afterwards."""
    if public_url == settings.PUBLIC_URL:
        return
    for name, value in settings_for(public_url).items():
        setattr(settings, name, value)
    staticfiles_storage.base_url = settings.STATIC_URL  # type: ignore[attr-defined]
