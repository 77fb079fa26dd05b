from django.apps import AppConfig


class CallbacksApp(AppConfig):
    name = "sendoff.callbacks"

    def ready(self) -> None:
        from approvals.actions.submit import callback_requested  # these need the models
        from sendoff.callbacks.prefixes import add_waiter

        callback_requested.connect(add_waiter)
