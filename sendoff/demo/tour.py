"""Fills the demo's home, says where to start, and serves."""

import json
import socket
from decimal import Decimal
from functools import partial
from typing import Any

from approvals import actions
from approvals.actions import access, people
from approvals.actions.login_links import signin_link
from approvals.commands import OPERATOR
from approvals.config import absolute
from approvals.permissions import Caller
from sendoff import applying, database
from sendoff.demo import mailbox
from sendoff.demo.mailbox import LOST_REPLY_SUBJECT
from sendoff.server import roles

_FIGURES = "week,orders,revenue\n52,1180,46350\n1,1250,48200\n"

# Approved at start-up. Its mail server takes the message and drops the reply.
LOST_REPLY: dict[str, Any] = {
    "channel": "mail",
    "key": "weekly-report-1",
    "reason": "The weekly report is due every Monday.",
    "payload": {
        "to": ["team@example.test"],
        "subject": LOST_REPLY_SUBJECT,
        "text": "Week 1: 1,250 orders and 48,200 in revenue. The figures are attached.\n",
        "attachments": [{"filename": "week-01.csv", "content": _FIGURES}],
    },
}

PENDING: list[dict[str, Any]] = [
    {
        "channel": "mail",
        "reason": "A customer asked where order 4502 is. The carrier has it.",
        "payload": {
            "to": ["customer@shop.example"],
            "subject": "Re: Where is order 4502?",
            "in_reply_to": "<second@shop.example>",
            "references": ["<first@shop.example>", "<second@shop.example>"],
            "markdown": (
                "Hello,\n\nSorry for the wait. Order 4502 left us today, and should arrive on **Thursday**.\n\n"
                "- It goes to your office, as you asked.\n"
                "- You can [follow the parcel](https://parcels.example.test/4502).\n\n"
                "Kind regards,\nThe support team\n"
            ),
            "thread": [
                {
                    "from": "customer@shop.example",
                    "date": "Friday 16:40",
                    "text": "Hello,\n\nI placed order 4502 a week ago and have heard nothing. Where is it?",
                },
                {
                    "from": "customer@shop.example",
                    "date": "Monday 09:12",
                    "text": "If it has not left yet, please send it to my office. I need it by Friday.",
                },
            ],
        },
    },
    {
        "channel": "reports",
        "reason": "Keeps a copy of the weekly figures.",
        "payload": {"path": "weekly/week-01.md", "content": "# Week 1\n\n- Orders: 1,250\n- Revenue: 48,200\n"},
    },
    {
        "channel": "mail",
        "reason": "The Seoul office gets the report in Korean.",
        "payload": {
            "to": ["서울 지사 <seoul@example.test>"],
            "subject": "1주차 주간 보고서",
            "text": "안녕하세요.\n\n1주차 주문은 1,250건, 매출은 48,200입니다.\n\n감사합니다.\n",
        },
    },
    {
        "channel": "payments",
        "reason": "Order 4471 arrived damaged, and the customer asked for a full refund.",
        "warnings": ["The photos of the damage could not be opened."],
        "payload": {"path": "/refunds", "json": {"order": 4471, "amount": Decimal("1250.00"), "currency": "USD"}},
    },
    {
        "channel": "mail",
        "reason": "The distributor asked how the first week of the year went.",
        "sources": [{"name": "sales.csv", "text": _FIGURES}],
        "payload": {
            "to": ["Purchasing <purchasing@distributor.example>"],
            "cc": ["sales@example.test"],
            "bcc": ["archive@example.test"],
            "subject": "Your first week of the year",
            "html": (
                "<p>Hello,</p><p>We took <b>1,250 orders</b> in week 1, up from 1,180, for revenue of 48,200. "
                "Returns fell by 12%.</p>"
                '<p>The details are in <a href="https://reports.example.test/week-1">the full report</a>.</p>'
                "<p>Kind regards,<br>The sales team</p>"
            ),
        },
    },
]
_PROPOSAL = {"channel": "mail", "payload": {"to": "you@example.test", "subject": "Hello", "text": "From my agent."}}

_WELCOME = """
Sign in:       {signin}
Test mailbox:  {mailbox}

Approve a mail, then find it in the mailbox. Under Unknown is a report whose reply was lost.
To propose something yourself:

curl {api} -H 'Authorization: Bearer {token}' -d '{proposal}'

Ctrl-C ends the demo. Its mail and payments stay on this machine, and nothing is kept.
"""


def run(port: int, smtp: socket.socket) -> None:
    listener = roles.listen_on("127.0.0.1", port)
    database.prepare()
    applying.start()
    admin = people.add_person(OPERATOR, "demo@example.test", role="admin", groups=["finance"])
    agent, token = access.add_agent(OPERATOR, "assistant")
    report = actions.submit(Caller(agent, "demo"), LOST_REPLY).operation
    actions.decide(Caller(admin, "demo"), report.id, {"version": 1, "decision": "approve"})
    for sample in PENDING:
        actions.submit(Caller(agent, "demo"), sample)
    welcome = _WELCOME.format(
        signin=signin_link(admin),
        mailbox=absolute("/demo/mailbox/"),
        api=absolute("/api/v1/operations"),
        token=token,
        proposal=json.dumps(_PROPOSAL),
    )
    roles.run(listener, work=True, also={"mailbox": partial(mailbox.serve, smtp)}, welcome=welcome)
