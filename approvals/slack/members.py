"""Which account a Slack user is. Workspace and user id decide: a name or an address can be copied."""

from collections.abc import Iterable
from dataclasses import dataclass

from adapters.slack.api import SlackError
from approvals.models import Person
from approvals.slack import workspace
from approvals.slack.models import SlackAccount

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

    def person(self) -> Person | None:
        if self.is_outsider:
            return None
        account = SlackAccount.objects.in_workspace(self.team).filter(member_id=self.id).first()
        return account.person if account else None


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


def linked() -> list[Person]:
    accounts = SlackAccount.objects.in_workspace(workspace.settings().team_id)
    return [account.person for account in accounts.filter(person__is_active=True)]


def mentions(people: Iterable[Person]) -> str:
    """In mrkdwn."""
    accounts = SlackAccount.objects.filter(person__in=set(people)).order_by("member_id")
    return " ".join(f"<@{account.member_id}>" for account in accounts[:MAX_MENTIONS])
