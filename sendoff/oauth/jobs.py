from django.utils import timezone

from approvals.actions import access
from ledger import jobs
from ledger.transitions.change import SYSTEM
from sendoff.oauth import connections
from sendoff.oauth.models import Credential


@jobs.job("oauth.tidy", at_start=True)
def tidy(key: str = "") -> float:
    """A connection that has run out, or that its app never took up, is no longer listed as live."""
    Credential.objects.filter(expires_at__lte=timezone.now()).delete()
    for connection in connections.live().filter(credentials=None):
        access.revoke_token(SYSTEM, connection.token)
    return 3600
