from django.db import models


class Contact(models.Model):
    """An address or a domain that something was sent to. Derived from the events, like the table web_words."""

    key = models.CharField(primary_key=True, max_length=32)  # a keyed hash, so a purge leaves no address here
    operation_id = models.UUIDField()  # the first that was sent there

    def __str__(self) -> str:
        return self.key


class Reference(models.Model):
    """A request id or a remote's id, by which search finds an operation. Derived from the events too."""

    value = models.TextField()
    operation_id = models.UUIDField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["value", "operation_id"], name="one_reference_per_operation")]

    def __str__(self) -> str:
        return self.value
