"""Stand-ins for a payment provider, shaped like Stripe, and for a shop's API."""

from pathlib import Path

from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from sendoff.config import config
from sendoff.demo.samples import PAYMENTS, SALES


def _error(status: int, message: str) -> JsonResponse:
    return JsonResponse({"error": {"type": "invalid_request_error", "message": message}}, status=status)


def _refunds_of(payment: str) -> Path:
    """A line with the amount of each."""
    return config().home / f"refunds-of-{payment}"


def _refunded(payment: str) -> int:
    file = _refunds_of(payment)
    since_the_start = file.read_text().split() if file.exists() else []
    return PAYMENTS[payment].refunded + sum(map(int, since_the_start))


@require_safe
def payment(request: HttpRequest, id: str) -> JsonResponse:
    if id not in PAYMENTS:
        return _error(404, f"No such payment_intent: '{id}'")
    paid = PAYMENTS[id]
    charge = {"amount": paid.amount, "amount_refunded": _refunded(id)}
    found = {"id": id, "amount": paid.amount, "currency": paid.currency, "status": "succeeded"}
    return JsonResponse(found | {"customer": {"name": paid.customer}, "latest_charge": charge})


@csrf_exempt
@require_POST
def refund(request: HttpRequest) -> JsonResponse:
    id, amount = request.POST.get("payment_intent", ""), request.POST.get("amount", "")
    if id not in PAYMENTS:
        return _error(400, f"No such payment_intent: '{id}'")
    if not amount.isdecimal() or len(amount) > 12 or _refunded(id) + int(amount) > PAYMENTS[id].amount:
        return _error(400, "Refund amount is greater than unrefunded amount on charge")
    with _refunds_of(id).open("a") as file:
        file.write(f"{amount}\n")
    return JsonResponse({"id": f"re_{request.headers.get('X-Request-Id', '')[-8:]}", "status": "succeeded"})


@require_safe
def sales(request: HttpRequest) -> JsonResponse:
    return JsonResponse(SALES)
