"""What one form edits: a channel, a model, a rule, or a table such as Slack's."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from django.http import Http404
from django.urls import reverse
from pydantic import BaseModel

from adapters.registry import adapter_class
from adapters.slack.adapter import SlackSettings
from adapters.slack.api import SlackApi, SlackError
from approvals.configuration.layers import Layers
from approvals.judge.config import JudgeConfig
from approvals.llm.config import ModelConfig
from approvals.notices.config import NoticesConfig
from approvals.slack import workspace
from approvals.slack.config import SlackConfig
from content import intake, masking
from ledger.config import ChannelConfig
from ledger.models import Agent
from sendoff.config import PolicyTable, config
from sendoff.setup import presets
from sendoff.setup.forms.inputs import as_list
from sendoff.setup.forms.specs import Spec, specs_of
from sendoff.setup.forms.tables import Part, TableForm
from sendoff.setup.presets import Preset

Table = dict[str, Any]

_MAX_TICKS = 20  # with more agents than this, their names are typed


@dataclass(frozen=True)
class Section:
    title: str
    parts: list[Part]
    folded: bool = False

    @property
    def has_errors(self) -> bool:
        return any(part.has_errors for part in self.parts)

    @property
    def filled(self) -> list[str]:
        """A folded section names what it holds."""
        return [part.spec.label for part in self.parts if part.is_filled]


class Subject:
    """A table at the top of the configuration. The other kinds say how they differ."""

    model: type[BaseModel]
    noun: str
    part: str
    about = ""
    tab = "settings"
    is_named = False  # a new one needs a name
    is_testable = True
    opens_rows = True  # among the first keys, a list of rows is not folded
    usual: tuple[str, ...] = ()  # shown first, with the required keys
    not_offered: tuple[str, ...] = ()
    choices: dict[str, dict[str, Preset]] = {}  # under their headings

    def __init__(self, name: str = "") -> None:
        self.name = name

    @property
    def title(self) -> str:
        return self.name or self.noun[:1].upper() + self.noun[1:]

    @property
    def url(self) -> str:
        return reverse("console:setting", args=[self.part])

    @property
    def path(self) -> str:
        """Where the faults of its table start."""
        return self.part

    def stored(self, layers: Layers) -> Table | None:
        return layers.get(self.part)

    def is_in_file(self, layers: Layers) -> bool:
        return layers.origin(self.part) == "file"

    def edits(self, layers: Layers, table: Table | None) -> dict[str, Any]:
        """For `configure.plan`."""
        return {self.part: table}

    def specs(self, table: Table) -> dict[str, Spec]:
        return {key: spec for key, spec in specs_of(self.model).items() if key not in self.not_offered}

    def free_name(self, preset: Preset | None, layers: Layers) -> str:
        """The preset's name for it, unless that is taken."""
        if preset and type(self)(preset.name).stored(layers) is None:
            return preset.name
        return ""

    def kept(self, start: Table, form: TableForm, *, is_new: bool) -> Table:
        """The keys that the form does not offer. Of a preset, only the adapter is such a key."""
        others = {key: value for key, value in start.items() if key not in form.root.by_key}
        return {key: value for key, value in others.items() if key == "adapter" or not is_new}

    def completed(self, table: Table, layers: Layers) -> Table:
        """With what can be worked out from what was entered. Raises `intake.Invalid` for what no model checks."""
        return table

    def sections(self, form: TableForm, preset: Preset | None) -> Iterator[Section]:
        required = [key for key, spec in form.specs.items() if spec.required]
        secrets = [key for key, spec in form.specs.items() if spec.is_secret]
        first = [*self.usual, *required, *(key for key in secrets if key in form.root.stored)]
        if preset and preset.ask:
            first = [*preset.ask, *(key for key in required if key not in preset.values)]
        yield Section("", form.take(first))
        yield Section("More settings", form.take(form.specs), folded=True)


class Channel(Subject):
    noun = "channel"
    about = "A channel is where approved actions go. Agents name it, and never see its credentials."
    tab = "channels"
    is_named = True
    usual = ("host", "port", "security", "username", "password", "url", "headers")

    @property
    def part(self) -> str:  # type: ignore[override]
        return f"channels.{self.name}"

    @property
    def url(self) -> str:
        return reverse("console:channel", args=[self.name])

    @property
    def choices(self) -> dict[str, dict[str, Preset]]:  # type: ignore[override]
        return {"Mail": presets.MAIL_CHANNELS, "Other actions": presets.OTHER_CHANNELS | presets.remaining_adapters()}

    def specs(self, table: Table) -> dict[str, Spec]:
        common = specs_of(ChannelConfig)
        del common["adapter"], common["settings"]
        others = [name for name in config().channels if name != self.name]
        common["fallback"] = replace(common["fallback"], choices=others)
        try:
            adapter = adapter_class(table["adapter"])
        except ValueError:  # its plug-in is gone, and the page is still needed to remove it
            return common
        common["concurrency"] = replace(common["concurrency"], default=adapter.concurrency)
        return specs_of(adapter.settings_model) | common


class Model(Subject):
    model = ModelConfig
    noun = "model"
    about = "Models advise reviewers and write for workflows. None ever approves."
    is_named = True
    usual = ("provider", "model", "base_url")
    choices = {"": presets.MODELS}

    @property
    def part(self) -> str:  # type: ignore[override]
        return f"models.{self.name}"

    @property
    def url(self) -> str:
        return reverse("console:model", args=[self.name])

    def specs(self, table: Table) -> dict[str, Spec]:
        specs = super().specs(table)
        others = [name for name in config().models if name != self.name]
        return specs | {"fallback": replace(specs["fallback"], choices=others)}


class Notices(Subject):
    model = NoticesConfig
    noun = "notices"
    part = "notices"
    about = "Sendoff's own mail: what waits for review, what went wrong, invitations and password resets."
    usual = ("host", "port", "security", "username", "password")
    not_offered = ("account", "lookup", "bounces")
    choices = {"": presets.SMTP}


class Slack(Subject):
    model = SlackConfig
    noun = "Slack"
    part = "slack"
    about = "Reviewers approve, edit and reject on cards in Slack."

    @property
    def choices(self) -> dict[str, dict[str, Preset]]:  # type: ignore[override]
        return {"": presets.slack(config().public_url)}

    def completed(self, table: Table, layers: Layers) -> Table:
        """Few know their workspace's id, but the token does. A channel may be given as its link."""
        links = [key for key in ("channel", "trouble_channel") if isinstance(table.get(key), str)]
        table = table | {key: presets.slack_channel_id(table[key]) for key in links}
        if "team_id" in table or not isinstance(table.get("bot_token"), str):
            return table
        needed = {key: value for key, value in table.items() if key in ("bot_token", "api_url")}
        settings = intake.parse(SlackSettings, needed)
        try:
            with closing(SlackApi(settings.bot_token, settings.api_url)) as api:
                return table | {"team_id": api.identify(workspace.deadline()).team_id}
        except SlackError as error:
            raise intake.Invalid([intake.Fault("bot_token", masking.mask(str(error)))]) from None

    def specs(self, table: Table) -> dict[str, Spec]:
        specs = super().specs(table)
        team = replace(specs["team_id"], help=f"{specs['team_id'].help} Left empty, it is asked of Slack.")
        return specs | {"team_id": team}


class Judge(Subject):
    model = JudgeConfig
    noun = "advice"
    part = "judge"
    about = "A model scores each proposal for its reviewers. It never decides."
    is_testable = False

    def specs(self, table: Table) -> dict[str, Spec]:
        specs = super().specs(table)
        return specs | {"model": replace(specs["model"], choices=list(config().models))}


class Rule(Subject):
    """One of the browser's rules. It is known by its name, or failing that by what it says, wherever it has moved."""

    model = PolicyTable
    noun = "rule"
    part = "policies"
    tab = "policies"
    opens_rows = False
    is_testable = False
    labels = {
        "channel": "The channel is",
        "agent": "The agent is",
        "any_domain": "Some recipient is in",
        "only_domains": "Every recipient is in",
        "outside_domains": "Some recipient is outside",
        "when": "A field of the payload",
        "total": "A running total",
        "count": "A number of operations",
        "reviewers": "Group",
        "quorum": "Approvals needed",
        "owner_decides": "The agent's owner decides",
        "exclude_requester": "Not the requester",
        "expires_in": "Expires after",
        "escalate": "Escalation",
    }

    def __init__(self, shown: Table | None = None, index: int = 0) -> None:
        """`index` is where a new one goes."""
        super().__init__((shown or {}).get("name", ""))
        self.shown = shown
        self.index = index

    @classmethod
    def numbered(cls, layers: Layers, number: int) -> "Rule":
        rules = layers.get("policies") or []
        if not 1 <= number <= len(rules):
            raise Http404
        return cls(rules[number - 1], number - 1)

    @property
    def url(self) -> str:
        return reverse("console:policies")

    @property
    def path(self) -> str:
        return f"policies[{self.index}]"

    def _find(self, rules: list[Table]) -> int | None:
        if self.shown is None:
            return None
        same = [n for n, rule in enumerate(rules) if rule == self.shown]
        named = [n for n, rule in enumerate(rules) if self.name and rule.get("name") == self.name]
        return min(same or named, key=lambda n: abs(n - self.index), default=None)

    def stored(self, layers: Layers) -> Table | None:
        rules = layers.get("policies") or []
        found = self._find(rules)
        return None if found is None else rules[found]

    def is_in_file(self, layers: Layers) -> bool:
        return False

    def edits(self, layers: Layers, table: Table | None, step: int = 0) -> dict[str, Any]:
        rules = list(layers.get("policies") or [])
        found = self._find(rules)
        if found is not None:
            del rules[found]
            self.index = found
        self.index = min(max(self.index + step, 0), len(rules))
        if table is not None:
            rules.insert(self.index, table)
        return {"policies": rules or None}

    def completed(self, table: Table, layers: Layers) -> Table:
        """A name of its own lets the trail, and another admin's form, tell it from the other rules."""
        own = self.stored(layers)
        rules = [*layers.file.get("policies", []), *(layers.get("policies") or [])]
        if not table.get("name"):
            raise intake.Invalid([intake.Fault("name", "is required")])
        if any(rule.get("name") == table["name"] and rule is not own for rule in rules):
            raise intake.Invalid([intake.Fault("name", "is that of another rule")])
        return table

    def specs(self, table: Table) -> dict[str, Spec]:
        specs = super().specs(table)
        for key in self.labels.keys() & specs.keys():
            specs[key] = replace(specs[key], label=self.labels[key])
        specs["channel"] = replace(specs["channel"], choices=list(config().channels), help="With none ticked, any.")
        agents = list(Agent.objects.order_by("name").values_list("name", flat=True)[: _MAX_TICKS + 1])
        if 0 < len(agents) <= _MAX_TICKS:
            named = sorted({*agents, *as_list(table.get("agent"))})
            specs["agent"] = replace(specs["agent"], choices=named, help="With none ticked, any.")
        if not config().slack and "slack_channel" not in table:
            del specs["slack_channel"]
        return specs

    def sections(self, form: TableForm, preset: Preset | None) -> Iterator[Section]:
        domains = form.take(["any_domain", "only_domains", "outside_domains"])
        keys = list(form.specs)
        yield Section("", form.take(["name"]))
        yield Section("When all of this holds", form.take(["channel", "agent"]))
        yield Section("Mail recipients", domains, folded=True)
        yield Section("", form.take(keys[keys.index("name") : keys.index("deny")]))
        yield Section("It needs", form.take(["quorum", "reviewers", "owner_decides", "exclude_requester"]))
        deny = form.take(["deny"])
        yield Section("Timing and escalation", form.take(keys), folded=True)
        yield Section("Or nobody may approve it", deny)


TABLES: dict[str, type[Subject]] = {"notices": Notices, "slack": Slack, "judge": Judge}
