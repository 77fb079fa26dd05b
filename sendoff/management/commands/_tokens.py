"""What `sendoff agent` and `sendoff user` share."""

from argparse import ArgumentParser
from collections.abc import Iterable

from django.core.management.base import CommandError

from approvals.actions import Refusal, access
from approvals.commands import OPERATOR
from approvals.models import Person, PersonalToken
from ledger.models import Agent, AgentToken


def add_channel_option(parser: ArgumentParser) -> None:
    parser.add_argument("--channel", action="append", default=[], help="limit it to this channel; may be repeated")


def add_issue_options(parser: ArgumentParser) -> None:
    add_channel_option(parser)
    parser.add_argument("--widen", action="store_true", help="allow more channels than before: those named, or all")


def issue(holder: Agent | Person, channels: list[str], widen: bool) -> str:
    try:
        return show(access.issue_token(OPERATOR, holder, channels, widen=widen))
    except Refusal as refusal:
        if refusal.code == "wider":
            raise CommandError(f"{refusal.message} To allow more, name the channels and add --widen.") from None
        raise


def show(secret: str) -> str:
    return f"This token is shown only once. {access.describe_channels(secret)}\n{secret}"


def add_revoke_option(parser: ArgumentParser) -> None:
    parser.add_argument("--token", metavar="END", help="only the one that ends in these four characters; default: all")


def revoke(tokens: Iterable[AgentToken | PersonalToken], end: str | None) -> str:
    chosen = [token for token in tokens if token.revoked_at is None and (end is None or token.hint == end[-4:])]
    if not chosen:
        raise CommandError("There is no such token, or it is already revoked.")
    for token in chosen:
        access.revoke_token(OPERATOR, token)
    return f"Revoked {', '.join(map(str, chosen))}."
