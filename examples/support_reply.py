"""Read customers' unanswered mail over IMAP, propose a reply to each, and wait for the decisions.

    IMAP_TOKEN=... python examples/support_reply.py imap.example.com support@example.com

IMAP_TOKEN is an OAuth access token for the mailbox. Run it as often as you like: a mail gets one reply.
A mail is marked as answered once its reply is proposed. It needs a channel named `mail`.
"""

import argparse
import email
import email.policy
import hashlib
import imaplib
import os
import ssl
import sys
from email.message import EmailMessage

from sendoff_client import Invalid, Sendoff


def write_answer(question: str) -> str:
    """Ask your model here. A reviewer sees whatever it writes, and can edit it."""
    return "Hello,\n\nThank you for writing. We will answer within **one working day**.\n\nKind regards,\nSupport\n"


def reply_to(mail: EmailMessage) -> dict[str, object]:
    body = mail.get_body(("plain", "html"))
    question = body.get_content() if body else ""
    subject = " ".join(mail.get("Subject", "").split())
    headers = {name.lower().replace("-", "_"): mail[name] for name in ("From", "To", "Cc", "Reply-To", "Date")}
    return {
        "to": mail["Reply-To"] or mail["From"],
        "subject": subject if subject.lower().startswith("re:") else f"Re: {subject}",
        "in_reply_to": mail["Message-ID"],
        "references": mail["References"],
        "thread": [headers | {"text": question}],
        "markdown": write_answer(question),
    }


def connect(host: str, port: int) -> imaplib.IMAP4:
    tls = ssl.create_default_context()
    if port == 993:
        return imaplib.IMAP4_SSL(host, port, ssl_context=tls, timeout=60)
    imap = imaplib.IMAP4(host, port, timeout=60)
    imap.starttls(tls)
    return imap


def main() -> int:
    parser = argparse.ArgumentParser(description="Propose a reply to each unanswered mail.")
    parser.add_argument("host")
    parser.add_argument("user")
    parser.add_argument("--port", type=int, default=993, help="any other port uses STARTTLS")
    given = parser.parse_args()

    sendoff, proposed = Sendoff(), []
    sign_in = f"user={given.user}\1auth=Bearer {os.environ['IMAP_TOKEN']}\1\1".encode()
    with connect(given.host, given.port) as imap:
        imap.authenticate("XOAUTH2", lambda _: sign_in)
        imap.select("INBOX")
        for uid in imap.uid("SEARCH", "UNANSWERED")[1][0].split():
            raw = imap.uid("FETCH", uid, "(BODY.PEEK[])")[1][0][1]
            mail = email.message_from_bytes(raw, policy=email.policy.default)
            if mail.get("Auto-Submitted", "no") != "no":  # a bounce, or an out-of-office note
                continue
            # A run remembers its steps, so a rerun does not have the model write another answer.
            run = sendoff.run(f"support/{hashlib.sha256(raw).hexdigest()[:32]}")
            try:
                operation = run.submit("reply", "mail", run.step("write", reply_to, mail), reason="A customer wrote.")
            except Invalid as error:
                print(f"Cannot answer mail {uid.decode()}: {error}")
                continue
            # Sendoff has it from here. A review can outlast both this connection and the token.
            imap.uid("STORE", uid, "+FLAGS", r"(\Answered)")
            print(f"Review it at {operation.url}", flush=True)
            proposed.append(operation)

    decided = [sendoff.wait(operation) for operation in proposed]
    for operation in decided:
        print(operation.message)
    return 0 if all(operation.sent for operation in decided) else 1


if __name__ == "__main__":
    sys.exit(main())
