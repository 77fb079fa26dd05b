"""Templates to start a workflow from. Each is a form that writes an ordinary definition."""

import calendar
from datetime import time
from itertools import pairwise
from typing import Any, ClassVar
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


def _node(id: str, type: str, name: str, **settings: Any) -> dict[str, Any]:
    return {"id": id, "type": type, "name": name, "config": settings}


class Message(forms.Form):
    key: ClassVar[str] = "message"
    title: ClassVar[str] = "Send a message"
    summary: ClassVar[str] = "A reminder on a schedule, or a standard text whose blanks you fill in for each run."
    first_text: ClassVar[str] = ""
    text_help: ClassVar[str] = (
        "{{trigger.date}} is the day of the run. Run now asks for a blank such as {{trigger.name}}."
    )

    name = forms.CharField(max_length=50)
    days = forms.ChoiceField(label="When", choices=[("", "Only when started"), *DAYS.items()], required=False)
    at = forms.TimeField(
        initial="09:00", required=False, help_text="On a schedule.", widget=forms.TimeInput({"type": "time"})
    )
    zone = forms.ChoiceField(label="Time zone", required=False)
    channel = forms.ChoiceField(label="Send on")
    to = forms.CharField()
    subject = forms.CharField(required=False, help_text="For mail.")
    text = forms.CharField(widget=forms.Textarea({"rows": 5}))

    graph: Graph

    def __init__(self, data: Any = None) -> None:
        super().__init__(data, label_suffix="", initial={"zone": timezone.get_current_timezone_name()})
        destinations = _destinations()
        self._offer("channel", list(destinations))
        self._offer("zone", sorted(available_timezones() - {"localtime"}))
        self.fields["to"].help_text = " ".join(f"On {name}: {ADDRESSING[kind]}." for name, kind in destinations.items())
        self.fields["text"].initial, self.fields["text"].help_text = self.first_text, self.text_help
        if Mail not in destinations.values():
            del self.fields["subject"]

    def _offer(self, field: str, names: list[str]) -> None:
        self.fields[field].choices = [(name, name) for name in names]  # type: ignore[attr-defined]

    @classmethod
    def lacks(cls) -> str:
        """What sendoff.toml needs before it can be used, if anything."""
        if not _destinations():
            return "a channel for mail, Slack, text messages, files or HTTP"
        return ""

    def steps(self) -> list[dict[str, Any]]:
        """The nodes between the trigger and the send."""
        return []

    def clean(self) -> None:
        if self.errors:
            return
        nodes = [self._trigger(), *self.steps(), self._send()]
        edges = [{"from": first["id"], "to": second["id"]} for first, second in pairwise(nodes)]
        self.graph = parsing.read({"nodes": nodes, "edges": edges})
        for error in validation.errors_in(self.graph):
            self.add_error(self._field_of(error, nodes), f"This {error.message.partition(' (node ')[0]}.")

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


class Report(Message):
    key = "report"
    title = "Pass on data from an API"
    summary = "Fetch a figure or a list, and send it in your own words."
    first_text = "As of {{trigger.date}}:\n\n{{fetch.output}}"
    text_help = "{{fetch.output}} is the whole reply, and {{fetch.output.total}} its field total."
    field_order = ["name", "days", "at", "zone", "source", "path", "figure", "operator", "limit", "instruction"]

    source = forms.ChoiceField(label="Read from")
    path = forms.CharField(help_text="Under that channel's base URL, such as /figures.")

    def __init__(self, data: Any = None) -> None:
        super().__init__(data)
        self._offer("source", _sources())

    @classmethod
    def lacks(cls) -> str:
        if not _sources():
            return "an HTTP channel to read from"
        return ""

    def steps(self) -> list[dict[str, Any]]:
        return [_node("fetch", "read", "Fetch it", channel=self.cleaned_data["source"], path=self.cleaned_data["path"])]


class Alert(Report):
    key = "alert"
    title = "Alert when a figure passes a limit"
    summary = "Fetch a figure, and send a message only if it is too high or too low."
    first_text = "A figure has passed its limit:\n\n{{fetch.output}}"

    figure = forms.RegexField(
        r"\A[\w-]+(\.[\w-]+|\[\d+\])*\Z",
        help_text="A field of the reply, such as total or stock.left.",
        error_messages={"invalid": "Give a field's name, with dots between nested ones."},
    )
    operator = forms.ChoiceField(label="Alert if it is", choices=[("greater_than", "Above"), ("less_than", "Below")])
    limit = forms.DecimalField(max_digits=30)

    def steps(self) -> list[dict[str, Any]]:
        given = self.cleaned_data
        left, right = "{{fetch.output." + given["figure"] + "}}", exact.loads(f"{given['limit']:f}")
        check = _node("check", "condition", "Past the limit?", left=left, operator=given["operator"], right=right)
        return [*super().steps(), check]


class Summary(Report):
    key = "summary"
    title = "Have a model summarise data"
    summary = "Fetch data, have a model write about it, and send that."
    first_text = "{{write.output}}"
    text_help = "{{write.output}} is what the model wrote."

    instruction = forms.CharField(
        label="Ask the model to", initial="Write a short summary of this.", widget=forms.Textarea({"rows": 2})
    )

    @classmethod
    def lacks(cls) -> str:
        if not config().models:
            return "a model"
        return super().lacks()

    def steps(self) -> list[dict[str, Any]]:
        prompt = self.cleaned_data["instruction"] + "\n\n{{fetch.output}}"
        return [*super().steps(), _node("write", "ai", "Write it", prompt=prompt)]


ALL: list[type[Message]] = [Message, Report, Alert, Summary]


def available() -> list[dict[str, str]]:
    return [{"key": form.key, "title": form.title, "summary": form.summary} for form in ALL if not form.lacks()]
