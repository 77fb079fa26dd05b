"""The Slack app that each installation creates for itself."""

import json
from typing import Any
from urllib.parse import urlencode

# Each scope, with what stops working without it.
SCOPES = {
    "chat:write": "no card can be posted",
    "channels:history": "a card whose post got no reply may appear twice in a public channel",
    "groups:history": "a card whose post got no reply may appear twice in a private channel",
    "users:read": "linking one's own Slack user takes a code, and Enterprise Grid members may be refused",
    "users:read.email": "linking one's own Slack user takes a code",
}


def manifest(public_url: str | None) -> dict[str, Any]:
    """For Socket Mode, unless Slack is to post to `public_url`."""

    def at(path: str) -> dict[str, str]:
        return {"request_url": f"{public_url}/slack/{path}"} if public_url else {}

    return {
        "display_information": {"name": "Sendoff", "description": "Approve what AI agents want to send"},
        "features": {
            "bot_user": {"display_name": "Sendoff"},
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": True,
            },
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "interactivity": {"is_enabled": True} | at("interactions"),
            "event_subscriptions": {"bot_events": ["app_home_opened"]} | at("events"),
            "socket_mode_enabled": not public_url,
            "token_rotation_enabled": False,
        },
    }


def creation_link(public_url: str | None) -> str:
    compact = json.dumps(manifest(public_url), separators=(",", ":"))
    return f"https://api.slack.com/apps?{urlencode({'new_app': 1, 'manifest_json': compact})}"
