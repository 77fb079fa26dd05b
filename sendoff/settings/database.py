"""SQLite in the home, or the PostgreSQL that DATABASE_URL names."""

from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import Any

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from content import masking
from ledger.sql.database import SQLITE_PRAGMAS
from sendoff import home


def settings_for(environment: home.Environment, folder: Path, lease: float) -> dict[str, Any]:
    if environment.database_url is None:
        options = {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": SQLITE_PRAGMAS}
        name = folder / home.DATABASE_FILE
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": name, "OPTIONS": options, "CONN_MAX_AGE": None}
    url = environment.database_url.get_secret_value()
    if not url.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("DATABASE_URL must start with postgresql://. Unset it to use SQLite.")
    if not find_spec("psycopg"):
        raise ImproperlyConfigured(
            "DATABASE_URL is set, but the driver is missing. Install Sendoff's `postgres` extra."
        )
    try:
        found: dict[str, Any] = dict(dj_database_url.parse(url, conn_max_age=None, conn_health_checks=True))
    except ValueError:
        raise ImproperlyConfigured("DATABASE_URL cannot be read. Percent-encode special characters in it.") from None
    if found.get("PASSWORD"):
        masking.remember([found["PASSWORD"]])
    # A frozen or cut-off process must not keep its locks for longer than its lease, nor wait for ever.
    session = {
        "idle_in_transaction_session_timeout": int(lease * 1000),
        "tcp_keepalives_idle": ceil(lease / 2),
        "tcp_keepalives_interval": ceil(lease / 6),
        "tcp_keepalives_count": 3,
        "synchronous_commit": "on",
        "jit": "off",
    }
    flags = " ".join(f"-c {name}={value}" for name, value in session.items())
    given = found.get("OPTIONS", {})
    network = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
    return found | {"OPTIONS": network | given | {"options": f"{flags} {given.get('options', '')}".strip()}}
