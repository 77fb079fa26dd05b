"""The Django admin: a read-only view of the ledger, and the unknown queue."""

from django.contrib.admin import AdminSite

site = AdminSite()
