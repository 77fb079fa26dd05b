from sendoff.settings import *  # noqa: F403

ROOT_URLCONF = "sendoff.demo.urls"
LOGGING["loggers"]["ledger.audit"] = {"level": "WARNING"}  # noqa: F405 - anchors would scroll the links away
