"""One of everything that needs guarding, and the callers who try to get at it."""

from contextlib import contextmanager
from datetime import timedelta

from django.apps import apps
from django.conf import settings
from django.db import transaction
from django.test import Client
from django.utils import timezone

from approvals import editing
from approvals.actions import configure, cover, people, perform, runs
from approvals.models import PersonalToken
from tests.helpers import mail
from tests.workflows.graphs import flow, read
from tests.world import SET_UP
from workflows import catalog
from workflows.engine import runs as workflow_runs
from workflows.language import parsing
from workflows.models import WorkflowDraft

PRIVATE = "quokka"  # in the content of everything here, and in nothing else
NONCE = "nonce-of-the-claim"
TABLES = '[channels.tools]\nadapter = "agent"\n[[policies]]\nname = "All"\nreviewers = "finance"\n'
# `agent` proposed everything, `member` is in the group that reviews it, and `outsider` is a reviewer in another.
# `auditor` is in the reviewing group too, which must give them nothing.
CALLERS = ("nobody", "agent", "other_agent", "outsider", "deactivated", "member", "admin", "auditor")
# A refusal is recorded, which moves the head of its chain of events.
_CHAIN_HEAD = {"seq", "head", "seal"}


class Scene:
    def __init__(self, office):
        self.office, self.world = office, office.world
        office.configure(TABLES)
        self._add_callers()
        self._add_configuration()
        self._add_operations()
        self._add_workflow()

    def _add_callers(self):
        world, finance = self.world, {"groups": ["finance"]}
        people.change_person(SET_UP, world.admin.who, **finance)
        world.admin.who.refresh_from_db()
        persons = {
            "admin": world.admin,
            "member": world.add_person("ana", slack_id="UANA", **finance),
            "outsider": world.add_person("joon", slack_id="UJOON", groups=["sales"]),
            "auditor": world.add_person("iris", "auditor", slack_id="UIRIS", **finance),
            "deactivated": world.add_person("gone", "admin", slack_id="UGONE", **finance),
        }
        self.callers = persons | {"agent": world.agent, "other_agent": world.add_agent("other")}
        self.tokens = {name: world.token(caller) for name, caller in self.callers.items()}
        self._client, self._sessions = Client(raise_request_exception=False), {}
        for name, caller in persons.items():
            (browser := Client()).force_login(caller.who)
            self._sessions[name] = browser.session.session_key
        people.change_person(SET_UP, persons["deactivated"].who, is_active=False)
        days = {"starts_at": timezone.now() + timedelta(days=7), "ends_at": timezone.now() + timedelta(days=14)}
        self.cover = cover.arrange(persons["member"], {"colleague": "joon@example.test"} | days)
        self.members_token = PersonalToken.objects.get(person=persons["member"].who)

    def _add_configuration(self):
        def save(caller, parts):
            return configure.save(caller, configure.plan(caller, parts))

        model = {"provider": "openai", "model": "m", "base_url": self.office.receiver.url}
        rule = {"name": "Never", "agent": ["nobody"], "quorum": 2}
        self.revision = save(self.world.admin, {"models.spare": model, "policies": [rule]})
        second_admin = self.world.add_person("noor", "admin")
        self.proposal = save(second_admin, {"policies": None})

    def _add_operations(self):
        files = [{"filename": "a.txt", "content": PRIVATE}]
        payload = mail(PRIVATE, text=PRIVATE, html=f"<p>{PRIVATE}</p>", attachments=files)
        self.pending = self.world.submit("mail", payload, title=PRIVATE, run="weekly", key="first")
        self.edit = {field.name: "Edited" for field in editing.fields_of(self.pending) if field.label == "Subject"}
        self.approved, self.claimed, self.unknown, self.failed = (
            self.world.approved("tools", {"tool": PRIVATE, "arguments": {"n": n}}, title=PRIVATE) for n in range(4)
        )
        for operation in (self.claimed, self.unknown, self.failed):
            perform.claim(self.world.agent, operation.id, {"version": 1, "nonce": NONCE})
        self.unknown, self.failed = (
            perform.report_outcome(self.world.agent, operation.id, {"nonce": NONCE, "outcome": outcome})
            for operation, outcome in [(self.unknown, "unknown"), (self.failed, "failed")]
        )
        runs.record_step(self.world.agent, {"run": "weekly", "name": "fetch", "output": PRIVATE, "warning": PRIVATE})

    def _add_workflow(self):
        self.office.receiver.script(f"/{PRIVATE}", 400)
        self.document = flow(read(PRIVATE))
        catalog.activate(SET_UP, catalog.save(SET_UP, "weekly", parsing.read(self.document)))
        catalog.save(SET_UP, "weekly", parsing.read(flow(read(PRIVATE, "/other"))))
        self.workflow = catalog.find("weekly")
        catalog.set_allowed_agents(SET_UP, self.workflow, ["reporter"])
        self.run, _ = workflow_runs.start(self.world.agent.actor, self.workflow, {})
        self.draft = WorkflowDraft.objects.create(name=PRIVATE, wish=PRIVATE)
        self.world.run_jobs()
        self.open_run, _ = workflow_runs.start(SET_UP, self.workflow, {})

    def request(self, caller, method, path, body=None):
        """With all that the caller holds: a token and, for a person, a session."""
        self._client.cookies.clear()
        if caller in self._sessions:
            self._client.cookies[settings.SESSION_COOKIE_NAME] = self._sessions[caller]
        headers = {"Authorization": f"Bearer {self.tokens[caller]}"} if caller in self.tokens else {}
        if method == "GET":
            return self._client.get(path, body, headers=headers)
        kind = {"content_type": "application/json"} if path.startswith("/api/") else {}
        return self._client.post(path, body or {}, headers=headers, **kind)


def stored():
    """Every row of every table, but for sessions and the record of refusals."""
    found = set()
    for model in apps.get_models(include_auto_created=True):
        if not model._meta.proxy and model._meta.app_label != "sessions":
            columns = [field.attname for field in model._meta.concrete_fields if field.name not in _CHAIN_HEAD]
            rows = (
                row for row in model._base_manager.values(*columns) if not str(row.get("kind")).endswith(".refused")
            )
            found |= {f"{model.__name__} {row}" for row in rows}
    return found


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def text_of(response):
    return f"{response.headers} {response.getvalue().decode(errors='replace')}".lower()
