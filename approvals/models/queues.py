from ledger.models import Operation


class UnknownSend(Operation):
    """Gives the unknown queue an entry of its own in the Django admin."""

    class Meta:
        proxy = True
