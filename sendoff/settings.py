"""Django's settings. They all follow from the home and sendoff.toml; there is nothing to edit here."""

from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import Any

import dj_database_url
from csp.constants import NONE, SELF
from django.core.exceptions import ImproperlyConfigured

from content import masking
from ledger.sql.database import SQLITE_PRAGMAS
from sendoff import addressing, config, home

_environment = home.read_environment()
_home, SECRET_KEY = home.set_up(_environment)
SENDOFF = config.before_the_database(_home, SECRET_KEY)  # then replaced by each revision that is taken up
TAKE_UP_CONFIGURATION = "approvals.configuration.revisions.take_up"
globals().update(addressing.settings_for(SENDOFF.public_url))

DEBUG = False
USE_TZ = True
TIME_ZONE = "UTC"
USE_I18N = False
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "inbox"

ACCOUNT_ADAPTER = "approvals.accounts.passwords.AccountAdapter"
ACCOUNT_FORMS = {"reset_password": "approvals.accounts.forms.ResetForm"}
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*", "password2*"]
ACCOUNT_SIGNUP_ENABLED = False
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_REAUTHENTICATION_METHODS = ["password", "mfa"]
# None is per address, since a proxy may give everyone the same one. The adapter counts failed passwords itself.
ACCOUNT_RATE_LIMITS = {"login": None, "login_failed": "5/5m/key,50/d/key", "reset_password": "3/15m/key"}

MFA_ADAPTER = "approvals.accounts.second_factor.TotpAdapter"
MFA_SUPPORTED_TYPES = ["totp", "recovery_codes"]
MFA_TOTP_ISSUER = "Sendoff"
MFA_TOTP_TOLERANCE = 1  # a code typed as its half-minute ends still counts

SOCIALACCOUNT_ADAPTER = "approvals.accounts.oidc.OidcAdapter"
SOCIALACCOUNT_AUTO_SIGNUP = False
SOCIALACCOUNT_REQUESTS_TIMEOUT = 10


def _database(environment: home.Environment, folder: Path, lease: float) -> dict[str, Any]:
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


DATABASES = {"default": _database(_environment, _home, SENDOFF.lease)}
AUTH_USER_MODEL = "approvals.Person"
ROOT_URLCONF = "sendoff.urls"
SURFACES = ["approvals.slack.surface.Slack"]

INSTALLED_APPS = [
    "sendoff",
    "sendoff.callbacks",
    "sendoff.setup",
    "sendoff.oauth",
    "workflows",
    "approvals",
    "approvals.configuration",
    "approvals.pages",
    "approvals.search",
    "approvals.web",
    "approvals.console",
    "approvals.accounts",
    "approvals.slack",
    "approvals.inspection",
    "approvals.facts",
    "approvals.groups",
    "approvals.bounces",
    "approvals.llm",
    "approvals.judge",
    "approvals.learning",
    "approvals.notices",
    "ledger",
    "ledger.audit",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "django_q",
    "ninja",
]

MIDDLEWARE = [
    "sendoff.views.one_configuration_middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "approvals.accounts.resubmission.ResubmissionMiddleware",
    "sendoff.views.TolerantSessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "approvals.accounts.second_factor.SecondFactorMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [Path(__file__).parents[1] / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

WHITENOISE_USE_FINDERS = True  # so there is no collectstatic step
DATA_UPLOAD_MAX_MEMORY_SIZE = None  # sendoff.asgi has already refused what is too large
DATA_UPLOAD_MAX_NUMBER_FIELDS = 5000

CACHES = {
    # allauth counts attempts and remembers used codes here, so all processes share it, and it must never be culled.
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "signin_cacheentry",
        "OPTIONS": {"MAX_ENTRIES": 10**9},
    },
    "local": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},  # for what is only a cache
}

Q_CLUSTER = {
    "name": "sendoff",
    "orm": "default",
    "cache": "local",
    "workers": 3,
    "timeout": 900,
    "retry": 960,
    "ack_failures": True,  # a job that fails schedules its own next run
    "queue_limit": 2,
    "save_limit": -1,  # keep failures only
    "scheduler": False,  # see ledger.jobs.scheduler
    "guard_cycle": 2,
    "poll": 0.3,
}

LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"masked": {"()": "sendoff.logs.formatter", "style_name": _environment.log_format}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "masked"},
        "nowhere": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "apprise": {"handlers": ["nowhere"], "propagate": False},  # it quotes parts of URLs, which are secrets
        "django.request": {"level": "ERROR"},
        "django-q": {"handlers": ["stderr"], "level": "WARNING", "propagate": False},
        **{name: {"level": "INFO"} for name in ("sendoff", "workflows", "approvals", "ledger", "adapters")},
    },
}

SESSION_COOKIE_NAME = "sendoff_session"
CSRF_COOKIE_NAME = "sendoff_csrf"
CSRF_COOKIE_HTTPONLY = True
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [NONE],
        "script-src": [SELF],
        "style-src": [SELF],
        "img-src": [SELF, "data:"],
        "font-src": [SELF],
        "connect-src": [SELF],
        "frame-src": [SELF],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "base-uri": [NONE],
    }
}
