from django.db import models

from ledger.models import Operation


class FigureCheck(models.Model):
    """The check of a version that is too large to be checked while its page loads."""

    operation = models.ForeignKey(Operation, models.PROTECT, db_index=False, related_name="+")
    version = models.IntegerField()
    result = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "version"], name="one_figure_check_per_version")]

    def __str__(self) -> str:
        return f"figures of version {self.version}"
