from django.apps import AppConfig


class WebConfig(AppConfig):
    name = "approvals.web"
    label = "review"  # "web" is taken by approvals.search
