"""Hosts, origins, cookies and the content security policy, all derived from `public_url`."""

from csp.constants import NONE, SELF

from sendoff.settings.base import SENDOFF

_address = SENDOFF.address
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_host = _address.netloc.removesuffix(f":{_address.port}")
_port = _address.netloc.removeprefix(_host)

# The server's front gives every request the public host and scheme, whatever a proxy made of them.
ALLOWED_HOSTS = [_host]
_origin_hosts = _LOOPBACK if _host in _LOOPBACK else [_host]
CSRF_TRUSTED_ORIGINS = [f"{_address.scheme}://{host}{_port}" for host in _origin_hosts]

SESSION_COOKIE_NAME = "sendoff_session"
CSRF_COOKIE_NAME = "sendoff_csrf"
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = _address.path or "/"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _address.scheme == "https"
CSRF_COOKIE_HTTPONLY = True
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [NONE],
        "script-src": [SELF],
        "style-src": [SELF],
        "img-src": [SELF, "data:"],
        "font-src": [SELF],
        "connect-src": [SELF],
        "frame-src": [SELF],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "base-uri": [NONE],
    }
}
