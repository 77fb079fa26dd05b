from django.db import models

from adapters import exact
from ledger.seals import keyed_hash


class Checkpoint(models.Model):
    """How far each chain that grew since the checkpoint before had come. Checkpoints form a chain of their own."""

    number = models.BigIntegerField(primary_key=True)
    at = models.DateTimeField()
    hash = models.TextField()
    last = models.TextField(default="")  # a keyed mark that only the newest one bears, so none can be cut off the end
    totals = models.TextField()  # JSON: events of each kind so far
    heads = models.TextField()  # JSON: for each operation ("" is the system), its newest link and that hash's start

    def __str__(self) -> str:
        return f"checkpoint {self.number}"

    @property
    def anchor(self) -> str:
        """Kept outside the database, this shows later that the trail was not rolled back past here."""
        return f"{self.number}:{self.hash[:32]}"

    def chained_to(self, previous: str) -> str:
        return keyed_hash("checkpoint", exact.canonical([previous, self.number, self.at, self.totals, self.heads]))

    def mark_of_last(self) -> str:
        return keyed_hash("last checkpoint", self.hash)
