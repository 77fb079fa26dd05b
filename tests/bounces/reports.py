"""Delivery reports, laid out as other mail systems write them. Postfix writes its own."""

from adapters.mail.bounces import parse
from approvals.bounces import reading
from ledger.models import Operation

ID = "<0198c0de-0000-7000-8000-000000000001@example.test>"


def recipient(address, status="5.1.1", action="failed", said="550 No such user"):
    return f"Final-Recipient: rfc822; {address}\nAction: {action}\nStatus: {status}\nDiagnostic-Code: smtp; {said}\n"


def report(*recipients, message_id=ID, returned=""):
    blocks = "\n".join(recipients)
    return f"""From: MAILER-DAEMON@mx.example.test
Subject: Undeliverable
Content-Type: multipart/report; report-type=delivery-status; boundary="b"

--b
Content-Type: text/plain

It could not be delivered.
--b
Content-Type: message/delivery-status

Reporting-MTA: dns; mx.example.test

{blocks}
--b
Content-Type: message/rfc822

Message-ID: {message_id}
{returned or "Subject: Your order"}

Hello.
--b--
""".replace("\n", "\r\n").encode()


def message_id(operation):
    return f"<{operation.request_id}@example.test>"


def bounce(operation, *recipients, id=None, route="mail"):
    """As if this report had been read from the channel's mailbox. Returns the operation as it is then."""
    reading.record(route, parse(report(*recipients, message_id=id or message_id(operation))))
    return Operation.objects.get(id=operation.id)


def forwarded(mail):
    head = b'Subject: Fwd: Undeliverable\r\nContent-Type: multipart/mixed; boundary="f"\r\n\r\n'
    return head + b"--f\r\nContent-Type: message/rfc822\r\n\r\n" + mail + b"\r\n--f--\r\n"


def out_of_office(message_id=ID):
    return f"Subject: Away\r\nAuto-Submitted: auto-replied\r\nIn-Reply-To: {message_id}\r\n\r\nBack soon.\r\n".encode()


EXCHANGE = f"""From: Microsoft Outlook <postmaster@example.test>
Content-Type: multipart/report; report-type=delivery-status;
\tboundary="5e7a-outer"
In-Reply-To: {ID}
Auto-Submitted: auto-replied

--5e7a-outer
Content-Type: multipart/alternative; differences=Content-Type;
\tboundary="5e7a-outer-inner"

--5e7a-outer-inner
Content-Type: text/plain; charset="us-ascii"

Your message couldn't be delivered.
--5e7a-outer-inner--

--5e7a-outer
Content-Type: message/delivery-status

Reporting-MTA: dns;outlook.example.test
Arrival-Date: Mon, 4 Jan 2027 10:00:00 +0000

Original-Recipient: rfc822;gone@example.test
Final-Recipient: rfc822;gone@example.test
Action: failed
Status: 5.1.10
Diagnostic-Code: smtp;550 5.1.10 RESOLVER.ADR.RecipientNotFound; Recipient
 not found
X-Display-Name: Gone


--5e7a-outer
Content-Type: message/rfc822

Subject: Your order
Message-ID:
 {ID}

Hello.
--5e7a-outer--
""".encode()

GMAIL = f"""From: Mail Delivery Subsystem <mailer-daemon@example.test>
Content-Type: multipart/report; boundary="000abc"; report-type=delivery-status
X-Failed-Recipients: gone@example.test

--000abc
Content-Type: multipart/related; boundary="000def"

--000def
Content-Type: text/plain; charset="UTF-8"

Address not found
--000def--
--000abc
Content-Type: message/delivery-status

Reporting-MTA: dns; example.test
X-Original-Message-ID: <CAF+replaced@mail.example.test>

Final-Recipient: rfc822; gone@example.test
Action: failed
Status: 5.1.1
Diagnostic-Code: smtp; 550-5.1.1 No such account.
 550 5.1.1 gsmtp

--000abc
Content-Type: text/rfc822-headers

Message-ID: <CAF+replaced@mail.example.test>
X-Google-Original-Message-ID: {ID}
--000abc--
""".encode()
