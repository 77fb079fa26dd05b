"""The Django admin: a read-only view of the ledger, and the unknown queue."""

from approvals.admin import records, unknown
from approvals.admin.site import site

__all__ = ["records", "site", "unknown"]
