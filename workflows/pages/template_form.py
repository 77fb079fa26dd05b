"""The form that fills in one of workflow_templates.json, and so writes an ordinary definition."""

import calendar
import json
from collections.abc import Callable, Iterable
from datetime import time
from functools import cache
from itertools import pairwise
from pathlib import Path
from string import Template
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.utils import timezone

from adapters import exact
from adapters.file.adapter import FileWrite
from adapters.http.adapter import HttpAdapter
from adapters.http.payload import HttpRequest
from adapters.mail.payload import Mail
from adapters.slack.adapter import ChatMessage
from adapters.twilio.adapter import TextMessage
from approvals.config import config
from content.placeholders import each_text
from workflows.language import parsing, validation
from workflows.language.graph import Error, Graph

# What "To" means for each kind of payload that a template can fill in.
ADDRESSING: dict[type, str] = {
    Mail: "mail addresses, with commas between them",
    ChatMessage: "a Slack channel",
    TextMessage: "a phone number, such as +821012345678",
    FileWrite: "a file's path, such as notes/{{trigger.date}}.md",
    HttpRequest: 'the path to which {"text": …} is posted',
}
DAYS = {"*": "Every day", "MON-FRI": "Every weekday"} | {day[:3].upper(): f"Every {day}" for day in calendar.day_name}
# The field to blame for an error in a node's config, by the node's id and the last part of the error's path.
_FIELDS = {
    ("fetch", "path"): "path",
    ("fetch", "query"): "path",
    ("check", "left"): "figure",
    ("write", "prompt"): "instruction",
    ("send", "subject"): "subject",
    **{("send", name): "to" for name in ("to", "channel", "path")},
    **{("send", name): "text" for name in ("text", "content")},
}


def _destinations() -> dict[str, type]:
    models = {name: channel.adapter.payload_model for name, channel in config().routes.items()}
    usable = [name for name, model in models.items() if model in ADDRESSING]
    return {name: models[name] for name in sorted(usable, key=lambda name: list(ADDRESSING).index(models[name]))}


def _sources() -> list[str]:
    return [name for name, channel in config().routes.items() if isinstance(channel.adapter, HttpAdapter)]


def _choice(label: str, names: Callable[[], Iterable[str]], *, required: bool = True) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=lambda: [(name, name) for name in names()], required=required)


def _node(id: str, type: str, name: str, **settings: Any) -> dict[str, Any]:
    return {"id": id, "type": type, "name": name, "config": settings}


@cache
def templates() -> dict[str, dict[str, Any]]:
    """Each has the `nodes` between the trigger and the send, in which $NAME stands for one of its `fields`."""
    return json.loads(Path(__file__).with_name("workflow_templates.json").read_text())


def available() -> dict[str, dict[str, Any]]:
    return {key: template for key, template in templates().items() if not _lacks(template)}


def _lacks(template: dict[str, Any]) -> str:
    """What sendoff.toml needs before it can be used, if anything."""
    types = {node["type"] for node in template["nodes"]}
    if "ai" in types and not config().models:
        return "a model"
    if "read" in types and not _sources():
        return "an HTTP channel to read from"
    if not _destinations():
        return "a channel for mail, Slack, text messages, files or HTTP"
    return ""


class TemplateForm(forms.Form):
    name = forms.CharField(max_length=50)
    days = forms.ChoiceField(label="When", choices=[("", "Only when started"), *DAYS.items()], required=False)
    at = forms.TimeField(
        initial="09:00", required=False, help_text="On a schedule.", widget=forms.TimeInput({"type": "time"})
    )
    zone = _choice("Time zone", lambda: sorted(available_timezones() - {"localtime"}), required=False)
    source = _choice("Read from", _sources)
    path = forms.CharField(help_text="Under that channel's base URL, such as /figures.")
    figure = forms.RegexField(
        r"\A[\w-]+(\.[\w-]+|\[\d+\])*\Z",
        help_text="A field of the reply, such as total or stock.left.",
        error_messages={"invalid": "Give a field's name, with dots between nested ones."},
    )
    operator = forms.ChoiceField(label="Alert if it is", choices=[("greater_than", "Above"), ("less_than", "Below")])
    limit = forms.DecimalField(max_digits=30)
    instruction = forms.CharField(
        label="Ask the model to", initial="Write a short summary of this.", widget=forms.Textarea({"rows": 2})
    )
    channel = _choice("Send on", _destinations)
    to = forms.CharField()
    subject = forms.CharField(required=False, help_text="For mail.")
    text = forms.CharField(widget=forms.Textarea({"rows": 5}))

    graph: Graph

    def __init__(self, key: str, data: Any = None) -> None:
        self.template = templates()[key]
        self.lacks = _lacks(self.template)
        initial = {"zone": timezone.get_current_timezone_name(), "text": self.template["text"]}
        super().__init__(data, label_suffix="", initial=initial)
        kinds = _destinations()
        self.fields["to"].help_text = " ".join(f"On {name}: {ADDRESSING[kind]}." for name, kind in kinds.items())
        self.fields["text"].help_text = self.template["text_help"]
        for name in {name for other in templates().values() for name in other["fields"]} - {*self.template["fields"]}:
            del self.fields[name]
        if Mail not in kinds.values():
            del self.fields["subject"]

    def clean(self) -> None:
        if self.errors:
            return
        nodes = [self._trigger(), *each_text(self.template["nodes"], self._fill_in), self._send()]
        edges = [{"from": first["id"], "to": second["id"]} for first, second in pairwise(nodes)]
        self.graph = parsing.read({"nodes": nodes, "edges": edges})
        for error in validation.errors_in(self.graph):
            self.add_error(self._field_of(error, nodes), f"This {error.message.partition(' (node ')[0]}.")

    def _fill_in(self, text: str) -> Any:
        if text == "$limit":
            return exact.loads(f"{self.cleaned_data['limit']:f}")
        return Template(text).substitute(self.cleaned_data)

    def _field_of(self, error: Error, nodes: list[dict[str, Any]]) -> str | None:
        parts = [part.partition("[")[0] for part in error.path.split(".")]
        for index, node in enumerate(nodes):
            if error.path.startswith(f"nodes[{index}]"):
                return next((_FIELDS[node["id"], part] for part in parts[::-1] if (node["id"], part) in _FIELDS), None)
        return None

    def _trigger(self) -> dict[str, Any]:
        days, at = self.cleaned_data["days"], self.cleaned_data["at"]
        if not days:
            return _node("start", "trigger", "When started")
        if not isinstance(at, time):
            raise forms.ValidationError({"at": "A schedule needs a time."})
        zone = self.cleaned_data["zone"] or "UTC"
        return _node("start", "trigger", DAYS[days], cron=f"{at.minute} {at.hour} * * {days}", timezone=zone)

    def _send(self) -> dict[str, Any]:
        given = self.cleaned_data
        to, text = given["to"], given["text"].replace("\r\n", "\n")
        payloads: dict[type, dict[str, Any]] = {
            Mail: {"to": to, "subject": given.get("subject"), "text": text},
            ChatMessage: {"channel": to, "text": text},
            TextMessage: {"to": to, "text": text},
            FileWrite: {"path": to, "content": text},
            HttpRequest: {"path": to, "json": {"text": text}},
        }
        payload = payloads[_destinations()[given["channel"]]]
        return _node("send", "send", "Send it", channel=given["channel"], payload=payload)
