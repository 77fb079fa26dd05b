"""What `sendoff agent` and `sendoff user` share."""

from argparse import ArgumentParser
from collections.abc import Iterable

from django.core.management.base import CommandError

from approvals.actions import access
from approvals.commands import OPERATOR
from approvals.models import PersonalToken
from ledger.models import AgentToken

SHOWN_ONCE = "This token is shown only once:"


def add_channel_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--channel", action="append", default=[], help="limit the token to this channel; may be repeated"
    )


def add_revoke_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--token", metavar="END", help="only the token that ends in these four characters; default: all"
    )


def revoke(tokens: Iterable[AgentToken | PersonalToken], end: str | None) -> str:
    chosen = [token for token in tokens if token.revoked_at is None and (end is None or token.hint == end[-4:])]
    if not chosen:
        raise CommandError("There is no such token, or it is already revoked.")
    for token in chosen:
        access.revoke_token(OPERATOR, token)
    return f"Revoked {', '.join(map(str, chosen))}."
