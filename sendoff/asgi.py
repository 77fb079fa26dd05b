"""Pages, the API and MCP, for any ASGI server: `uvicorn sendoff.asgi:application`. Run `sendoff worker` beside it."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "sendoff.settings")
django.setup()

from sendoff.server.application import Application  # noqa: E402 - it imports models

application = Application()
