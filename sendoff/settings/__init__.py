"""Django's settings. They all follow from the home and sendoff.toml; there is nothing to edit here."""

from sendoff.settings.base import *  # noqa: F403
from sendoff.settings.security import *  # noqa: F403
from sendoff.settings.signin import *  # noqa: F403
