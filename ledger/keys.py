"""Hashes keyed with the secret key, which is kept outside the database."""

import hmac
from functools import lru_cache

from django.conf import settings


@lru_cache(maxsize=1)
def _keyed(key: str) -> hmac.HMAC:
    """A copy of this is quicker than `hmac.digest`, and does not hand the interpreter to another thread."""
    return hmac.new(key.encode(), digestmod="sha256")


def keyed_hash(purpose: str, text: str) -> str:
    digest = _keyed(settings.SECRET_KEY).copy()
    digest.update(f"{purpose}\n{text}".encode())
    return digest.hexdigest()


def own_key_check() -> str:
    """Stored in a database and in its backups, to show which key they belong to."""
    return keyed_hash("check", "")
