"""What kind of refusal an SMTP reply is. Providers use the codes loosely, so their words count too."""

import re

from adapters.outcome import Verdict

Reply = tuple[int, bytes]

_STATUS = re.compile(r"#?([245]\.\d{1,3}\.\d{1,3})\b")
_ADDRESS = re.compile(r"(?<!\S)[^\s@]*@\S*")
_QUOTA = re.compile(
    r"submissionquotaexceeded|exceeded the max emails per|(?:maximum credits|messaging limits) exceeded"
    r"|\b(?:daily|hourly|monthly)\b.{0,30}\b(?:limit|quota)|\bsend(?:ing|er)? (?:limit|quota)"
    r"|\b(?:limit|quota)\b.{0,40}\b(?:per (?:hour|day|month)|24.hours?)"
)
_SLOW_DOWN = re.compile(
    r"rate.?limit|throttl|(?:sending|submission|unusual) rate|slow down|too (?:fast|quickly|much mail)"
    r"|too many (?:\w+ ){0,2}(?:mess|e?mail|conn|req|sess|login)|(?:connections?|thread) limit"
)
_ABOUT_THIS_MAIL = re.compile(r"gr[ae]y.?list|mailbox (?:is )?full|is receiving|recipient's|\bsize\b|too (?:big|large)")
_DOWN = re.compile(r"not available|unavailable|shutting down|maintenance")
_NOT_ENTITLED = re.compile(
    r"send.?as.?denied|(?:allowed|permitted|permissions?|authori[sz]ed) to (?:send (?:as|from|on behalf)|perform)"
    r"|relay(?:ing)?\b.{0,20}(?:denied|not)|unable to relay|authenticat|sender (?:address|identity|verify)"
    r"|(?:address|domain|sender) (?:is )?not verified|not owned by|bad outbound sender|outboundspamexception"
    r"|account (?:is |has been )?(?:disabled|suspended|locked)|sending (?:is )?(?:paused|suspended)"
)
_NOT_ENTITLED_STATUSES = {"5.1.7", "5.1.8", "5.2.252", "5.7.8", "5.7.30", "5.7.57", "5.7.60", "5.7.139"}
_NO_SUCH_RECIPIENT = {"5.1.1", "5.1.2", "5.1.3"}
_MAILBOX_LIMITS = {"2.1", "2.2", "2.121", "2.122"}  # the recipient's, not the account's


def is_positive(reply: Reply) -> bool:
    return 200 <= reply[0] < 300


def is_permanent(reply: Reply) -> bool:
    return 500 <= reply[0] < 600


def on_connecting(reply: Reply) -> Verdict:
    """The first reply. A 421 here means too many connections, unless the server says that it is down."""
    if reply[0] == 421 and not _DOWN.search(_words(reply)):
        return Verdict.RATE_LIMITED
    return on_session(reply)


def on_session(reply: Reply) -> Verdict:
    """The reply to EHLO, STARTTLS or MAIL, where only the account can be at fault."""
    return _reason_to_wait(reply) or Verdict.DENIED


def on_sign_in(reply: Reply) -> Verdict:
    """A refused password is never tried again, whatever the server adds: that could lock the account."""
    if is_permanent(reply) or _status(reply) == "4.7.12":  # with 4.7.12, the password has to be changed
        return Verdict.DENIED
    return on_session(reply)


def on_sender(reply: Reply) -> Verdict:
    verdict = on_session(reply)
    if verdict is Verdict.DENIED and reply[0] == 552:  # the announced size
        return Verdict.INVALID
    return verdict


def on_recipient(reply: Reply) -> Verdict:
    if _status(reply) in _NO_SUCH_RECIPIENT:
        return Verdict.INVALID
    verdict = Verdict.INVALID
    if _is_not_entitled(reply) or "sender " in _words(reply):
        verdict = Verdict.DENIED
    elif _status(reply).startswith("5.7."):
        verdict = Verdict.BLOCKED
    return _reason_to_wait(reply) or verdict


def on_content(reply: Reply) -> Verdict:
    status = _status(reply)
    is_malformed = reply[0] in (501, 552, 553) or status.startswith(("5.1.", "5.3.4", "5.6."))
    verdict = Verdict.BLOCKED
    if _is_not_entitled(reply):
        verdict = Verdict.DENIED
    elif is_malformed and not status.startswith("5.7."):
        verdict = Verdict.INVALID
    return _reason_to_wait(reply) or verdict


def _reason_to_wait(reply: Reply) -> Verdict | None:
    """None for a refusal that waiting will not lift. Quotas and rate limits may come with a permanent code."""
    status, words = _status(reply), _words(reply)
    # What holds up one mail must not hold up the channel.
    if status[2:] not in _MAILBOX_LIMITS and not _ABOUT_THIS_MAIL.search(words):
        if status == "5.4.5" or _QUOTA.search(words):
            return Verdict.OVER_QUOTA
        if _SLOW_DOWN.search(words) or status.startswith("4.7.") or (reply[0], status) == (432, "4.3.2"):
            return Verdict.RATE_LIMITED
    if is_permanent(reply):
        return None
    return Verdict.UNREACHABLE


def _is_not_entitled(reply: Reply) -> bool:
    by_code = reply[0] in (530, 535) or _status(reply) in _NOT_ENTITLED_STATUSES
    return by_code or bool(_NOT_ENTITLED.search(_words(reply)))


def _status(reply: Reply) -> str:
    """The enhanced status code, such as 5.7.1, or nothing."""
    found = _STATUS.match(_words(reply))
    return found[1] if found else ""


def _words(reply: Reply) -> str:
    """Without the addresses that it quotes: ratelimit@example.com says nothing about a rate."""
    text = reply[1][:2000].decode(errors="replace").lower()
    return " ".join(_ADDRESS.sub("", text).split())
