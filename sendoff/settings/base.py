from pathlib import Path
from typing import Any

from sendoff import config, home
from sendoff.settings import database

_environment = home.read_environment()
_home, SECRET_KEY = home.set_up(_environment)
SENDOFF = config.load(_home, SECRET_KEY)

DEBUG = False
USE_TZ = True
TIME_ZONE = "UTC"
USE_I18N = False
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": database.settings_for(_environment, _home, SENDOFF.lease)}
AUTH_USER_MODEL = "approvals.Person"
ROOT_URLCONF = "sendoff.urls"
SURFACES = ["approvals.slack.surface.Slack"]

INSTALLED_APPS = [
    "sendoff",
    "sendoff.callbacks",
    "workflows",
    "approvals",
    "approvals.pages",
    "approvals.search",
    "approvals.web",
    "approvals.console",
    "approvals.accounts",
    "approvals.slack",
    "approvals.inspection",
    "approvals.llm",
    "approvals.judge",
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
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "approvals.accounts.resubmission.ResubmissionMiddleware",
    "sendoff.views.errors.TolerantSessionMiddleware",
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
        "DIRS": [Path(__file__).parents[2] / "templates"],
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

FORCE_SCRIPT_NAME = SENDOFF.address.path or None
STATIC_URL = f"{SENDOFF.address.path}/static/"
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
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "masked"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "django-q": {"handlers": ["stderr"], "level": "WARNING", "propagate": False},
        **{name: {"level": "INFO"} for name in ("sendoff", "workflows", "approvals", "ledger", "adapters")},
    },
}
