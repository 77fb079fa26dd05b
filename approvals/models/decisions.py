from uuid import UUID

from django.db import models

from adapters import exact
from approvals.models.people import Person
from ledger.models import Operation
from ledger.models.base import Record


class Decision(Record):
    """What one person said about one version: a vote, a refusal, or the resolution of a send."""

    class Kind(models.TextChoices):
        APPROVE = "approve"
        REJECT = "reject"
        REQUEST_CHANGES = "request_changes"
        REVOKE = "revoke"
        WITHDRAW = "withdraw"  # the person's vote no longer counts
        DELIVERED = "delivered"
        NOT_DELIVERED = "not_delivered"
        RESEND = "resend"
        ABANDON = "abandon"
        DISMISS = "dismiss"
        COMMENT = "comment"  # given with an edit that was not approved

    operation = models.ForeignKey(Operation, models.PROTECT, related_name="decisions")
    version = models.IntegerField()
    digest = models.TextField()
    review_round = models.IntegerField()
    person = models.ForeignKey(Person, models.PROTECT, db_index=False, related_name="decisions")
    kind = models.TextField(choices=Kind.choices)
    via = models.TextField()
    created_at = models.DateTimeField()
    comment = models.TextField(default="")  # "" once purged

    operation_id: UUID
    person_id: int

    def __str__(self) -> str:
        return f"{self.kind} of version {self.version}"

    def facts(self) -> dict[str, str]:
        """What its event carries. `decision` seals the row; `comment` is a digest, so that the words can be purged."""
        sealed = [self.version, self.digest, self.review_round, self.person_id, self.kind, self.via, self.created_at]
        facts = {"decision": exact.sha256(exact.canonical(sealed)), "said": str(self.kind), "via": self.via}
        if self.comment:
            facts["comment"] = exact.sha256(self.comment)
        return facts
