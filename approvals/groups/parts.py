"""An operation as a flat list of labelled parts, which is what a group's table compares."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from hashlib import sha256

from adapters import exact
from adapters.labels import Field
from adapters.preview import Attachment, Body, Preview
from approvals import previews
from approvals.facts.models import Reading
from approvals.policies.rules import policy_of
from content import masking, money
from content.alike import amounts
from content.alike.table import Kind, Part
from content.pictures import drawing
from ledger.models import Operation

MAX_TEXT_FILE = 20_000  # bytes; a longer file is known by its hash
_KINDS: dict[str, Kind] = {"text": "text", "html": "html", "markdown": "markdown"}
_AMOUNT = re.compile(r"(?:^|[._\[])(?:amount|total|price)(?:_\w+)?\]?$|[a-z](?:Amount|Total|Price)$")
_READS_AS_JSON = re.compile(r'true|false|null|-?[0-9][0-9.eE+-]*|\[\]|\{\}|".*"', re.DOTALL)


def of(operation: Operation, preview: Preview) -> list[Part]:
    """`preview` is masked. The first word of a key is its section: "sent", "about" or "facts"."""
    found = [*_recipients(preview), *_content(preview), *_circumstances(operation, preview)]
    return _with_unique_keys(found)


def of_facts(reading: Reading) -> list[Part]:
    lines = [(result.title, label, text) for result in reading.results for label, text in result.lines]
    found = [Part(f"facts {title} {label}", f"{title} › {label}", text, "fact") for title, label, text in lines]
    return _with_unique_keys(found)


def section_of(part: Part) -> str:
    return part.key.partition(" ")[0]


def is_picture(part: Part) -> bool:
    """Or a PDF: an attachment that Sendoff can draw."""
    return part.key.startswith("sent picture ")


def _with_unique_keys(parts: list[Part]) -> list[Part]:
    """A second To becomes "To 2", so one more recipient is one more part."""
    uses = Counter[str]()
    found = []
    for part in parts:
        uses[part.key] += 1
        if uses[part.key] > 1:
            found.append(part._replace(key=f"{part.key}\n{uses[part.key]}", label=f"{part.label} {uses[part.key]}"))
        else:
            found.append(part)
    return found


def _recipients(preview: Preview) -> Iterator[Part]:
    places = Counter[str]()
    for to in preview.recipients:
        places[to.role] += 1
        label = to.role if places[to.role] == 1 else f"{to.role} {places[to.role]}"
        yield Part(f"sent address {label}", label, to.address, "address")
        if to.name:
            yield Part(f"sent name {label}", f"{label}, name", to.name, "value")


def _content(preview: Preview) -> Iterator[Part]:
    for label, text in preview.facts:
        if label != "Summary" or not preview.fields:  # that only repeats the fields
            yield Part(f"sent fact {label}", label, text, "line")
    for body in preview.written:  # Sendoff makes the other bodies from these and the thread
        if body.fields:
            yield from (_field(field, body) for field in body.fields)
        else:
            yield Part(f"sent body {body.label}", body.label, body.text, _KINDS.get(body.format, "code"))
    for index, file in enumerate(preview.attachments):
        yield from _attachment(file, index)
    if preview.quotes_thread:
        yield Part("sent quote", "Earlier messages", "They are quoted below the text.", "value")
    section = "sent" if preview.quotes_thread else "about"
    for number, message in enumerate(preview.thread, 1):
        yield Part(f"{section} thread {number}", f"Earlier message {number}", str(message), "text")


def _field(field: Field, body: Body) -> Part:
    key = f"sent field {field.path} {field.label}"
    label = f"{body.label} › {field.label}" if body.label in ("Query", "Headers") else field.label
    if field.money:
        return Part(key, label, field.text, "value", amounts.of_money(field.money))
    text = field.text
    is_json = body.layout is not None and body.layout.encoding == "json"
    if is_json and not field.is_literal and _READS_AS_JSON.fullmatch(text):  # "5" is not 5
        text = exact.dumps(text).decode()
    if _AMOUNT.search(field.path) and money.NUMERAL.fullmatch(field.text):
        currency = next((each.text for each in body.fields if each.path.lower().endswith("currency")), "")
        return Part(key, label, text, "value", amounts.as_sent(Decimal(field.text), money.currency_code(currency)))
    return Part(key, label, text, "field")


def _attachment(file: Attachment, index: int) -> Iterator[Part]:
    label = f"Attachment {index + 1}"
    name = f"{file.name} ({file.content_type}{f', cid:{file.content_id}' if file.content_id else ''})"
    yield Part(f"sent filename {index}", label, name, "line")
    text = text_of(file)
    if text is None:
        digest = f"{len(file.content):,} bytes, {sha256(file.content).hexdigest()[:24]}"
        is_drawn = bool(drawing.kind_of(file.content))
        yield Part(f"sent {'picture' if is_drawn else 'file'} {index}", f"{label}, content", digest, "file")
    else:
        yield Part(f"sent filetext {index}", f"{label}, content", text, "code")
    if file.text:
        yield Part(f"sent filewords {index}", f"{label}, its words", file.text, "text")


def text_of(file: Attachment) -> str | None:
    if len(file.content) > MAX_TEXT_FILE or b"\0" in file.content or drawing.kind_of(file.content):
        return None
    try:
        return file.content.decode()
    except UnicodeDecodeError:
        return None


def _circumstances(operation: Operation, preview: Preview) -> Iterator[Part]:
    version = operation.current
    if version.send_at:
        yield Part("sent time", "Send at", version.send_at.isoformat(), "time")
    place = masking.mask_destination(exact.loads(version.destination))
    policy = policy_of(version)
    sources = exact.loads(version.sources or "[]")
    about = {
        "Destination": previews.spelled(place),
        "Fallback": previews.spelled(place.get("fallback", {})),
        "Rule": ", ".join(policy.rules),
        "Needs": " and ".join(map(str, policy.needs)),
        "Asked for by": masking.mask(operation.requested_by),
    }
    yield from (Part(f"about {label}", label, text, "value") for label, text in about.items() if text)
    written = {
        "Title": operation.title if previews.title_fits(operation) else "",
        "Reason": operation.reason,
        "Sources": ", ".join(source["name"] or "Unnamed" for source in sources),
    }
    yield from (Part(f"about {label}", label, masking.mask(text), "line") for label, text in written.items() if text)
