"""What the rest of Sendoff knows of Slack."""

import re

from django import forms
from django.utils.html import format_html

from approvals.actions import Refusal, answers
from approvals.models import Person
from approvals.slack import refusals, workspace
from approvals.slack.models import SlackAccount
from approvals.surfaces import Failure, Surface
from content import intake


class MemberIdField(forms.RegexField):
    def to_python(self, value: str | None) -> str:
        return (value or "").strip().upper()


class Slack(Surface):
    label = "Slack"
    handle_key = "slack_id"
    handle_help = "their member id, such as U012AB3CD"
    option_labels = {"slack_channel": "Slack channel"}

    def handle_of(self, person: Person) -> str:
        return SlackAccount.objects.member_id_of(person)

    def set_handle(self, person: Person, handle: str) -> None:
        if not re.fullmatch("[A-Z0-9]{0,32}", handle):
            raise answers.invalid([intake.fault((self.handle_key,), "must be a member id such as U012AB3CD")])
        SlackAccount.objects.filter(person=person).delete()
        if not handle:
            return
        team_id = workspace.settings().team_id if workspace.is_configured() else ""
        taken = SlackAccount.objects.in_workspace(team_id).filter(member_id=handle).first()
        if taken:
            raise Refusal(409, "exists", f"The Slack user {handle} is already linked to {taken.person}.")
        SlackAccount.objects.create(person=person, team_id=team_id, member_id=handle)

    def handle_field(self) -> forms.Field:
        invalid = "This looks like U012AB3CD. In Slack, open their profile and copy the member ID."
        return MemberIdField(
            r"^[UW][A-Z0-9]{1,31}$",
            label="Slack member ID",
            required=False,
            help_text="Lets them decide in Slack.",
            error_messages={"invalid": invalid},
        )

    def describe_link(self, person: Person) -> str:
        if not workspace.is_configured():
            return "This Sendoff is not connected to Slack."
        member_id = self.handle_of(person)
        if member_id:
            return format_html("Clicks by the member <code>{}</code> count as yours.", member_id)
        return "To link your Slack user, open the Sendoff app in Slack, or press a button on any of its cards."

    def failures(self) -> list[Failure]:
        return refusals.recent()
