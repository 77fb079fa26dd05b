from django.db import models


class PostedForm(models.Model):
    """A form that was posted, with its answer. See `approvals.accounts.resubmission`."""

    digest = models.CharField(max_length=64, primary_key=True)
    page = models.CharField(max_length=64, db_index=True)  # the same for all forms of one rendered page
    answer = models.TextField(default="")  # encrypted; empty while the view runs
    showed_secret = models.BooleanField(default=False)
    expires_at = models.DateTimeField()

    class Meta:
        db_table = "signin_submission"

    def __str__(self) -> str:
        return self.digest


class CacheEntry(models.Model):
    """The table of Django's database cache, where all processes count sign-in attempts and used codes."""

    cache_key = models.CharField(max_length=255, primary_key=True)
    value = models.TextField()
    expires = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.cache_key
