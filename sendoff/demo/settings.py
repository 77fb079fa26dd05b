from sendoff.settings import *  # noqa: F403

ROOT_URLCONF = "sendoff.demo.urls"
