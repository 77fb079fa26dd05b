from urllib.parse import urljoin

import pytest
from django.utils import timezone

from adapters import exact
from approvals.actions import controls
from ledger.models import Event, Operation
from tests.fakes.models import FakeModel
from tests.helpers import http_channel, smtp_channel
from tests.world import SET_UP
from workflows import catalog
from workflows.engine import runs
from workflows.language import parsing, validation

LOCAL = '[channels.reports]\nadapter = "file"\nroot = "reports"\n[channels.tools]\nadapter = "agent"\n'


class Desk:
    """A world with a mail server, an API, a folder and a model, and short words for running workflows in it."""

    def __init__(self, world, mailbox, receiver, model):
        self.world, self.mailbox, self.receiver, self.model = world, mailbox, receiver, model
        self.configure()

    def configure(self, *tables, crm=(), retry="{ attempts = 2, backoff = 0 }", top=""):
        api = http_channel(self.receiver, f"retry = {retry}", *crm)
        model = self.model.table("local", "input_price = 10", "output_price = 50")
        self.world.configure(top, smtp_channel(self.mailbox), api, LOCAL, model, *tables)

    def errors(self, document):
        return validation.errors_in(parsing.read(document))

    def save(self, document, name="weekly"):
        return catalog.save(SET_UP, name, parsing.read(document))

    def activate(self, document, name="weekly"):
        catalog.activate(SET_UP, self.save(document, name))
        return catalog.find(name)

    def run(self, document, **given):
        run, _ = runs.start(SET_UP, self.activate(document), given)
        return self.advance(run)

    def advance(self, run, **options):
        self.world.run_jobs(**options)
        run.refresh_from_db()
        return run

    def states(self, run):
        return {str(result): result.state for result in run.results.all()}

    def result(self, run, name):
        return next(result for result in run.results.all() if str(result) == name)

    def operation(self, run, name):
        return Operation.objects.get(key=f"{run.name}/{name}")

    def payload(self, run, name):
        return exact.loads(self.operation(run, name).current.payload)

    def decide(self, run, name, decision="approve", *, reaches="sent", **fields):
        operation = self.world.decide(self.operation(run, name), decision, **fields)
        if decision == "approve":
            self.world.reaches(operation, reaches)
        return self.advance(run)

    def edit(self, run, name, decision="edit", **changed):
        return self.decide(run, name, decision, payload=self.payload(run, name) | changed)

    def warnings(self, run, name):
        return " ".join(self.operation(run, name).warnings)

    def restore(self):
        """What a restore does, and then an admin who clears its mark at once. Sendoff is still paused."""
        controls.distrust(SET_UP, timezone.now())
        for token in controls.suspended_tokens():
            controls.reconfirm(SET_UP, token)
        controls.clear(SET_UP)

    def hand_overs(self):
        return [event.facts for event in Event.objects.filter(kind="trouble.handed_over").order_by("seq")]


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture
def desk(world, mailbox, receiver, model):
    return Desk(world, mailbox, receiver, model)


@pytest.fixture
def busy_desk(transactional_db, desk):
    """For runs that make several calls at once, whose threads must see the database."""
    return desk


@pytest.fixture
def visit(desk, client):
    """Opens or posts to a path, by default as the admin. A relative one is under /workflows/."""

    def request(path, form=None, by=None):
        client.force_login((by or desk.world.admin).who)
        url = urljoin("/workflows/", path)
        return client.get(url) if form is None else client.post(url, form, follow=True)

    return request
