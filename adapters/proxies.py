"""Which proxy, if any, a request goes through."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr

from adapters.fields import Credential

NOT_A_PROXY = "must be an http:// URL with a host and no path, such as http://proxy.example.com:3128"


def _proxy_url(secret: SecretStr) -> SecretStr:
    # No error may quote the URL, which can hold a password.
    url = secret.get_secret_value()
    if not url:
        return secret
    try:
        parts = urlsplit(url)
        usable = parts.scheme == "http" and parts.hostname and parts.port != 0 and parts.path in ("", "/")
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s\\?#]", url):
        raise ValueError(NOT_A_PROXY)
    return secret


ProxyUrl = Annotated[Credential, AfterValidator(_proxy_url)]
