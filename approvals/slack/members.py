"""Which account a Slack user is. Workspace and user id decide: a name or an address can be copied."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import QuerySet

from adapters.slack.api import SlackError
from approvals.models import Person
from approvals.slack import workspace

MAX_MENTIONS = 20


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


def identify(member: Member) -> Member:
    """The same person, as a member of the configured workspace if they belong to its organisation.

    On Enterprise Grid a click names one fixed workspace of the person's, or the organisation, wherever they clicked.
    Only Slack's directory tells them from an outsider. Raises `SlackError` if it cannot be asked.
    """
    if not member.is_outsider:
        return member
    slack, deadline = workspace.settings(), workspace.deadline()
    try:
        user = slack.api.call("users.info", deadline, user=member.id).get("user") or {}
    except SlackError as error:
        if error.code in ("user_not_found", "user_not_visible"):
            return member
        raise
    on_grid = user.get("enterprise_user")
    if not on_grid or user.get("is_stranger"):
        return member
    organisation = on_grid.get("enterprise_id")
    in_workspace = slack.team_id in on_grid.get("teams", [])
    if in_workspace or (organisation and organisation == slack.api.identity(deadline).enterprise_id):
        return Member(slack.team_id, member.id)
    return member


def _in_workspace() -> QuerySet[Person]:
    return Person.objects.filter(slack_team__in=["", workspace.settings().team_id]).exclude(slack_id="")


def linked() -> list[Person]:
    return list(_in_workspace().filter(is_active=True))


def mentions(people: Iterable[Person]) -> str:
    """In mrkdwn."""
    ids = sorted({person.slack_id for person in people})
    return " ".join(f"<@{id}>" for id in ids[:MAX_MENTIONS])
