"""Standard Webhooks signatures, for the `http` adapter and for callbacks to agents."""

import base64
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from adapters.fields import Credential

HEADERS = ("webhook-id", "webhook-timestamp", "webhook-signature")


def _usable(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
    try:
        size = len(base64.b64decode(text + "=" * (-len(text) % 4), validate=True))
    except ValueError:
        size = 0
    if not 24 <= size <= 64:
        raise ValueError("must be whsec_ followed by 24 to 64 bytes in base64")
    return secret


SigningSecret = Annotated[Credential, AfterValidator(_usable)]


def signature_headers(
    secrets: Iterable[str], message_id: str, body: bytes, at: datetime | None = None
) -> dict[str, str]:
    """One signature per secret, so that a receiver can rotate. `message_id` stays the same across repeats."""
    from standardwebhooks import Webhook  # slow to load, and most channels do not sign

    at = at or datetime.now(UTC)
    signatures = " ".join(Webhook(secret).sign(message_id, at, body.decode()) for secret in secrets)
    return dict(zip(HEADERS, (message_id, str(int(at.timestamp())), signatures), strict=True))
