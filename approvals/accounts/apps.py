from django.apps import AppConfig


class AccountsApp(AppConfig):
    name = "approvals.accounts"
    label = "signin"  # stored in its tables' names

    def ready(self) -> None:
        from approvals.accounts import receivers  # noqa: F401  (they need the models)
