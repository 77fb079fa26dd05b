from django.db import models


class StoredSecret(models.Model):
    """A credential that an adapter was given while it ran, such as a rotated refresh token. See `ledger.store`."""

    id = models.TextField(primary_key=True)  # a keyed hash
    value = models.TextField(default="")  # encrypted
    holder = models.TextField(default="")  # whoever is replacing it
    held_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.id
