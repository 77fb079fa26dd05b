"""A `World` with a Slack workspace. Mira, the admin, is the Slack user UMIRA."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from approvals.actions import people
from approvals.slack.models import Card, RateLimit
from ledger.models import Process
from ledger.processes import Heartbeat
from tests.fakes.slack_user import SlackUser, over_http
from tests.helpers import http_channel, mail, smtp_channel
from tests.slack.tables import slack_table
from tests.world import SET_UP


class Office:
    def __init__(self, world, slack, mailbox, receiver, client):
        self.world, self.slack, self.mailbox, self.receiver = world, slack, mailbox, receiver
        self.deliver = over_http(
            slack, lambda path, kind, body, headers: client.post(path, body, kind, headers=headers)
        )
        self.configure()
        people.change_person(SET_UP, world.admin.who, slack_id="UMIRA")
        self.mira = self.user("UMIRA")

    def configure(self, *tables, crm=(), **keys):
        self.close()
        channels = smtp_channel(self.mailbox), http_channel(self.receiver, *crm)
        self.world.configure("lease = 600", *channels, slack_table(self.slack, **keys), *tables)
        Heartbeat(Process.Role.WORKER).process.save()

    def close(self):
        if settings.SENDOFF.slack:
            settings.SENDOFF.slack.api.close()

    def user(self, id, team=None):
        return SlackUser(self.slack, self.deliver, id, team)

    def colleague(self, name, role="reviewer", **profile):
        caller = self.world.add_person(name, role, slack_id=f"U{name.upper()}", **profile)
        user = self.user(f"U{name.upper()}")
        user.caller = caller
        return user

    def sync(self):
        self.world.run_jobs(early=True)

    def later(self, seconds=0):
        """As if every wait were over, and each doubtful post so much older."""
        self.sync()
        RateLimit.objects.update(spent_until=0)
        Card.objects.filter(due_at__isnull=False).update(due_at=timezone.now())
        Card.objects.filter(tried_at__isnull=False).update(tried_at=timezone.now() - timedelta(seconds=seconds))
        self.sync()

    def propose(self, subject="Weekly report", about=(), **fields):
        """A pending mail, and its card."""
        operation = self.world.submit("mail", mail(subject, **fields), **dict(about))
        self.sync()
        return operation, self.slack.messages[-1]

    def state(self, operation):
        return self.world.get(operation).state
