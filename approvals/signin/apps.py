from django.apps import AppConfig


class SigninApp(AppConfig):
    name = "approvals.signin"

    def ready(self) -> None:
        from approvals.signin import receivers  # noqa: F401
