from adapters.base import Section


class AdviceConfig(Section):
    """The top-level tables `[models]` and `[judge]`."""
