"""Mail addresses, as people and programs write them."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from email_validator import EmailNotValidError, validate_email
from pydantic import AfterValidator, BeforeValidator

from adapters.base import MAX_RECIPIENTS
from content import intake

MAX_NAME = 150
MAX_WRITTEN = 1000

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
# An unclosed quote or bracket takes the rest of the text, which then fails as one address.
_PIECE = re.compile(rf'(?:{_QUOTED}|<[^<>]*+>|["<].*|[^,;"<]++)++', re.DOTALL)
_NAMED = re.compile(rf"(?P<name>{_QUOTED}|(?:{_QUOTED}|[^<>\"])*+) *<(?P<address>[^<>]*)>")
_NEEDS_QUOTES = re.compile(r'[][()<>@,;:\\".]')
_EXAMPLE = 'write hana@example.com or "Seo, Mira" <mira@example.com>'


@dataclass(frozen=True)
class Mailbox:
    name: str
    address: str  # its domain in lower-case Unicode
    wire: str  # its domain in ASCII

    def __str__(self) -> str:
        return f"{quoted_name(self.name)} <{self.address}>" if self.name else self.address


def quoted(name: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"'


def quoted_name(name: str) -> str:
    return quoted(name) if _NEEDS_QUOTES.search(name) else name


def _address(text: str) -> tuple[str, str]:
    text = text.strip().removeprefix("mailto:")
    domain = text.rpartition("@")[2]
    if text.count("@") != 1 or " " in text or "=?" in text:  # readers would decode the last into another address
        raise ValueError(f"is not one mail address; {_EXAMPLE}")
    if not re.search(r"[^.]\.[^.]*[^\d.][^.]*$|^localhost$", domain, re.IGNORECASE):
        raise ValueError("needs a whole domain after the @, such as example.com")
    try:
        # The suffix stops the library from refusing domains of private networks, such as .local and .test.
        found = validate_email(f"{text}.test", check_deliverability=False, test_environment=True)
    except EmailNotValidError as error:
        raise ValueError(f"is not a valid mail address: {error}") from None
    if len(found.local_part.encode()) > 64:
        raise ValueError("has more than 64 bytes before the @")
    return found.normalized.removesuffix(".test"), f"{found.local_part}@{found.ascii_domain}".removesuffix(".test")


@lru_cache(maxsize=4096)
def mailbox(text: str) -> Mailbox:
    """Read one address, with or without a display name. Raises ValueError."""
    if len(text) > MAX_WRITTEN:
        raise ValueError("is too long for a mail address")
    if intake.CONTROL.search(text):
        raise ValueError("must not contain a line break or a control character; give several addresses as a list")
    named = _NAMED.fullmatch(text.strip())
    if not named:
        if re.search('[<>"]', text):
            raise ValueError(f"has an unclosed or misplaced <, > or quote; {_EXAMPLE}")
        return Mailbox("", *_address(text))
    name = named["name"].strip()
    if re.fullmatch(_QUOTED, name):
        name = re.sub(r"\\(.)", r"\1", name[1:-1])
    elif "@" in name and name != named["address"].strip():
        raise ValueError("holds two addresses; separate them with a comma, or put the name in quotes")
    name = " ".join(name.split())
    if len(name) > MAX_NAME:
        raise ValueError(f"has a name longer than {MAX_NAME} characters")
    return Mailbox(name, *_address(named["address"]))


def written(item: Any) -> Any:
    """{"name": …, "email": …}, as many mail APIs spell an address."""
    if isinstance(item, dict) and item.keys() - {"name"} in ({"email"}, {"address"}):
        name, address = item.get("name") or "", item.get("email") or item.get("address")
        if isinstance(name, str) and isinstance(address, str) and not re.search("[<>]", address):
            return f"{quoted(name)} <{address}>"
    return item


def _separated(items: Any) -> Any:
    if not isinstance(items, list):
        return items
    pieces = []
    for item in map(written, items):
        if isinstance(item, str):
            if len(item) > MAX_WRITTEN * MAX_RECIPIENTS:
                raise ValueError(f"is too long for {MAX_RECIPIENTS} addresses, which is the limit")
            pieces += [piece for piece in _PIECE.findall(item) if piece.strip(" \t")]
        else:
            pieces.append(item)
        if len(pieces) > MAX_RECIPIENTS:
            raise ValueError(f"has more than {MAX_RECIPIENTS} addresses, which is the limit")
    return pieces


Address = Annotated[str, AfterValidator(lambda text: str(mailbox(text)))]
Addresses = Annotated[list[Address], BeforeValidator(_separated)]


def _one_or_none(text: str) -> str:
    return str(mailbox(text)) if text.strip() else ""


OptionalAddress = Annotated[str, BeforeValidator(written), AfterValidator(_one_or_none)]
