"""Stripe's `POST /v1/refunds`: form bodies only, and a key replays its first answer, a 500 included.

And `GET /v1/payment_intents/ID`, whose charge and customer are ids unless they are expanded.
"""

from urllib.parse import parse_qs, urlsplit

from tests.fakes.http import DROP, HANG, Answer, Receiver

PARAMETERS = {"payment_intent", "charge", "amount", "reason", "metadata"}


def error(status, message, kind="invalid_request_error"):
    return Answer(status, {"error": {"type": kind, "message": message}})


class Stripe(Receiver):
    """`payments` maps a payment to the cents left to refund. A scripted DROP, HANG or 500 comes after the effect."""

    api_key = "rk_test_" + "51NqFakeFakeFakeFakeFake"

    def __init__(self, payments, currency="usd"):
        self.payments, self.refunds, self.keys = dict(payments), [], {}
        self.paid, self.currency = dict(payments), currency
        self.customer = {"id": "cus_NffrFe", "object": "customer", "name": "Hana Sato", "email": "hana@example.test"}
        super().__init__()

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {self.api_key}":
            return error(401, "Invalid API Key provided")
        step, key = self.next_step(request), request.headers["Idempotency-Key"]
        if step not in (None, DROP, HANG, 500):
            return step
        if request.method == "GET":
            return step or self._payment(urlsplit(request.target))
        with self.lock:
            if key in self.keys:
                form, answer = self.keys[key]
                if form != request.form:
                    return error(400, "Keys can only be used with the same parameters", "idempotency_error")
                answer = Answer(answer.status, answer.body, {"Idempotent-Replayed": "true"})
            else:
                answer = self._refund(request)
                answer = error(500, "An unknown error occurred", "api_error") if step == 500 else answer
                if key and answer.status in (200, 500):
                    self.keys[key] = request.form, answer
        return step if step in (DROP, HANG) else answer

    def _payment(self, url):
        id = url.path.removeprefix("/v1/payment_intents/")
        if id not in self.paid:
            return error(404, f"No such payment_intent: '{id}'")
        charge = {"id": "ch_3Mtw", "amount": self.paid[id], "amount_refunded": self.paid[id] - self.payments[id]}
        payment = {"id": id, "object": "payment_intent", "amount": self.paid[id], "currency": self.currency}
        payment |= {"status": "succeeded", "client_secret": f"{id}_secret_YrKJUKribcBjcG8HVhfZluoGH"}
        for name, linked in {"latest_charge": charge, "customer": self.customer}.items():
            expanded = name in parse_qs(url.query).get("expand[]", [])
            payment[name] = linked if expanded else linked and linked["id"]
        return Answer(200, payment)

    def _refund(self, request):
        form = request.form
        if (request.method, request.path) != ("POST", "/v1/refunds"):
            return error(404, "Unrecognized request URL")
        if request.headers["Content-Type"] != "application/x-www-form-urlencoded":
            return error(400, "Invalid request (check that your POST content type is correct)")
        if unknown := {name.partition("[")[0] for name in form} - PARAMETERS:
            return error(400, f"Received unknown parameter: {min(unknown)}")
        if (payment := form.get("payment_intent")) not in self.payments:
            return error(400, f"No such payment_intent: '{payment}'")
        if (amount := int(form.get("amount", self.payments[payment]))) > self.payments[payment]:
            return error(400, "Refund amount is greater than unrefunded amount on charge")
        self.payments[payment] -= amount
        metadata = {name[9:-1]: value for name, value in form.items() if name.startswith("metadata[")}
        refund = {"id": f"re_{len(self.refunds) + 1}", "object": "refund", "amount": amount, "metadata": metadata}
        self.refunds.append(refund)
        return Answer(200, refund | {"payment_intent": payment, "status": "succeeded"})
