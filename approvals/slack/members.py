"""Which account a Slack user is. Workspace and user id decide: a name or an address can be copied."""

from dataclasses import dataclass

from django.db.models import QuerySet

from approvals.models import Person
from approvals.slack import workspace


@dataclass(frozen=True)
class Member:
    team: str
    id: str

    @property
    def actor(self) -> str:
        return f"slack:{self.team}/{self.id}"

    @property
    def is_outsider(self) -> bool:
        """People of another organisation can press buttons in a shared channel."""
        return self.team != workspace.settings().team_id

    def account(self) -> Person | None:
        return None if self.is_outsider else _in_workspace().filter(slack_id=self.id).first()


def _in_workspace() -> QuerySet[Person]:
    return Person.objects.filter(slack_team__in=["", workspace.settings().team_id]).exclude(slack_id="")


def linked() -> list[Person]:
    return list(_in_workspace().filter(is_active=True))
