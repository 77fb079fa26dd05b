"""Chat services in which people decide, such as Slack.

To add one, write a Django app with a subclass of `Surface`, and name that class in the setting `SURFACES`.
`sendoff.config` adds the app's table to sendoff.toml, and its options to `[[policies]]`.
"""

from abc import ABC, abstractmethod
from datetime import datetime
from functools import cache
from typing import NamedTuple

from django import forms
from django.conf import settings
from django.utils.module_loading import import_string

from approvals.models import Person


class Failure(NamedTuple):
    """Something that a surface could not show to its people."""

    key: str  # the same for as long as the cause is
    text: str
    since: datetime


class Surface(ABC):
    label: str  # "Slack"
    handle_key: str  # what forms, `sendoff user` and the audit trail call a person's handle: "slack_id"
    handle_help: str  # for `sendoff user --help`
    option_labels: dict[str, str]  # for the keys that it adds to a policy

    @abstractmethod
    def handle_of(self, person: Person) -> str:
        """Their user id in the service, or an empty string."""

    @abstractmethod
    def set_handle(self, person: Person, handle: str) -> None:
        """For `approvals.actions.people` to call. An empty handle unlinks. May raise `Refusal`."""

    @abstractmethod
    def handle_field(self) -> forms.Field:
        """For the admins' People page."""

    @abstractmethod
    def describe_link(self, person: Person) -> str:
        """For their profile: what their link means, or how to make one."""

    @abstractmethod
    def failures(self) -> list[Failure]:
        """The recent ones. Admins are told of them by mail."""


@cache
def all_surfaces() -> list[Surface]:
    """Also those that sendoff.toml does not set up yet, so that people can be linked beforehand."""
    return [import_string(path)() for path in settings.SURFACES]


def handles_of(person: Person) -> dict[str, str]:
    return {surface.handle_key: surface.handle_of(person) for surface in all_surfaces()}
