"""Fits django-allauth's authenticator codes to Sendoff."""

from allauth.mfa.adapter import DefaultMFAAdapter

from approvals.accounts.encryption import cipher


class TotpAdapter(DefaultMFAAdapter):
    error_messages = DefaultMFAAdapter.error_messages | {
        "incorrect_code": "That code is wrong, or has been used. Try the next one.",
    }

    def encrypt(self, text: str) -> str:
        return cipher("second factor").encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return cipher("second factor").decrypt(encrypted_text).decode()
