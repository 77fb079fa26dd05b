"""People link their own Slack user by signing in once.

A link names the Slack user who asked for it, so opening one proves nothing: a colleague may have sent theirs.
The person must also hold that Slack user. Either Slack has the account's address for it, or they carry a code from
the page back into Slack.
"""

import base64
import time
from contextlib import suppress
from urllib.parse import urlencode

from django.core import signing
from django.utils.crypto import constant_time_compare

from adapters.slack.api import SlackError
from approvals.config import absolute
from approvals.models import Person
from approvals.slack import blocks, workspace
from approvals.slack.blocks import Block
from approvals.slack.interactions import Say, Verb
from approvals.slack.members import Member
from approvals.slack.models import SlackAccount
from ledger.seals import keyed_hash

CODE = "code"
LINK_LIFETIME = 3600
CODE_PERIOD = 600  # a code holds in its own period and the next
_SALT = "sendoff.slack.link"


def how_to_link(member: Member, person: Person | None) -> Say:
    """What to tell someone who may not act."""
    if member.is_outsider:
        return Say("Only members of this workspace can act on Sendoff's cards. Ask someone in it, or use the browser.")
    if person:
        return Say("Your Sendoff account has been deactivated. An admin can activate it again.")
    token = signing.dumps([member.team, member.id], salt=_SALT)
    sign_in = blocks.link("Sign in to link", absolute(f"/slack/link/?{urlencode({'token': token})}"))
    return Say(
        "Your Slack user is not linked to a Sendoff account, so it cannot decide anything. Sign in once to link it, "
        f"or ask an admin to enter your member id, {member.id}.",
        [sign_in, blocks.button("Enter code", Verb.LINK)],
    )


def member_in(token: str) -> Member | None:
    with suppress(signing.BadSignature):
        member = Member(*signing.loads(token, salt=_SALT, max_age=LINK_LIFETIME))
        if not member.is_outsider:
            return member
    return None


def has_address_of(member: Member, person: Person) -> bool:
    with suppress(SlackError):
        user = workspace.settings().api.call("users.info", workspace.deadline(3), user=member.id)["user"]
        email = str(user.get("profile", {}).get("email", "")).lower()
        return email == person.email and user.get("is_email_confirmed", True)
    return False


def code_for(member: Member, person: Person, periods_ago: int = 0) -> str:
    """Good for this pair alone, until the account's link or password changes."""
    period = int(time.time() // CODE_PERIOD) - periods_ago
    linked_to = SlackAccount.objects.member_id_of(person)
    digest = keyed_hash("slack link", f"{member.actor} {person.pk} {linked_to} {person.password} {period}")
    letters = base64.b32encode(bytes.fromhex(digest)).decode()
    return f"{letters[:5]}-{letters[5:10]}"


def holder_of(code: str, member: Member) -> Person | None:
    # Base32 has no 0, 1 or 8, so those are misread letters.
    typed = "".join(filter(str.isalnum, code.upper())).translate(str.maketrans("018", "OIB"))
    for person in Person.objects.filter(is_active=True):
        if any(constant_time_compare(typed, code_for(member, person, ago).replace("-", "")) for ago in (0, 1)):
            return person
    return None


def code_form() -> Block:
    hint = "Sendoff shows it after you sign in. Never enter a code that someone else gave you."
    box = blocks.field(CODE, "Code", blocks.text_box(multiline=False), optional=False, hint=hint)
    return blocks.modal("Link your account", [box], submit="Link", verb=Verb.LINK)
