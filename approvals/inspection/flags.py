"""The things that people miss in an operation. Each flag is a masked sentence in plain text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from django.utils import timezone

from adapters.fields import count
from adapters.preview import Preview, Recipient
from approvals import explanations, previews, waits
from approvals.bounces import addresses as bounced_addresses
from approvals.config import config
from approvals.inspection import related, running_totals, wording
from approvals.models import Decision, Person
from approvals.permissions import Caller
from approvals.search import contacts
from content import characters, domains, masking
from content.html import markup
from ledger.models import Operation
from ledger.states import State

_WORD = re.compile(rf"{masking.MASK.pattern}|\d+(?:[.,]\d+)*|[^\W\d_]+")
_NOT_PROSE = re.compile(r"https?://\S+|^\s{0,8}\d{1,3}[.)]\s", re.MULTILINE)
_IN_DOUBT = "may already have been {delivered}"
_OUTCOMES: dict[str, str] = {
    State.UNKNOWN: _IN_DOUBT,
    State.ABANDONED: _IN_DOUBT,
    State.PENDING: "is also waiting for review",
    State.CHANGES_REQUESTED: "was sent back for changes",
    State.SENDING: "is being {sent}",
    State.FAILED: "failed, and may be resent",
}


@dataclass(frozen=True)
class Party(Recipient):
    outside: bool = False
    first_time: bool = False
    suspicion: str = ""  # a sentence, if the address seems to pass for another
    bounce: str = ""  # a sentence, if this mail or the last one to it bounced
    not_in_thread: bool = False


def own_domains(preview: Preview) -> list[str]:
    """The sender's, and those that the policies treat as inside."""
    configured = (domain for rule in config().policies for domain in rule.outside_domains or ())
    return [*(sender.domain for sender in preview.senders), *configured]


def _is_outside(domain: str, own: list[str]) -> bool:
    # Mail from news.example.com to example.com stays inside.
    return bool(domain and own) and not any(domains.is_within(domain, d) or domains.is_within(d, domain) for d in own)


def outside_replies(preview: Preview) -> list[str]:
    return [to.address for to in preview.reply_addresses if _is_outside(to.domain, own_domains(preview))]


def suspicion(domain: str, known: list[str]) -> str:
    real = domains.imitated(domain, known)
    if real:
        return f"{domain} looks like {real}, but is another domain."
    if domains.mixes_alphabets(domain):
        return f"{domain} mixes letters of different alphabets."
    return ""


def _false_name(recipient: Recipient) -> str:
    named = re.search(r"[\w.+-]+@[\w.-]+\w", recipient.name)
    if named and named[0].lower() != recipient.address.lower():
        return f"A recipient is named {named[0]}, but the address is {recipient.address}."
    return ""


def _bounce_of(address: str, operation: Operation, warnings: Mapping[str, str]) -> str:
    if not operation.final:
        return warnings.get(address, "")
    if any(each["address"] == address for each in (operation.receipt or {}).get("bounced", ())):
        return f"It bounced for {address}."
    return ""


def parties_of(previews: Mapping[Operation, Preview]) -> dict[Operation, list[Party]]:
    found: dict[Operation, list[Party]] = defaultdict(list)
    everyone = [to for preview in previews.values() for to in preview.recipients]
    if not everyone:
        return found
    addresses = {to.address.lower() for to in everyone}
    colleagues = set(Person.objects.filter(email__in=addresses, is_active=True).values_list("email", flat=True))
    history = contacts.History(everyone)
    bounces = bounced_addresses.warnings_for(to.address for to in everyone)
    for operation, preview in previews.items():
        own = own_domains(preview)
        may_have_left = operation.restored_at or operation.in_doubt
        named = {to.domain for to in preview.recipients if to.domain}
        suspicions = {domain: suspicion(domain, own + history.resembled_by(domain, operation)) for domain in named}
        in_thread = {address.lower() for message in preview.thread for address in message.addresses}
        for to in preview.recipients:
            is_colleague = to.address.lower() in colleagues
            outside = not is_colleague and _is_outside(to.domain, own)
            first_time = not (is_colleague or may_have_left) and history.is_stranger(to.address, operation)
            suspect = _false_name(to) or suspicions.get(to.domain, "")
            bounce = _bounce_of(to.address, operation, bounces)
            is_new = bool(preview.thread) and to.address.lower() not in in_thread
            found[operation].append(Party(to.role, to.address, to.name, outside, first_time, suspect, bounce, is_new))
    return found


@dataclass(frozen=True)
class Flag:
    level: Literal["danger", "warning", "note"]
    code: str
    text: str
    other: Operation | None = None  # the operation that it refers to


def about_content(preview: Preview) -> Iterator[Flag]:
    """Those that need no database."""
    texts = previews.texts_of(preview)
    bodies = {body.format: body.text for body in preview.bodies}
    unseen = characters.unseen("\n".join(texts))
    if "html" in bodies:
        reading = markup.read(bodies["html"])
        yield from _about_markup(reading, own_domains(preview))
        if "text" in bodies and not preview.has_one_source:
            yield from _about_both_parts(bodies["text"], reading)
        unseen |= characters.unseen(reading.text)  # entities can spell them
        unseen -= Counter(reading.padding)
        texts.append(reading.masked_text)
    yield from _about_characters(unseen)
    for code, sentence, passages in wording.slips_in(preview):
        yield Flag("warning", code, sentence.format(listed(passages, 3)))
    if any(masking.MASK.search(text) for text in texts):
        yield Flag("warning", "secret", "It holds what looks like a secret. That is masked here, but sent as it is.")


def listed(items: Sequence[str], limit: int = 4) -> str:
    """Masked again, since entities or tags can spell a secret."""
    shown = ", ".join(item if len(item) <= 120 else f"{item[:120]}…" for item in map(masking.mask, items[:limit]))
    if len(items) > limit:
        return f"{shown} and {len(items) - limit:,} more"
    return shown


def _about_characters(found: Counter[str]) -> Iterator[Flag]:
    turning = [characters.name(c) for c in found if characters.is_directional(c)]
    if turning:
        yield Flag("danger", "direction", f"Text may read in another order than it is stored: {listed(turning)}.")
    blank = {c: times for c, times in found.items() if not characters.is_directional(c)}
    if blank:
        names = listed([characters.name(c) for c in blank], 2)
        yield Flag("warning", "invisible", f"{count(sum(blank.values()), 'invisible character')}: {names}.")


def _about_markup(reading: markup.Reading, own: list[str]) -> Iterator[Flag]:
    for link in [link for link in reading.links if link.misleading][:3]:
        target = link.host or link.target
        yield Flag("danger", "link", f"A link reads {listed([link.text])} but leads to {listed([target])}.")
    hosts = list(dict.fromkeys(link.host for link in reading.links))[:500]
    for sentence in list(filter(None, (suspicion(host, own) for host in hosts)))[:3]:
        yield Flag("danger", "link", f"In a link, {sentence}")
    if reading.hidden_words:
        yield Flag("warning", "hidden", f"The HTML has text that may not show: “{listed(reading.hidden_words, 1)}”")
    if reading.unchecked:
        yield Flag("warning", "unchecked", "The HTML's styles are too intricate to check. Read all its words.")
    if reading.styled:
        yield Flag("warning", "styled", f"The HTML's styles add text or reverse it: {listed(reading.styled, 2)}")
    tags = [f"<{tag}>" for tag in sorted(reading.undrawn)]
    if tags:
        yield Flag("warning", "undrawn", f"The HTML holds {listed(tags)}, which only its source shows.")
    remote = list(dict.fromkeys(markup.Link("", url).host or url for url in reading.remote))
    if remote:
        yield Flag("note", "remote", f"Opening the mail loads content from {listed(remote)}, which is not shown here.")


def _about_both_parts(text: str, reading: markup.Reading) -> Iterator[Flag]:
    both = (text, reading.masked_text)
    # Only the HTML has a preview text, so its words are no difference. Its figures are.
    previewed = {word for word in _WORD.findall(reading.preview_text.lower()) if not word[0].isdigit()}
    plain, rich = (dict.fromkeys(_WORD.findall(_NOT_PROSE.sub(" ", part).lower())) for part in both)
    only = {
        "text": [w for w in plain if w not in rich],
        "HTML": [w for w in rich if w not in plain and w not in previewed],
    }
    figures_first = {part: sorted(words, key=lambda w: not w[0].isdigit()) for part, words in only.items() if words}
    if figures_first:
        figures = any(words[0][0].isdigit() for words in figures_first.values())
        much = 5 * sum(map(len, only.values())) > len(plain) + len(rich)
        details = " ".join(f"Only in the {part}: {listed(words, 6)}." for part, words in figures_first.items())
        yield Flag("warning" if figures or much else "note", "parts", f"The text and HTML parts differ. {details}")


def flags_for(operation: Operation, preview: Preview | None = None, reader: Caller | None = None) -> list[Flag]:
    """Pass the masked `preview` if you have it already."""
    preview = preview or previews.masked(operation)
    shown = {operation: preview} if preview else {}
    return flags_for_each([operation], shown, parties_of(shown), reader)[operation]


def flags_for_each(
    operations: Sequence[Operation],
    shown: Mapping[Operation, Preview],
    parties: Mapping[Operation, list[Party]],
    reader: Caller | None,
    known: Mapping[Operation, list[Flag]] | None = None,
) -> dict[Operation, list[Flag]]:
    """The gravest first. `shown` has the masked preview of each that is not purged.

    Other operations are mentioned only if `reader` may see them; with no reader, only if all its reviewers may.
    `known` has what `about_version` says of each, if that was worked out beforehand.
    """
    warnings = explanations.warnings_for(operations)
    others = related.find([operation for operation in operations if operation in shown], reader)
    totals = running_totals.reached(operations, reader)
    found = {}
    for operation in operations:
        flags = list(_about_warnings(operation, warnings[operation.id]))
        if operation in shown:
            flags += _about_totals(totals[operation])
            flags += _about_others(others[operation])
            flags += _about_recipients(parties[operation], shown[operation])
            flags += known[operation] if known else about_version(operation, shown[operation])
        found[operation] = [replace(flag, text=characters.mark(flag.text)) for flag in sorted(flags, key=by_gravity)]
    return found


def about_version(operation: Operation, preview: Preview) -> list[Flag]:
    """Those that cannot change while this version stands."""
    return [*_about_unanswered_request(operation), *about_content(preview)]


def by_gravity(flag: Flag) -> int:
    return ("danger", "warning", "note").index(flag.level)


def _about_warnings(operation: Operation, warnings: list[str]) -> Iterator[Flag]:
    grave = [explanations.POSSIBLY_SENT, *explanations.late_arrivals(operation)]
    for text in warnings:
        if text in grave:
            yield Flag("danger", "duplicate", text)
        else:
            yield Flag("warning", "warning", masking.mask(text))


def _about_unanswered_request(operation: Operation) -> Iterator[Flag]:
    """An edit or a new policy brings it back for review, although the agent never answered a request for changes."""
    if operation.current.by_agent:
        return
    by_agent = operation.versions.filter(by_agent=True).order_by("-number").values("number")[:1]
    asked = Decision.objects.filter(
        operation=operation, kind=Decision.Kind.REQUEST_CHANGES, version__gte=by_agent, version__lt=operation.version
    )
    for decision in asked.select_related("person").order_by("-id")[:3]:
        text = f"{decision.person.email} asked for changes to version {decision.version}"
        ending = f": “{masking.mask(decision.comment)}”" if decision.comment else "."
        yield Flag("warning", "changes_requested", text + ending)


def _about_totals(reached: list[running_totals.Reached]) -> Iterator[Flag]:
    for each in reached:
        yield Flag("warning", "total", each.text)
        for other in each.others:
            summary = masking.one_line(other.summary, 120)
            yield Flag("note", "counted", f"Counted with it: {summary} ({other.state}).", other)


def _about_others(others: list[tuple[Operation, bool]]) -> Iterator[Flag]:
    for other, identical in others:
        outcome = _OUTCOMES.get(other.state, f"was {other.state}")
        if explanations.bounced_in_part(other):
            outcome = "was sent, and bounced for only some of its recipients"
        elif other.ran_with_error:
            outcome = "ran, with an error"
        elif other.failed_after_sending:
            outcome = "failed after the provider had taken it"
        elif other.possibly_sent:
            outcome = _IN_DOUBT
        outcome = outcome.format_map(explanations.words_for(other))
        age = waits.duration((timezone.now() - other.created_at).total_seconds())
        if identical:
            flag = Flag("warning", "identical", f"An identical operation, proposed {age} ago, {outcome}.", other)
        else:
            flag = Flag("note", "similar", f"A similar operation, proposed {age} ago, {outcome}.", other)
        if other.state in related.GRAVE:
            flag = replace(flag, level="danger")
        yield flag


def _about_recipients(parties: Sequence[Party], preview: Preview) -> Iterator[Flag]:
    for sentence in dict.fromkeys(party.suspicion for party in parties if party.suspicion):
        yield Flag("danger", "lookalike", sentence)
    for sentence in dict.fromkeys(party.bounce for party in parties if party.bounce):
        yield Flag("warning", "bounced", sentence)
    hidden = [party.address for party in parties if party.is_hidden]
    if hidden:
        yield Flag("warning", "bcc", f"Bcc, unseen by the other recipients: {listed(hidden)}.")
    added = list(dict.fromkeys(party.address for party in parties if party.not_in_thread))
    if added:
        yield Flag("warning", "not_in_thread", f"Not in the thread that this answers: {listed(added)}.")
    elsewhere = outside_replies(preview)
    if elsewhere:
        yield Flag("warning", "reply_to", f"Replies go to an outside address: {listed(elsewhere)}.")
    outside = list(dict.fromkeys(party.address for party in parties if party.outside))
    if outside:
        yield Flag("note", "outside", f"{count(len(outside), 'outside recipient')}: {listed(outside)}.")
    new = list(dict.fromkeys(party.address for party in parties if party.first_time))
    if new:
        yield Flag("note", "first_time", f"Nothing has been sent before to {listed(new)}.")
