"""Why something happened to an operation: a code with its facts, which is worded only when it is shown."""

from typing import Any

from django.db import models

Reason = dict[str, Any]  # {"code": ..., **facts}


class Code(models.TextChoices):
    """A label is formatted with the reason's facts, and with words that suit the action."""

    TEXT = "text", "{text}"  # release 0.1.0 stored sentences
    PURGED = "purged", "The details have been purged."
    # Limits
    ATTEMPT_LIMIT = "attempt_limit", "The limit of {attempts} attempt{plural} was reached."
    DEADLINE_NEAR = "deadline_near", "Another attempt would pass the deadline of {seconds:g} seconds."
    DEADLINE_PASSED = "deadline_passed", "Its deadline passed before another attempt could start."
    EXPIRED = "expired", "Its time ran out."
    RUN_CALL_CAP = "run_call_cap", "The run has used its cap of {cap} calls."
    RUN_COST_CAP = "run_cost_cap", "The run has spent {spent} of its cap of {cap} {currency}."
    KEY_EXPIRED = "key_expired", "The remote may no longer recognise its key, so a repeat could be a duplicate."
    EARLIER_FAILED = (
        "earlier_failed",
        "It was to follow operation {id}, which its provider took and then reported as failed.",
    )
    EARLIER_ERROR = "earlier_error", "It was to follow operation {id}, which ran, with an error."
    EARLIER_NOT_SENT = (
        "earlier_not_sent",
        "It was to follow operation {id}, which is {state} and was not confirmed as sent.",
    )
    # Results
    REFUSED = "refused", ""  # the remote's own words say why
    REFUSED_AFTER_ALL = "refused_after_all", "It turned out not to have been {sent}."
    LEASE_ENDED = (
        "lease_ended",
        "The sender went silent or passed its time-out during the attempt, so nobody saw how it ended.",
    )
    ARRIVED_LATE = (
        "arrived_late",
        "Version {version} was {delivered} after all. {Sending} a later version as well may be a duplicate.",
    )
    RESTORED = "restored", "Sendoff was restored from a backup, and may have {sent} this after the backup was taken."
    ABSENT = "absent", "The remote has no record of it so far."
    NO_ANSWER = "no_answer", "The look-up gave no answer. {detail}"
    # People
    RULED_OUT = "ruled_out", "An admin checked and found that it was not {delivered}."
    CANCELLED_LATE = "cancelled_late", "It was cancelled after an attempt had started."
    REVOKED = "revoked", "{by} revoked the approval."
    REVOKED_LATE = "revoked_late", "{by} revoked the approval after an attempt had started."
    RESEND_ASKED = "resend_asked", "A resend was asked for and waits for approval."
    RESEND_DECLINED = "resend_declined", "{by} declined to resend it."
    EDIT_HELD = "edit_held", "The edit was saved without its approval, so that it can be checked first. {warnings}"
    EDITED_OVER_REQUEST = "edited_over_request", "Before this edit, {request}."
    # The gate
    UNREADABLE = (
        "unreadable",
        "Its approval could not be checked, so it was not {sent}. See the log, and run `sendoff verify`.",
    )
    ALTERED = "altered", "The stored payload no longer matches its digest, so it was not {sent}. Run `sendoff verify`."
    SEAL_BROKEN = "seal_broken", "Its record was changed outside Sendoff, so it was not {sent}. Run `sendoff verify`."
    NO_CHANNEL = "no_channel", "Its channel has been removed or no longer takes this payload."
    NEW_DESTINATION = "new_destination", "The channel's destination changed, so it needs a new review."
    NEW_POLICY = "new_policy", "The policy changed, so it needs a new review."
    FALLBACK_UNMET = (
        "fallback_unmet",
        "Its approvals no longer meet the policy of the fallback channel, so it needs a new review.",
    )
    MISSED_TIME = "missed_time", "It is too long after its time to {send} it without asking again. {detail}"
    VOTES_GONE = "votes_gone", "Someone who approved it may no longer do so, so it needs a new review."


def reason(code: Code, **facts: Any) -> Reason:
    """The fact `said`, if given, holds the remote's own words. They are shown first."""
    return {"code": code.value, **facts}


def describe(why: Reason | None, **words: str) -> str:
    if not why:
        return ""
    plural = "" if why.get("attempts") == 1 else "s"
    sentence = Code(why["code"]).label.format(**words, **why, plural=plural)
    return f"{why.get('said', '')} {sentence}".strip()
