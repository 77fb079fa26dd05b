from django.apps import AppConfig


class SearchConfig(AppConfig):
    name = "approvals.search"
    label = "web"  # its tables and migrations are stored under this name
