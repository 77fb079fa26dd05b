import base64

from cryptography.fernet import Fernet

from ledger.seals import keyed_hash


def cipher(purpose: str, text: str = "") -> Fernet:
    """Its key follows from the secret key and the text, so a copy of the database alone opens nothing."""
    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(keyed_hash(purpose, text))))
