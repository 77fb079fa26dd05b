from sendoff.settings import *  # noqa: F403
from sendoff.settings import DATABASES, SENDOFF

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test's client would first list every static file
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # On disk and in WAL mode, so that threads contend as they do in use. These tests need no durability.
    DATABASES["default"]["TEST"] = {"NAME": SENDOFF.home / "test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"
