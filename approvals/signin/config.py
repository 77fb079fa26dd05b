from adapters.base import Section


class SigninConfig(Section):
    """The `[signin]` table."""
