"""What the demo starts with."""

from collections.abc import Iterator
from typing import Any, NamedTuple

LOST_REPLY_SUBJECT = "Weekly report, week 1"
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
        "run": "order-4471",
        "reason": "Order 4471 arrived damaged, and the customer asked for a refund.",
        "warnings": ["The photos of the damage could not be opened."],
        "payload": {
            "path": "/refunds",
            "form": {"payment_intent": "pi_4471", "amount": 125000, "reason": "requested_by_customer"},
        },
    },
    {
        "channel": "mail",
        "run": "order-4471",
        "reason": "Tells the customer of the refund.",
        "payload": {
            "to": ["orders@hotel.example"],
            "subject": "Your refund for order 4471",
            "text": "Hello,\n\nWe have refunded you $1,250.00, and are sorry about the damage.\n\nThe support team\n",
        },
    },
    {
        "channel": "questions",
        "reason": "The usual carrier is on strike, and order 4510 is promised for Friday.",
        "payload": {"text": "How should order 4510 travel?", "choices": ["Courier, $48", "Post, $9", "Wait a week"]},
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


class Payment(NamedTuple):
    amount: int  # in the currency's smallest unit
    currency: str
    customer: str
    refunded: int = 0


_SHOPS = [
    f"{place} {trade}"
    for trade in ("Bakery", "Books", "Cycles", "Florist", "Garage", "Studio")
    for place in ("Alder", "Birch", "Canal", "Dune", "Elm", "Ferry", "Grove", "Harbour", "Iris", "Juniper")
]
_LATE_ORDERS = range(4601, 4613)
PAYMENTS = {
    "pi_4471": Payment(185000, "usd", "Quayside Hotel", refunded=20000),
    **{f"pi_{order}": Payment(4200 + order % 7 * 1150, "usd", _SHOPS[order * 7 % 60]) for order in _LATE_ORDERS},
    "pi_4604": Payment(12800, "jpy", "Canal Studio"),
    "pi_4609": Payment(6500, "usd", "Elm Garage", refunded=900),
}
SALES = {"week": 2, "orders": 1310, "revenue": 50840, "best_seller": "Oak side table"}


def renewals() -> Iterator[dict[str, Any]]:
    """A group, in which one promises too much and one has lost its name."""
    for number, shop in enumerate(_SHOPS, 1):
        plan, price = [("Starter", "120.00"), ("Team", "480.00"), ("Business", "1,440.00")][number % 3]
        promise = " We guarantee you a free year." if number == 37 else ""
        text = (
            f"Dear {'None' if number == 12 else shop},\n\n"
            f"Your {plan} plan renews on {number % 28 + 1} March for ${price}. You need not do anything.{promise}\n\n"
            "If you have a question, reply to this mail. We answer from Monday to Friday.\n\n"
            "Kind regards,\nThe billing team\n"
        )
        mail = {"to": f"office@{shop.lower().replace(' ', '-')}.example", "subject": f"Your {plan} plan renews soon"}
        yield {"channel": "mail", "reason": "Customers are told a month ahead.", "payload": mail | {"text": text}}


def postage_refunds() -> Iterator[dict[str, Any]]:
    """Another group, whose rows show what the provider says of each payment."""
    for order in _LATE_ORDERS:
        refund = {"payment_intent": f"pi_{order}", "amount": 700 + order % 4 * 200}
        reason = f"Order {order} came late, so its postage is refunded."
        yield {"channel": "payments", "reason": reason, "payload": {"path": "/refunds", "form": refund}}


WORKFLOW: dict[str, Any] = {
    "name": "Weekly sales",
    "description": "Reads the week's figures from the shop, and mails them to the team once a person approves.",
    "nodes": [
        {
            "id": "start",
            "type": "trigger",
            "name": "Mondays",
            "config": {"cron": "0 9 * * MON", "timezone": "UTC"},
        },
        {"id": "sales", "type": "read", "name": "Fetch the figures", "config": {"channel": "shop", "path": "/sales"}},
        {
            "id": "mail",
            "type": "send",
            "name": "Mail the team",
            "config": {
                "channel": "mail",
                "payload": {
                    "to": ["team@example.test"],
                    "subject": "Sales in week {{sales.output.week}}",
                    "text": "We took {{sales.output.orders}} orders. The best seller: {{sales.output.best_seller}}.\n",
                },
            },
        },
    ],
    "edges": [{"from": "start", "to": "sales"}, {"from": "sales", "to": "mail"}],
}
