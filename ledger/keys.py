"""Hashes keyed with the secret key, which is kept outside the database."""

import hmac

from django.conf import settings


def keyed_hash(purpose: str, text: str) -> str:
    return hmac.digest(settings.SECRET_KEY.encode(), f"{purpose}\n{text}".encode(), "sha256").hex()
