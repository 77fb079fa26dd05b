"""A digest in words: short however much waits, with nothing of an agent's in the subject or in the log."""

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import Any

from adapters.fields import count
from approvals import cautions, holds, links, titles
from approvals.explanations import what_happened, why_blocked
from approvals.notices.digests import Digest
from approvals.notices.pending import Lot, Topic
from content import characters, masking
from ledger.models import Operation
from ledger.states import State

LISTED = 8  # operations in each part of a mail

_TROUBLE = {State.UNKNOWN: "May or may not have been delivered.", State.FAILED: "Not sent."}


def for_mail(digest: Digest) -> dict[str, Any]:
    """The context of notices/digest.txt."""
    lots = {topic: [lot for lot in digest.worth_telling if lot.topic == topic] for topic in Topic}
    parts = {str(topic): _part(digest, found) for topic, found in lots.items() if found}
    to_review, to_settle = _size(lots[Topic.REVIEW] + lots[Topic.ESCALATED]), _size(lots[Topic.HANDOVER])
    headlines = [
        to_settle and f"{count(to_settle, 'operation')} to settle",
        lots[Topic.BREAKER] and f"{count(len(lots[Topic.BREAKER]), 'breaker')} opened",
        lots[Topic.QUOTA] and f"{count(len(lots[Topic.QUOTA]), 'quota')} used up",
        *dict.fromkeys(f"{lot.source} refuses cards" for lot in lots[Topic.SURFACE]),
        lots[Topic.STALLED] and "a workflow needs you",
        lots[Topic.POLICY] and "a policy cannot be met",
        to_review and f"{count(to_review, 'operation')} to review",
    ]
    return parts | {"headlines": list(filter(None, headlines)), "is_reminder": not digest.news}


def _size(lots: list[Lot]) -> int:
    return sum(len(lot.matters) for lot in lots)


def _part(digest: Digest, lots: list[Lot]) -> dict[str, Any]:
    """News first, then what has waited longest."""
    ranked = [
        (mark in digest.told, matter.since, matter.operation)
        for lot in lots
        for mark, matter in lot.matters.items()
        if matter.operation
    ]
    first = heapq.nsmallest(LISTED, ranked)
    found = Operation.objects.select_related("agent").in_bulk([id for _, _, id in first])
    return {
        "sentences": list(dict.fromkeys(_sentence(lot) for lot in lots)),
        "sources": sorted({lot.source for lot in lots}),
        "entries": [_entry(found[id]) | {"is_new": not told} for told, _, id in first],
        "more": len(ranked) - len(first),
    }


def _sentence(lot: Lot) -> str:
    if lot.topic == Topic.HANDOVER:
        return _tally(lot)
    if lot.quote:
        return f"{lot.words} The last call: {_line(lot.quote, 400)}"
    return lot.words


def _entry(operation: Operation) -> dict[str, Any]:
    title, summary = _line(titles.title_of(operation), 120), _line(operation.summary, 120)
    return {
        "title": title,
        "summary": summary if summary != title else "",
        "warning": cautions.POSSIBLY_SENT if operation.possibly_sent else "",
        "recipients": _line(operation.recipients, 100),
        "trouble": _trouble(operation) if operation.needs_attention_since else "",
        "operation": operation,
        "url": links.operation_url(operation),
    }


def _trouble(operation: Operation) -> str:
    sentences = [_TROUBLE.get(State(operation.state)), _line(what_happened(operation), 300)]
    if operation.failed_after_sending:
        sentences[0] = "Not delivered: the provider took it, and later reported a failure."
    elif operation.state == State.FAILED and operation.possibly_sent:
        sentences[0] = "It failed."
    if why_blocked(operation) != what_happened(operation) and operation.id in holds.reasons_to_hold([operation]):
        sentences.append(_line(why_blocked(operation), 300))
    if operation.resend_asked:
        sentences.append("An admin asks to resend it.")
    return " ".join(filter(None, sentences))


def _line(text: str, limit: int) -> str:
    """Others' text, on one line and with no link that a reader could take for Sendoff's."""
    line = characters.mark(" ".join(masking.mask(text).split())).replace("://", "[://]")
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def _tally(lot: Lot) -> str:
    states = Counter(m.state if m.state in _TROUBLE else "with trouble reported later" for m in lot.matters.values())
    return f"Channel {lot.words}: {', '.join(f'{number:,} {state}' for state, number in states.most_common())}."


def for_log(digest: Digest) -> Iterator[str]:
    for lot in digest.worth_telling:
        if lot.topic != Topic.HANDOVER:
            yield _sentence(lot)
            continue
        latest = Operation.objects.get(id=max(lot.matters.values()).operation)
        yield f"A person must settle these. {_tally(lot)} The latest: {_trouble(latest)} {links.operation_url(latest)}"
