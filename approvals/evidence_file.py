"""One operation whole, as a JSON document for an auditor, and the check of such a document against the trail.

It is sealed with the secret key, so it can still be checked after the operation has moved on or been purged.
"""

import base64
import hmac
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import msgspec
from django.utils import timezone

from adapters import exact
from adapters.fields import count
from approvals import audit, explanations, previews
from approvals.config import config
from approvals.facts.models import Reading
from approvals.models import Decision
from approvals.policies.rules import policy_of
from content import masking
from content.masking import mask, mask_value
from content.numbers import Number
from ledger import seals
from ledger.audit import checkpoints, export, verification
from ledger.models import Attempt, Event, Operation, Version
from ledger.sql.database import snapshot

FORMAT = "sendoff-evidence-1"
HOW_TO_CHECK = (
    "`sendoff evidence --check FILE`, or the Audit page, shows that this document is as Sendoff issued it, "
    "that its events are in the trail, and that the trail of this operation is intact.",
    "`sendoff export --operation {id}` lists the same events, with the same hashes.",
    "A version's digest is the SHA-256 of its `digest_input` in UTF-8: "
    "`jq -j '.versions[0].digest_input' FILE | sha256sum`. That digest is in the event that made the version, and "
    "in each decision on it. A version has no `digest_input` if it is purged, or if a secret in it is masked.",
    "`sendoff verify{anchor}` checks the whole trail, and with an anchor also that it was not rolled back.",
)


def document(id: UUID) -> dict[str, Any]:
    """Secrets are masked in all of it. Raises `Operation.DoesNotExist`."""
    with snapshot():
        operation = Operation.objects.select_related("agent").get(id=id)
        events = export.entries(export.select(operation=id).order_by("seq"))
        made = {event["facts"]["decision"]: event for event in events if "said" in event["facts"]}
        decisions = Decision.objects.filter(operation=operation).select_related("person", "cover__absent")
        checkpoint = checkpoints.newest()
        anchor = checkpoint.anchor if checkpoint else None
        found = {
            "format": FORMAT,
            "issued_at": timezone.now(),
            "issued_by": config().public_url,
            "operation": _operation(operation),
            "versions": [_version(version) for version in operation.versions.order_by("number")],
            "readings": [_reading(each) for each in Reading.objects.filter(operation=operation).order_by("number")],
            "decisions": [_decision(decision, made) for decision in decisions.order_by("id")],
            "attempts": [_attempt(attempt) for attempt in operation.attempt_set.order_by("number")],
            "receipt": _receipt(operation),
            "events": events,
        }
    steps = [step.format(id=id, anchor=f" --anchor {anchor}" if anchor else "") for step in HOW_TO_CHECK]
    found["check"] = {"faults": _faults_in_trail(id), "anchor": anchor, "how": steps}
    return found | {"seal": _seal(exact.loads(exact.dumps(found).decode()))}


def as_text(document: dict[str, Any]) -> str:
    return exact.pretty(document) + "\n"


def _seal(content: dict[str, Any]) -> str:
    return seals.keyed_hash("evidence", exact.canonical(content))


def _faults_in_trail(id: UUID) -> list[str]:
    return [fault.detail for fault in verification.of_some([id], audit.further_faults)]


def _operation(operation: Operation) -> dict[str, Any]:
    return {
        "id": operation.id,
        "agent": operation.agent.name,
        "channel": operation.channel,
        "state": operation.state,
        "title": mask(operation.title),
        "summary": previews.title_of(operation) if operation.purged_at else operation.summary,
        "reason": mask(operation.reason),
        "warnings": mask_value(operation.warnings),
        "requested_by": mask(operation.requested_by),
        "key": operation.key and mask(operation.key),
        "run": operation.run and mask(operation.run),
        "after": operation.after_id,
        "repeat_of": operation.repeat_of_id,
        "version": operation.version,
        "approved_version": operation.approved_version,
        "digest": operation.digest,
        "trouble": mask(explanations.what_happened(operation)),
        "created_at": operation.created_at,
        "updated_at": operation.updated_at,
        "purged_at": operation.purged_at,
    }


def _version(version: Version) -> dict[str, Any]:
    stored = [exact.loads(text or "null") for text in (version.destination, version.precondition, version.payload)]
    shown = [masking.mask_destination(stored[0]), mask_value(stored[1]), _with_files_masked(mask_value(stored[2]))]
    policy = policy_of(version)
    return {
        "number": version.number,
        "author": mask(version.author),
        "created_at": version.created_at,
        "send_at": version.send_at,
        "destination": shown[0],
        "precondition": shown[1],
        "payload": shown[2],
        "sources": None if version.sources_of else mask_value(exact.loads(version.sources or "[]")),
        "sources_as_in_version": version.sources_of,
        "rule": {
            "names": list(policy.rules),
            "needs": [] if policy.denial else [mask(str(need)) for need in policy.needs],
            "escalates_to": [need.escalate_to for need in policy.needs if need.escalate_to],
            "limits": list(policy.limits.values()),
            "unreadable_fields": list(policy.unreadable),
            "denial": policy.denial,
        },
        "digest": version.digest,
        "digest_input": seals.digest_input(version) if version.payload and shown == stored else None,
    }


def _with_files_masked(value: Any) -> Any:
    """Base64 hides a secret from `mask_value`, but not from the reader."""
    if isinstance(value, list):
        return [_with_files_masked(item) for item in value]
    if not isinstance(value, dict):
        return value
    found = {name: _with_files_masked(item) for name, item in value.items()}
    with suppress(KeyError, TypeError, ValueError):
        text = base64.b64decode(value["content_base64"], validate=True).decode()
        if mask(text) != text:
            found["content_base64"] = base64.b64encode(mask(text).encode()).decode()
    return found


def _reading(reading: Reading) -> dict[str, Any]:
    results = [msgspec.structs.asdict(result) | {"lines": dict(result.lines)} for result in reading.results]
    return {"number": reading.number, "version": reading.version, "results": results}


def _decision(decision: Decision, events: dict[str, dict[str, Any]]) -> dict[str, Any]:
    event = events.get(decision.facts()["decision"], {})  # none if it was forged, which `check.faults` says
    return {
        "person": decision.person.email,
        "on_behalf_of": decision.cover.absent.email if decision.cover else None,
        "decision": decision.kind,
        "version": decision.version,
        "digest": decision.digest,
        "review_round": decision.review_round,
        "at": decision.created_at,
        "via": decision.via,
        "comment": mask(decision.comment),
        "answer": mask_value(exact.loads(decision.answer or "null")),
        "reading_shown": event.get("facts", {}).get("reading"),
        "event": event.get("seq"),
    }


def _attempt(attempt: Attempt) -> dict[str, Any]:
    return {
        "number": attempt.number,
        "version": attempt.version,
        "channel": attempt.route,
        "request_id": attempt.request_id,
        "started_at": attempt.started_at,
        "ended_at": attempt.ended_at,
        "verdict": attempt.verdict or None,
        "stage": attempt.stage,
        "detail": mask(attempt.detail),
        "remote_id": mask(attempt.remote_id),
        "reply": mask(attempt.reply),
    }


def _receipt(operation: Operation) -> dict[str, Any] | None:
    if not operation.receipt:
        return None
    own = {name: value for name, value in operation.receipt.items() if name == "request_id"}
    return mask_value(operation.receipt) | own


# Checking


@dataclass(frozen=True)
class Check:
    faults: list[str]
    confirmation: str = ""  # if there are none


def check(text: bytes) -> Check:
    """Whether a document is as it was issued, and the trail still bears it out."""
    try:
        content = json.loads(text, parse_float=Number, object_pairs_hook=_without_repeats)
        seal = content.pop("seal")
        is_genuine = hmac.compare_digest(seal, _seal(content))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, ArithmeticError):
        return Check(["This is not an evidence document: it must be whole, valid JSON with a seal."])
    if not is_genuine:
        return Check(["The document was altered, or another installation issued it: its seal does not match."])
    id = UUID(content["operation"]["id"])
    if not Operation.objects.filter(id=id).exists():
        return Check([f"The document is genuine, but the trail no longer has operation {id}."])
    hashes = dict(Event.objects.filter(operation=id).values_list("seq", "hash"))
    listed = content["events"]
    faults = [f"When it was issued: {fault}." for fault in content["check"]["faults"]]
    for event in listed:
        if hashes.get(event["seq"]) != event["hash"]:
            faults.append(f"Event {event['seq']} ({event['kind']}) is no longer in the trail as the document has it.")
    faults += [f"In the trail: {fault}." for fault in _faults_in_trail(id)]
    if content["check"]["anchor"]:
        faults += [f"The {fault}." for fault in verification.of_anchor(content["check"]["anchor"])]
    if faults:
        return Check(faults)
    said = f"The evidence of operation {id} is genuine. The trail has its {count(len(listed), 'event')}, and is intact."
    if len(hashes) > len(listed):
        said += f" It has {len(hashes) - len(listed):,} more since, so the document is not the latest state."
    return Check([], said)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Or a person could read one value while the seal covers another."""
    found = dict(pairs)
    if len(found) != len(pairs):
        raise ValueError("a key is given twice")
    return found
