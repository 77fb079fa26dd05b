from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from approvals.pages import requests
from approvals.pages.requests import signed_in
from approvals.web.templatetags.advice import advice_panel


@signed_in
@require_safe
def advice(request: HttpRequest, id: UUID, number: int) -> HttpResponse:
    """For a page that awaits advice. That of a newer version must never appear beside the one that it shows."""
    operation = requests.visible(request, id)
    if operation.version != number:
        return HttpResponse(status=204)
    return render(request, "web/advice/refreshed.html", advice_panel(operation))
