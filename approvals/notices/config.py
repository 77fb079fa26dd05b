from adapters.base import Section


class NoticesConfig(Section):
    """The `[notices]` table."""
