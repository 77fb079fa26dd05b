"""A person in the fake workspace, whose clicks reach Sendoff as Slack would report them."""

import hashlib
import hmac
import json
import time
import uuid
from urllib.parse import urlencode

from tests.fakes.slack import View


def signed(secret, body, age=0):
    at = str(int(time.time() - age))
    signature = hmac.new(secret.encode(), f"v0:{at}:".encode() + body, hashlib.sha256).hexdigest()
    return {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": f"v0={signature}"}


def request_for(payload):
    """Its path, content type and body."""
    if payload["type"] in ("event_callback", "url_verification"):
        return "/slack/events", "application/json", json.dumps(payload).encode()
    form = urlencode({"payload": json.dumps(payload, ensure_ascii=False)})
    return "/slack/interactions", "application/x-www-form-urlencoded", form.encode()


def over_http(slack, post):
    """`post(path, content_type, body, headers)` returns a response of httpx or of Django's test client."""

    def deliver(payload):
        path, content_type, body = request_for(payload)
        response = post(path, content_type, body, signed(slack.signing_secret, body))
        assert response.status_code == 200, response.content
        return json.loads(response.content or "{}")

    return deliver


class SlackUser:
    def __init__(self, slack, deliver, id, team=None):
        """`deliver(payload)` is `over_http(...)` or `slack.sockets.deliver`."""
        self.slack, self.deliver, self.id, self.team = slack, deliver, id, team or slack.team_id

    @property
    def modal(self):
        return self.slack.modals.get(self.id)

    @property
    def home(self):
        return self.slack.homes.get(self.id)

    @property
    def whispers(self):
        """What only they were shown."""
        return self.slack.whispers[self.id]

    def _interaction(self, kind):
        self.slack.triggers[trigger := uuid.uuid4().hex] = self.id, time.monotonic()
        user = {"id": self.id, "team_id": self.team, "username": self.id.lower()}
        return {"type": kind, "api_app_id": "A0001", "team": {"id": self.slack.team_id}, "user": user} | {
            "trigger_id": trigger
        }

    def click(self, surface, label):
        """The payload of a click on the first button whose label starts so."""
        button = next(button for button in surface.buttons if button["text"]["text"].startswith(label))
        action = {key: button[key] for key in ("type", "action_id", "text", "value") if key in button}
        payload = self._interaction("block_actions") | {"actions": [action | {"action_ts": f"{time.time():.6f}"}]}
        if isinstance(surface, View):
            container = {"type": "view", "view_id": surface.id}
            return payload | {
                "container": container,
                "view": surface.fields | {"id": surface.id, "state": surface.state},
            }
        self.slack.response_urls[path := f"/actions/{uuid.uuid4().hex}"] = self.id, 0
        return payload | {
            "container": {"type": "message", "message_ts": surface.ts, "channel_id": surface.channel},
            "channel": {"id": surface.channel},
            "message": {"ts": surface.ts, "text": surface.text, "blocks": surface.blocks},
            "response_url": self.slack.url + path,
        }

    def press(self, surface, label):
        self.deliver(self.click(surface, label))

    def submission(self, typed=()):
        """The payload of submitting the open modal. `typed` replaces the inputs with these labels."""
        view = self.modal
        assert view.submit
        view.type(typed)
        for label, block in view.inputs.items():
            [reported] = view.state["values"][block["block_id"]].values()
            assert block.get("optional") or any(reported.values()), f"Slack would ask for {label}"
        return self._interaction("view_submission") | {"view": view.fields | {"id": view.id, "state": view.state}}

    def submit(self, typed=()):
        """Returns the errors shown, by the input's label."""
        view, answer = self.modal, self.deliver(self.submission(typed))
        if answer.get("response_action") == "errors":
            labels = {block["block_id"]: label for label, block in view.inputs.items()}
            return {labels[id]: message for id, message in answer["errors"].items()}
        del self.slack.modals[self.id]
        if answer.get("response_action") == "update":
            self.slack.modals[self.id] = view.updated(answer["view"])
        return {}

    def open_home(self):
        event = {"type": "app_home_opened", "user": self.id, "tab": "home"}
        self.deliver({"type": "event_callback", "team_id": self.team, "api_app_id": "A0001", "event": event})
