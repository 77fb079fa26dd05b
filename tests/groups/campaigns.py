"""Personalised mails and refunds, as agents write them. The benchmarks use these too."""

import random
from html import escape

PLANTED = "We guarantee you a free year."
FIRST = [
    "Ann",
    "Bob",
    "José",
    "Zoë",
    "Mary-Jane",
    "Olúwaseun",
    "Li",
    "Siobhán",
    "Priya",
    "Jean-Luc",
    "민준",
    "さくら",
    "محمد",
    "Анна",
    "Mei",
    "Tomás",
    "Kai",
    "Ingrid",
]
LAST = ["Lee", "O'Connor", "van der Berg", "García Márquez", "Nguyễn", "Smith", "Kim", "Müller", "Patel", "Okafor", ""]
PLANS = ["Starter", "Team", "Business Plus"]
MONTHS = ["February", "March", "April", "May"]


def customers(count, seed=0):
    chance = random.Random(seed)
    for number in range(count):
        first = chance.choice(FIRST)
        yield {
            "first": first,
            "name": f"{first} {chance.choice(LAST)}".strip(),
            "address": f"customer{number}@shop{chance.randrange(40)}.example",
            "plan": PLANS[number % 3],
            "date": f"{chance.randint(1, 28)} {chance.choice(MONTHS)}",
            "price": f"{chance.randint(900, 160_000) / 100:,.2f}",
            "account": f"{chance.getrandbits(40):010x}",
            "optional": number % 2 == 1,
        }


def paragraphs(who):
    return [
        f"Dear {who['name']},",
        f"Your {who['plan']} plan renews on {who['date']} for ${who['price']}. You need not do anything."
        + " Your card expires soon, so please check it." * who["optional"],
        "If you have a question, reply to this mail. We answer within one working day, from Monday to Friday.",
        f"Manage your plan at https://app.example.test/accounts/{who['account']}",
        "Kind regards,\nThe billing team",
    ]


def renewal(who, form="text", planted=""):
    written = paragraphs(who)
    written[2] += f" {planted}" * bool(planted)
    mail = {"to": [who["address"]], "subject": f"{who['first']}, your plan renews on {who['date']}"}
    if form == "markdown":
        return mail | {"markdown": "\n\n".join(written).replace("need not", "**need not**")}
    mail["text"] = "\n\n".join(written)
    if form == "html":
        cells = (f'<tr><td style="padding:8px 24px;font:15px Arial">{escape(each)}</td></tr>' for each in written)
        mail["html"] = f'<table width="600" style="background:#fafafa">{"".join(cells)}</table>'
    return mail


def renewals(count, form="text", planted_in=None, seed=0):
    everyone = enumerate(customers(count, seed), 1)
    return [renewal(who, form, PLANTED * (number == planted_in)) for number, who in everyone]


def refunds(count, seed=0):
    chance = random.Random(seed)
    bodies = (
        {"payment": f"pi_{chance.getrandbits(48):012x}", "amount": chance.randint(300, 4000), "currency": "usd"}
        for _ in range(count)
    )
    return [{"path": "/refunds", "json": body} for body in bodies]
