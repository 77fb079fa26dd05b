"""Fits django-allauth's authenticator codes to Sendoff."""

import base64

from allauth.mfa.adapter import DefaultMFAAdapter
from cryptography.fernet import Fernet

from ledger.keys import keyed_hash


def _cipher() -> Fernet:
    """Its key follows from the secret key, so a copy of the database yields no codes."""
    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(keyed_hash("second factor", ""))))


class TotpAdapter(DefaultMFAAdapter):
    error_messages = DefaultMFAAdapter.error_messages | {
        "incorrect_code": "That code is wrong, or has been used. Try the next one.",
    }

    def encrypt(self, text: str) -> str:
        return _cipher().encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return _cipher().decrypt(encrypted_text).decode()
